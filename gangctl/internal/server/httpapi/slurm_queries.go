package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

func readSlurmQuery(r *http.Request) (q report.SlurmQuery, err error) {
	const mostNumbers, mostNames = 100_000, 1000
	body, err := readBody(r)
	if err != nil {
		return q, err
	}
	switch err = json.Unmarshal(body, &q); {
	case err != nil:
	case q.Scope != report.SlurmActive && q.Scope != report.SlurmRecent && q.Scope != report.SlurmAccounted:
		err = fmt.Errorf("the scope %q is not active, recent or accounted", q.Scope)
	case len(q.Numbers) > mostNumbers || len(q.Users)+len(q.Names) > mostNames:
		err = fmt.Errorf("give at most %d jobs, and %d users and names", mostNumbers, mostNames)
	}
	if err != nil {
		return q, errorf(http.StatusBadRequest, "read the query: %v", err)
	}
	slices.Sort(q.Numbers)
	q.Numbers = slices.Compact(q.Numbers)
	return q, nil
}

// slurmSearch returns a request's query with the caller's names and rights. A member may read its own job. own is the
// key of that, and is zero for other callers.
func (s *Server) slurmSearch(c *loop.Controller, r *http.Request) (search query.SlurmSearch, own jobspec.Key, err error) {
	if search.SlurmQuery, err = readSlurmQuery(r); err != nil {
		return search, own, err
	}
	m, err := s.callingMember(c, r)
	if err != nil {
		return search, own, err
	}
	_, readable, err := s.scope(r)
	if m != nil {
		if own = m.whole; isDenied(err) {
			readable, err = nil, nil
		}
	}
	search.Namespaces, search.MayRead = readable, func(key jobspec.Key) bool { return key == own || readable.has(key.Namespace) }
	if err == nil && search.Mine {
		var caller report.Identity
		caller, err = s.caller(c, r)
		// A job shows as its token's accessor until the controller has seen that token.
		search.Users = append(search.Users, caller.User, caller.Accessor)
	}
	return search, own, err
}

func (s *Server) slurmJobs(c *loop.Controller, r *http.Request) (any, error) {
	search, own, err := s.slurmSearch(c, r)
	if err != nil {
		return nil, err
	}
	var only *jobspec.Key
	if len(search.Numbers) == 1 && len(search.Namespaces) == 1 {
		only = &jobspec.Key{Namespace: search.Namespaces[0], ID: slurmjob.NomadID(search.Numbers[0])}
	}
	current, err := s.freshState(c, r, api.AllNamespacesNamespace, only)
	if err != nil {
		return nil, err
	}
	if search.Scope == report.SlurmAccounted {
		return s.slurmAccounting(c, r, current, search, own)
	}
	question := fmt.Sprintf("%s %q %q %s", r.URL.Path, search.Namespaces, own, encode(search.SlurmQuery))
	return query.Ask(r.Context(), s.Shared, question, current, c.State, func(current *state.State) encoded {
		answer, _ := query.SlurmJobs(current, search)
		answer.Pack()
		return encode(answer)
	})
}

// slurmAccounting asks the history only if the state isn't enough, and answers without it if it must.
func (s *Server) slurmAccounting(c *loop.Controller, r *http.Request, current *state.State, search query.SlurmSearch, own jobspec.Key) (any, error) {
	var answer report.SlurmJobs
	var complete bool
	compute := func() error {
		answer, complete = query.SlurmJobs(current, search)
		answer.Pack()
		return nil
	}
	if len(search.Numbers) > 0 {
		if err := s.Shared.Limit(r.Context(), compute); err != nil || complete {
			return answer, err
		}
	}
	var errHistory error
	if search.Stored, errHistory = s.slurmRuns(c, r, search, own); errors.Is(errHistory, history.ErrTooMany) {
		return nil, errorf(http.StatusBadRequest, "%v", errHistory)
	}
	err := s.Shared.Limit(r.Context(), compute)
	if errHistory != nil {
		answer.Warnings = []string{"jobs and tasks that Nomad has collected may be missing, or lack details: " + errHistory.Error()}
	}
	return answer, err
}

func (s *Server) slurmRuns(c *loop.Controller, r *http.Request, search query.SlurmSearch, own jobspec.Key) ([]history.SlurmRun, error) {
	// The patience leaves time for an answer from the state alone.
	const flushPatience, patience = time.Second / 2, 6 * time.Second
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	r = r.WithContext(ctx)
	if s.History.Store != nil && c.Journal() != nil {
		c.Journal().Flush(ctx, flushPatience)
	}
	readable, err := s.historyScope(r)
	searched := readable
	if own.ID != "" && !readable.has(own.Namespace) && (err == nil || isDenied(err)) {
		searched, err = append(slices.Clone(readable), own.Namespace), nil
	}
	if err != nil {
		return nil, err
	}
	var tooMany error
	runs, err := askHistory(s, r, "", func(ctx context.Context, store *history.Store) ([]history.SlurmRun, error) {
		runs, err := store.SlurmRuns(ctx, searched, search.SlurmQuery)
		if errors.Is(err, history.ErrTooMany) {
			tooMany, err = err, nil
		}
		return runs, err
	})
	return slices.DeleteFunc(runs, func(run history.SlurmRun) bool {
		return !readable.has(run.Namespace) && own != jobspec.Key{Namespace: run.Namespace, ID: run.ID}
	}), errors.Join(err, tooMany)
}

// slurmNodes gives a caller who may not read nodes only what they are like, and how full.
func (s *Server) slurmNodes(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.mayReadCluster(c, r); err != nil {
		return nil, err
	}
	errNodes, namespace := s.authorizer.mayReadNodes(r), keyOf(r).Namespace
	if errNodes != nil && !isDenied(errNodes) {
		return nil, errNodes
	}
	oldest, err := c.State(r.Context())
	if err != nil {
		return nil, err
	}
	return query.Ask(r.Context(), s.Shared, fmt.Sprintf("%s %q %t", r.URL.Path, namespace, errNodes != nil), oldest, c.State, func(current *state.State) encoded {
		return encode(query.SlurmNodeUse(current, namespace, errNodes != nil))
	})
}
