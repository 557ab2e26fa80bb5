package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// rights finds out what callers may read by asking Nomad in their name, so that Nomad's ACLs are
// the only ones.
type rights struct {
	// anonymous has no token of its own to fall back on.
	anonymous *api.Client

	mutex   sync.Mutex
	granted map[grant]time.Time
}

type grant struct {
	token    [sha256.Size]byte
	endpoint string
}

const (
	// grantLifetime is how long a revoked token goes on working.
	grantLifetime = 5 * time.Second
	mostGrants    = 10000
)

// The rights, as a refusal names them.
const (
	readsJobs     = "read-job in the namespace that was asked about"
	readsSomeJobs = "read-job in some namespace"
	submitsJobs   = "submit-job or register-job in the job's namespace"
	plansJobs     = "submit-job, plan-job or register-job in the job's namespace"
)

// token prefers Nomad's own header, as Nomad does.
func token(r *http.Request) string {
	own := r.Header.Get(report.TokenHeader)
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); own == "" && strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(bearer)
	}
	return own
}

func (a *rights) query(r *http.Request, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{AuthToken: token(r), Namespace: namespace}).WithContext(r.Context())
}

// check fails if Nomad refuses the caller an endpoint. That it finds nothing there is no refusal.
func (a *rights) check(r *http.Request, namespace, endpoint string) error {
	key := grant{sha256.Sum256([]byte(token(r))), namespace + " " + endpoint}
	a.mutex.Lock()
	fresh := time.Since(a.granted[key]) < grantLifetime
	a.mutex.Unlock()
	if fresh {
		return nil
	}
	if _, err := a.anonymous.Raw().Query(endpoint, new(json.RawMessage), a.query(r, namespace)); err != nil && nomad.Status(err) != http.StatusNotFound {
		return err
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if len(a.granted) >= mostGrants {
		clear(a.granted)
	}
	a.granted[key] = time.Now()
	return nil
}

func (a *rights) nodes(r *http.Request) error {
	return explained(a.check(r, "", "/v1/node/00000000-0000-0000-0000-000000000000"), "node read")
}

func (a *rights) jobs(r *http.Request, namespace string) error {
	return explained(a.check(r, namespace, "/v1/job/caravan-rights-check"), readsJobs)
}

// change fails unless the caller may register jobs, as submit-job and register-job allow. Whoever
// may do that could make any change by submitting the job again.
func (a *rights) change(r *http.Request, namespace string) error {
	switch err := nomad.MayRegister(r.Context(), a.anonymous, token(r), namespace); {
	case errors.Is(err, nomad.ErrRegistrationsRejected):
		return errorf(http.StatusForbidden, "permission denied: %v", err)
	case nomad.Status(err) == http.StatusNotFound:
		return errorf(http.StatusNotFound, "there is no namespace %q", namespace)
	default:
		return explained(err, submitsJobs)
	}
}

// plan fails unless the caller may plan or register jobs, and Nomad finds this one valid. It
// returns Nomad's warnings about the job, where the caller may have them.
func (a *rights) plan(r *http.Request, job *jobspec.Job) (warnings []string, err error) {
	options := (&api.WriteOptions{AuthToken: token(r), Namespace: job.Namespace}).WithContext(r.Context())
	var answer struct{ Warnings string }
	_, err = a.anonymous.Raw().Write("/v1/job/"+url.PathEscape(job.ID)+"/plan", map[string]any{"Job": json.RawMessage(job.Raw)}, &answer, options)
	// Before 2.0.4 Nomad can't plan for a workload identity, even one that has the right.
	isIdentity := nomad.Status(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "acl token lookup failed")
	switch {
	case denied(err), isIdentity:
		// Nomad has found the job valid by then.
		return nil, explained(a.change(r, job.Namespace), plansJobs)
	case nomad.Status(err) != 0:
		return nil, errorf(http.StatusBadRequest, "Nomad refuses the job: %v", err)
	}
	return nomad.SplitWarnings(answer.Warnings), err
}

// namespaces returns a test for those in which the caller may read jobs, and whether there is one.
func (a *rights) namespaces(r *http.Request) (readable func(string) bool, some bool, err error) {
	listed, _, err := a.anonymous.Namespaces().List(a.query(r, ""))
	if err != nil {
		return nil, false, explained(err, readsSomeJobs)
	}
	names, err := nomad.Each(r.Context(), listed, func(_ context.Context, n *api.Namespace) (string, error) {
		if err := a.jobs(r, n.Name); !denied(err) {
			return n.Name, err
		}
		return "", nil
	})
	set := map[string]bool{}
	for _, name := range names {
		set[name], some = name != "", some || name != ""
	}
	return func(name string) bool { return set[name] }, some, err
}

// jobsIndex returns the Raft index of the latest change to any job.
func (a *rights) jobsIndex(r *http.Request, namespace string) uint64 {
	meta, err := a.anonymous.Raw().Query("/v1/jobs?per_page=1&prefix=caravan-rights-check", new(json.RawMessage), a.query(r, namespace))
	if err != nil {
		return 0 // The answer is then merely as fresh as the controller is.
	}
	return meta.LastIndex
}
