package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// SlurmCluster says what Slurm's options mean in the cluster.
func (c *Client) SlurmCluster(ctx context.Context) (report.SlurmCluster, error) {
	cluster, err := get[report.SlurmCluster](ctx, c, report.RouteSlurmCluster+"?namespace="+url.QueryEscape(c.HomeNamespace()), nil)
	return cluster, explainOldController(err)
}

// SlurmTicket takes count consecutive job IDs, for a job in the home namespace.
func (c *Client) SlurmTicket(ctx context.Context, count int) (ticket report.SlurmTicket, err error) {
	values := url.Values{"namespace": {c.HomeNamespace()}, "count": {strconv.Itoa(count)}}
	if err = c.call(ctx, http.MethodPost, report.RouteSlurmTicket+"?"+values.Encode(), nil, &ticket); err == nil {
		c.ticket = ticket
	}
	return ticket, explainOldController(err)
}

// SlurmKey gives a member its job's ticket. It keeps trying while no controller answers, so that a job which has just
// started outlasts a failover.
func (c *Client) SlurmKey(ctx context.Context) (ticket report.SlurmTicket, err error) {
	const patience = 10 * time.Minute
	began := time.Now()
	for wait, told := time.Duration(0), false; ; {
		err = c.call(ctx, http.MethodPost, report.RouteSlurmKey, nil, &ticket)
		if !errors.Is(err, ErrNoController) || time.Since(began) > patience {
			return ticket, explainOldController(err)
		}
		if !told && time.Since(began) > report.RequestTimeout {
			told = true
			c.notify(fmt.Sprintf("The job waits up to %s for a controller, which has the key to its script: %v", patience, err))
		}
		if wait = backoff.Longer(wait, time.Second/4, 5*time.Second); !backoff.Sleep(ctx, wait) {
			return ticket, err
		}
	}
}

func explainOldController(err error) error {
	if errors.Is(err, ErrOldController) {
		return fmt.Errorf("%w: its release lacks Slurm's commands, or CARAVAN_ADDR is wrong", ErrOldController)
	}
	return err
}

// ControllerAddresses returns a job's CARAVAN_ADDR, for members that may not read the leader's variable. It has the
// addresses by which this client knows controllers, and then those that its last ticket or FindControllers named.
func (c *Client) ControllerAddresses() string {
	var all []string
	for _, address := range slices.Concat(c.addresses, c.ticket.Controllers, c.controllers) {
		if !slices.Contains(all, address) {
			all = append(all, address)
		}
	}
	return strings.Join(all, ",")
}

// OwnerClaim returns the nomad.Submission's Login for the job of the last ticket, if a workload submits it. For any
// other job it returns "".
func (c *Client) OwnerClaim(job *jobspec.Job) string {
	if c.ticket.Claim == nil || job.Spec == nil || job.ID != slurmjob.NomadID(c.ticket.ID) {
		return ""
	}
	return c.ticket.Claim.Sign(c.ticket.Key, job.Spec.Code)
}
