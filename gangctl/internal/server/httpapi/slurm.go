package httpapi

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"time"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// claimLifetime is how long a workload has from its ticket to its submission.
const claimLifetime = 5 * time.Minute

func (s *Server) addSlurmRoutes(mux *http.ServeMux) {
	mux.Handle("GET "+report.RouteSlurmCluster, s.onLeader(s.slurmCluster))
	mux.Handle("POST "+report.RouteSlurmTicket, s.onLeader(s.slurmTicket))
	mux.Handle("POST "+report.RouteSlurmKey, s.onLeader(s.slurmKey))
	mux.Handle("POST "+report.RouteSlurmSignal, s.onLeader(s.slurmSignal))
	mux.Handle("POST "+report.RouteSlurmJobs, s.onLeader(s.slurmJobs))
	mux.Handle("GET "+report.RouteSlurmNodes, s.onLeader(s.slurmNodes))
	mux.Handle("POST "+report.RouteSlurmHold, s.onLeader(s.changeJob((*loop.Controller).PauseIfWaiting)))
}

// mayReadCluster fails unless the caller is a member, or may read jobs in some namespace.
func (s *Server) mayReadCluster(c *loop.Controller, r *http.Request) error {
	m, err := s.callingMember(c, r)
	if m == nil && err == nil && s.authorizer.mayReadJobs(r, keyOf(r).Namespace) != nil {
		var readable namespaces
		if readable, err = s.authorizer.readableNamespaces(r); err == nil && len(readable) == 0 {
			err = denialError(readsSomeJobs)
		}
	}
	return err
}

func (s *Server) slurmCluster(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.mayReadCluster(c, r); err != nil {
		return nil, err
	}
	current, err := c.State(r.Context())
	if err != nil {
		return nil, err
	}
	return query.SlurmCluster(current), nil
}

func (s *Server) slurmTicket(c *loop.Controller, r *http.Request) (any, error) {
	const most = 1 + jobspec.MaxIndependent
	namespace := keyOf(r).Namespace
	count, err := strconv.ParseInt(cmp.Or(r.URL.Query().Get("count"), "1"), 10, 64)
	if err != nil || count < 1 || count > most {
		return nil, errorf(http.StatusBadRequest, "count must be from 1 to %d, since an array may have %d tasks", most, most-1)
	}
	if err := s.authorizer.mayChangeJobs(r, namespace); err != nil {
		return nil, err
	}
	var ticket report.SlurmTicket
	owner, err := s.ticketOwner(c, r, &ticket)
	if err == nil {
		ticket.ID, err = c.TakeSlurmIDs(r.Context(), namespace, count)
	}
	if err == nil {
		ticket.Key, err = c.SlurmKey(r.Context(), jobspec.Key{Namespace: namespace, ID: slurmjob.NomadID(ticket.ID)}, owner)
	}
	if err != nil {
		return nil, lastingIfUnreadable(err)
	}
	ticket.Controllers = s.Controllers(r.Context())
	return ticket, nil
}

// ticketOwner returns whose job the caller is about to submit. For a workload it gives the ticket a claim of that.
func (s *Server) ticketOwner(c *loop.Controller, r *http.Request, ticket *report.SlurmTicket) (string, error) {
	caller, err := s.caller(c, r)
	claimed, isWorkload := nomad.ClaimedWorkload(token(r))
	if err != nil || !isWorkload || caller.Unverified {
		return caller.User, err
	}
	// Nomad has accepted the identity, in checking its right to submit.
	claim := slurmjob.Claim{Owner: cmp.Or(caller.User, "workload:"+claimed.Job.String()), Until: time.Now().Add(claimLifetime).Unix()}
	if !jobspec.IsUserName(claim.Sign(nil, "")) {
		return "", errorf(http.StatusBadRequest, "a workload can't submit a job for the owner %.40q, whose name is too long", claim.Owner)
	}
	ticket.Claim = &claim
	return claim.Owner, nil
}

func (s *Server) slurmKey(c *loop.Controller, r *http.Request) (any, error) {
	m, err := s.callingMember(c, r)
	if err != nil {
		return nil, err
	}
	if m == nil || m.job.Spec().Slurm == nil {
		return nil, errorf(http.StatusForbidden, "permission denied: only a running member of a job of sbatch gets its key, with its workload identity as the token")
	}
	ticket := report.SlurmTicket{ID: m.job.Spec().Slurm.ID}
	ticket.Key, err = c.SlurmKey(r.Context(), m.whole, m.owner)
	return ticket, lastingIfUnreadable(err)
}

// lastingIfUnreadable keeps a caller from taking a damaged variable for a failover, and from trying other controllers.
func lastingIfUnreadable(err error) error {
	if errors.As(err, new(*record.Unreadable)) {
		return errorf(http.StatusInternalServerError, "%v", err)
	}
	return err
}
