package httpapi

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// authorizer finds out what a caller may do by making requests to Nomad with the caller's token.
// Nomad's ACLs are therefore the only ones.
type authorizer struct {
	// anonymous has no token, so a caller without one never gets the controller's rights.
	anonymous *api.Client
	// connections keeps a crowd of callers from using up those that Nomad allows the controller's address.
	// Reads of logs have their own, so that a node that hangs keeps nobody's rights from being checked.
	connections, logConnections *semaphore.Weighted
	requests                    singleflight.Group

	mutex   sync.Mutex
	granted map[grant]time.Time
}

type grant struct {
	token    [sha256.Size]byte
	endpoint string
}

const (
	// grantLifetime is how long a revoked token goes on working.
	grantLifetime     = 5 * time.Second
	maxGrants         = 10000
	maxConnections    = 8
	maxLogConnections = 4
)

// The rights, as a refusal names them.
const (
	readsJobs     = "read-job in the namespace that was asked about"
	readsSomeJobs = "read-job in some namespace"
	submitsJobs   = "submit-job or register-job in the job's namespace"
	plansJobs     = "submit-job, plan-job or register-job in the job's namespace"
)

// token returns the caller's Nomad token. As in Nomad, its own header comes before Authorization.
func token(r *http.Request) string {
	own := r.Header.Get(report.TokenHeader)
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); own == "" && strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(bearer)
	}
	return own
}

// get reads a small answer from Nomad in the caller's name. Callers who ask the same with the same token
// share a request, but only one that began after they had asked.
func (a *authorizer) get(r *http.Request, namespace, endpoint string) (nomadAnswer, error) {
	asked, secret := time.Now(), token(r)
	key := fmt.Sprintf("%x %q %s", sha256.Sum256([]byte(secret)), namespace, endpoint)
	for {
		select {
		case shared := <-a.requests.DoChan(key, func() (any, error) { return a.request(secret, namespace, endpoint) }):
			if answer := shared.Val.(nomadAnswer); !answer.began.Before(asked) {
				return answer, shared.Err
			}
		case <-r.Context().Done():
			return nomadAnswer{}, r.Context().Err()
		}
	}
}

type nomadAnswer struct {
	began time.Time
	body  json.RawMessage
	index uint64
}

func (a *authorizer) request(secret, namespace, endpoint string) (nomadAnswer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), report.RequestTimeout)
	defer cancel()
	answer := nomadAnswer{began: time.Now()}
	if err := a.connections.Acquire(ctx, 1); err != nil {
		return answer, err
	}
	defer a.connections.Release(1)
	options := &api.QueryOptions{AuthToken: secret, Namespace: namespace, Headers: nomad.NoGzipHeaders()}
	meta, err := a.anonymous.Raw().Query(endpoint, &answer.body, options.WithContext(ctx))
	if err == nil {
		answer.index = meta.LastIndex
	}
	return answer, err
}

// check returns an error if Nomad refuses the caller an endpoint. A 404 is not a refusal. A success is
// remembered for grantLifetime.
func (a *authorizer) check(r *http.Request, namespace, endpoint string) error {
	key := grant{sha256.Sum256([]byte(token(r))), namespace + " " + endpoint}
	a.mutex.Lock()
	fresh := time.Since(a.granted[key]) < grantLifetime
	a.mutex.Unlock()
	if fresh {
		return nil
	}
	if _, err := a.get(r, namespace, endpoint); err != nil && nomad.HTTPStatus(err) != http.StatusNotFound {
		return err
	}
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if len(a.granted) >= maxGrants {
		clear(a.granted)
	}
	a.granted[key] = time.Now()
	return nil
}

func (a *authorizer) mayReadNodes(r *http.Request) error {
	return explainDenial(a.check(r, "", "/v1/node/00000000-0000-0000-0000-000000000000"), "node read")
}

func (a *authorizer) mayReadJobs(r *http.Request, namespace string) error {
	return explainDenial(a.check(r, namespace, "/v1/job/caravan-rights-check"), readsJobs)
}

// mayChangeJobs fails unless the caller may register jobs, as submit-job and register-job allow. Whoever
// may do that could make any change by submitting the job again.
func (a *authorizer) mayChangeJobs(r *http.Request, namespace string) error {
	if err := a.connections.Acquire(r.Context(), 1); err != nil {
		return err
	}
	defer a.connections.Release(1)
	switch err := nomad.MayRegister(r.Context(), a.anonymous, token(r), namespace); {
	case errors.Is(err, nomad.ErrRegistrationsRejected):
		return errorf(http.StatusForbidden, "permission denied: %v", err)
	case nomad.HTTPStatus(err) == http.StatusNotFound:
		return errorf(http.StatusNotFound, "there is no namespace %q", namespace)
	default:
		return explainDenial(err, submitsJobs)
	}
}

// mayPlan fails unless the caller may plan or register jobs, and Nomad finds this one valid. It
// returns Nomad's warnings about the job, where the caller may have them.
func (a *authorizer) mayPlan(r *http.Request, job *jobspec.Job) (warnings []string, err error) {
	options := (&api.WriteOptions{AuthToken: token(r), Namespace: job.Namespace}).WithContext(r.Context())
	var answer struct{ Warnings string }
	if err := a.connections.Acquire(r.Context(), 1); err != nil {
		return nil, err
	}
	_, err = a.anonymous.Raw().Write("/v1/job/"+url.PathEscape(job.ID)+"/plan", map[string]any{"Job": json.RawMessage(job.Raw)}, &answer, options)
	a.connections.Release(1)
	// Before 2.0.4 Nomad can't plan for a workload identity, even one that has the right.
	isIdentity := nomad.HTTPStatus(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "acl token lookup failed")
	switch {
	case isDenied(err), isIdentity:
		// Nomad has found the job valid by then.
		return nil, explainDenial(a.mayChangeJobs(r, job.Namespace), plansJobs)
	case nomad.HTTPStatus(err) != 0:
		return nil, errorf(http.StatusBadRequest, "Nomad refuses the job: %v", err)
	}
	return nomad.SplitWarnings(answer.Warnings), err
}

// namespaces is a sorted list of them.
type namespaces []string

func (n namespaces) has(name string) bool {
	_, found := slices.BinarySearch(n, name)
	return found
}

// readableNamespaces returns those in which the caller may read jobs.
func (a *authorizer) readableNamespaces(r *http.Request) (namespaces, error) {
	var listed []api.Namespace
	if err := a.getJSON(r, "/v1/namespaces", &listed); err != nil {
		return nil, explainDenial(err, readsSomeJobs)
	}
	var names []string
	for _, n := range listed {
		names = append(names, n.Name)
	}
	return a.readableAmong(r, names)
}

// readableAmong returns those of some namespaces in which the caller may read jobs.
func (a *authorizer) readableAmong(r *http.Request, candidates []string) (namespaces, error) {
	names, err := nomad.Each(r.Context(), candidates, func(_ context.Context, name string) (string, error) {
		if err := a.mayReadJobs(r, name); !isDenied(err) {
			return name, err
		}
		return "", nil
	})
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" })
	slices.Sort(names)
	return names, err
}

// jobsIndex returns the Raft index of the latest change to any job.
func (a *authorizer) jobsIndex(r *http.Request, namespace string) uint64 {
	answer, err := a.get(r, namespace, "/v1/jobs?per_page=1&prefix=caravan-rights-check")
	if err != nil {
		return 0 // The answer is then merely as fresh as the controller is.
	}
	return answer.index
}
