package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

const maxBody = 8 << 20

func keyOf(r *http.Request) jobspec.Key {
	values := r.URL.Query()
	return jobspec.Key{Namespace: cmp.Or(values.Get("namespace"), api.DefaultNamespace), ID: values.Get("id")}
}

// freshState returns a state that shows every submission so far, of all jobs or of only one.
func (s *Server) freshState(c *loop.Controller, r *http.Request, namespace string, only *jobspec.Key) (*state.State, error) {
	return c.StateAt(r.Context(), s.authorizer.jobsIndex(r, namespace), only)
}

// sharedAnswer returns the JSON of a report on the whole cluster, which is the same for all callers who may
// read the same namespaces.
func (s *Server) sharedAnswer(c *loop.Controller, r *http.Request, namespace string, readable namespaces, report func(*state.State) any) (any, error) {
	oldest, err := s.freshState(c, r, namespace, nil)
	if err != nil {
		return nil, err
	}
	return query.Ask(r.Context(), s.Shared, fmt.Sprintf("%s %q", r.URL.Path, readable), oldest, c.State, func(current *state.State) encoded {
		return encode(report(current))
	})
}

// scope returns the namespaces that a request is about. It is refused if it may read none.
func (s *Server) scope(r *http.Request) (asked string, readable namespaces, err error) {
	asked = cmp.Or(r.URL.Query().Get("namespace"), api.AllNamespacesNamespace)
	if asked != api.AllNamespacesNamespace {
		return asked, namespaces{asked}, s.authorizer.mayReadJobs(r, asked)
	}
	readable, err = s.authorizer.readableNamespaces(r)
	if err == nil && len(readable) == 0 {
		err = denialError(readsSomeJobs)
	}
	return asked, readable, err
}

func (s *Server) jobs(c *loop.Controller, r *http.Request) (any, error) {
	asked, readable, err := s.scope(r)
	if err != nil {
		return nil, err
	}
	return s.sharedAnswer(c, r, asked, readable, func(current *state.State) any { return query.Jobs(current, readable.has) })
}

func (s *Server) job(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.mayReadJob(c, r, keyOf(r)); err != nil {
		return nil, err
	}
	answer, err := s.reportJob(c, r)
	// A caller who has shown the job to a person can make sure that its ID doesn't stand for another by now.
	if job, found := answer.(*report.Job); found && r.URL.Query().Has("submitted") {
		if meant, _ := time.Parse(time.RFC3339, r.URL.Query().Get("submitted")); !meant.Equal(job.Submitted) {
			return nil, errorf(http.StatusConflict, "%s has been submitted again since, so look at it anew", keyOf(r))
		}
	}
	return answer, err
}

// reportJob is job for a caller whose right has been checked. A member may have lost it since, by stopping its job.
func (s *Server) reportJob(c *loop.Controller, r *http.Request) (any, error) {
	key := keyOf(r)
	current, err := s.freshState(c, r, key.Namespace, &key)
	if err != nil {
		return nil, err
	}
	job := query.JobInFull(current, key)
	if job != nil {
		return job, nil
	}
	switch job = query.PlainJob(current, key); {
	case job == nil:
		return nil, errorf(http.StatusNotFound, "there is no Caravan job %s", key)
	case r.Method != http.MethodGet || r.URL.Query().Get("plain") != "true":
		return nil, errorf(http.StatusNotFound, "%s %s", key, report.PlainJobText)
	}
	return job, nil
}

func (s *Server) progress(c *loop.Controller, r *http.Request) (any, error) {
	key := keyOf(r)
	index, err := strconv.ParseUint(cmp.Or(r.URL.Query().Get("index"), "0"), 10, 64)
	if err != nil {
		return nil, errorf(http.StatusBadRequest, "index must be one of Nomad's Raft indexes: %v", err)
	}
	if err := s.mayReadJob(c, r, key); err != nil {
		return nil, err
	}
	current, err := c.StateAt(r.Context(), index, &key)
	if err != nil {
		return nil, err
	}
	return query.Progress(current, key, index), nil
}

func (s *Server) usage(c *loop.Controller, r *http.Request) (any, error) {
	asked, readable, err := s.scope(r)
	if err != nil {
		return nil, err
	}
	return s.sharedAnswer(c, r, asked, readable, func(current *state.State) any { return query.Usage(current, readable.has) })
}

// queues answers anyone who may read jobs in some namespace, since the answer has only sums and the users
// whom the caller could see anyway.
func (s *Server) queues(c *loop.Controller, r *http.Request) (any, error) {
	asked, readable, err := s.scope(r)
	if err != nil {
		return nil, err
	}
	return s.sharedAnswer(c, r, asked, readable, func(current *state.State) any { return query.QueuesFor(current, readable.has) })
}

func (s *Server) gpus(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.authorizer.mayReadNodes(r); err != nil {
		return nil, err
	}
	readable, err := s.authorizer.readableNamespaces(r)
	if err != nil {
		return nil, err
	}
	return s.sharedAnswer(c, r, api.AllNamespacesNamespace, readable, func(current *state.State) any { return query.GPUs(current, readable.has) })
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	if err != nil {
		return nil, errorf(http.StatusBadRequest, "read the request, of at most %d bytes: %v", maxBody, err)
	}
	return body, nil
}

// readJSON refuses an unknown field in the request's body, since the caller would otherwise think that it had an effect.
func readJSON(r *http.Request, value any) error {
	body, err := readBody(r)
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	return decoder.Decode(value)
}

func readUpdate(r *http.Request) (update report.Update, err error) {
	if err = readJSON(r, &update); err == nil && update == (report.Update{}) {
		err = errors.New("it changes nothing")
	}
	if err != nil {
		err = errorf(http.StatusBadRequest, "read the update, a JSON object with any of walltime_ns, priority, queue and max_parallel: %v", err)
	}
	return update, err
}

func (s *Server) update(c *loop.Controller, r *http.Request) (any, error) {
	update, err := readUpdate(r)
	if err != nil {
		return nil, err
	}
	return s.changeJob(s.updateAsCaller(r, update))(c, r)
}

func (s *Server) plan(c *loop.Controller, r *http.Request) (any, error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	job, err := jobspec.Read(body)
	if err != nil || job.Form != jobspec.Held {
		return nil, errorf(http.StatusBadRequest, "the request must be a job with the hold, in Nomad's JSON")
	}
	nomadWarnings, err := s.authorizer.mayPlan(r, job)
	if err != nil {
		return nil, err
	}
	readable, err := s.authorizer.readableNamespaces(r)
	if err != nil {
		return nil, err
	}
	caller, err := s.caller(c, r)
	if err != nil {
		return nil, err
	}
	current, err := s.freshState(c, r, job.Namespace, nil)
	if err != nil {
		return nil, err
	}
	var plan report.Plan
	err = s.Shared.Limit(r.Context(), func() error {
		plan = query.Plan(current, job, caller, readable.has)
		return nil
	})
	plan.Warnings = slices.Concat(plan.Warnings, nomadWarnings)
	if s.authorizer.mayReadNodes(r) != nil {
		for i := range plan.Members {
			plan.Members[i].Node, plan.Members[i].GPUs = "", []report.Share{}
		}
	}
	return plan, err
}
