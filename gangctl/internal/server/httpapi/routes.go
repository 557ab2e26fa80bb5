package httpapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

const maxBody = 8 << 20

func keyOf(r *http.Request) jobspec.Key {
	query := r.URL.Query()
	return jobspec.Key{Namespace: cmp.Or(query.Get("namespace"), api.DefaultNamespace), ID: query.Get("id")}
}

// look returns what a function sees of the controller, with every job submitted so far.
func (s *Server) look(c *loop.Controller, r *http.Request, namespace string, see func(loop.View) any) (body any, err error) {
	err = c.Look(r.Context(), s.authorizer.jobsIndex(r, namespace), func(v loop.View) { body = see(v) })
	return body, err
}

// scope returns the namespace that a request names, and a filter for the namespaces to show. It fails
// if the caller may read none of them.
func (s *Server) scope(r *http.Request) (string, func(string) bool, error) {
	asked := cmp.Or(r.URL.Query().Get("namespace"), api.AllNamespacesNamespace)
	if asked != api.AllNamespacesNamespace {
		return asked, func(name string) bool { return name == asked }, s.authorizer.mayReadJobs(r, asked)
	}
	readable, some, err := s.authorizer.readableNamespaces(r)
	if err == nil && !some {
		err = denialError(readsSomeJobs)
	}
	return asked, readable, err
}

func (s *Server) jobs(c *loop.Controller, r *http.Request) (any, error) {
	asked, readable, err := s.scope(r)
	if err != nil {
		return nil, err
	}
	return s.look(c, r, asked, func(v loop.View) any { return v.Jobs(readable) })
}

func (s *Server) job(c *loop.Controller, r *http.Request) (any, error) {
	key := keyOf(r)
	if err := s.authorizer.mayReadJobs(r, key.Namespace); err != nil {
		return nil, err
	}
	var job *report.Job
	if _, err := s.look(c, r, key.Namespace, func(v loop.View) any { job = v.Job(key); return nil }); err != nil {
		return nil, err
	}
	if job == nil {
		return nil, errorf(http.StatusNotFound, "there is no held job %s", key)
	}
	return job, nil
}

func (s *Server) usage(c *loop.Controller, r *http.Request) (any, error) {
	asked, readable, err := s.scope(r)
	if err != nil {
		return nil, err
	}
	return s.look(c, r, asked, func(v loop.View) any { return v.Usage(readable) })
}

// queues answers anyone who may read jobs in some namespace, since the answer has only sums.
func (s *Server) queues(c *loop.Controller, r *http.Request) (any, error) {
	asked, _, err := s.scope(r)
	if err != nil {
		return nil, err
	}
	return s.look(c, r, asked, func(v loop.View) any { return v.Queues() })
}

func (s *Server) gpus(c *loop.Controller, r *http.Request) (any, error) {
	if err := s.authorizer.mayReadNodes(r); err != nil {
		return nil, err
	}
	readable, _, err := s.authorizer.readableNamespaces(r)
	if err != nil {
		return nil, err
	}
	return s.look(c, r, api.AllNamespacesNamespace, func(v loop.View) any { return v.GPUs(readable) })
}

func readBody(r *http.Request) ([]byte, error) {
	body, err := io.ReadAll(http.MaxBytesReader(nil, r.Body, maxBody))
	if err != nil {
		return nil, errorf(http.StatusBadRequest, "read the request, of at most %d bytes: %v", maxBody, err)
	}
	return body, nil
}

// readUpdate reads the request's body. It refuses an unknown field, since the caller would otherwise
// think that it had changed something.
func readUpdate(r *http.Request) (update report.Update, err error) {
	body, err := readBody(r)
	if err != nil {
		return update, err
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&update); err == nil && update == (report.Update{}) {
		err = errors.New("it changes nothing")
	}
	if err != nil {
		err = errorf(http.StatusBadRequest, "read the update, a JSON object with any of walltime_ns, priority and queue: %v", err)
	}
	return update, err
}

func (s *Server) update(c *loop.Controller, r *http.Request) (any, error) {
	update, err := readUpdate(r)
	if err != nil {
		return nil, err
	}
	key := keyOf(r)
	err = s.authorizer.mayChangeJobs(r, key.Namespace)
	if err == nil {
		_, err = s.job(c, r)
	}
	if err == nil {
		err = c.Update(r.Context(), key, update)
	}
	if err != nil {
		return nil, err
	}
	return s.job(c, r)
}

func (s *Server) plan(c *loop.Controller, r *http.Request) (any, error) {
	body, err := readBody(r)
	if err != nil {
		return nil, err
	}
	job, err := jobspec.Read(body)
	if err != nil || job.Form != jobspec.Held {
		return nil, errorf(http.StatusBadRequest, "the request must be a held job, in Nomad's JSON")
	}
	nomadWarnings, err := s.authorizer.mayPlan(r, job)
	if err != nil {
		return nil, err
	}
	readable, _, err := s.authorizer.readableNamespaces(r)
	if err != nil {
		return nil, err
	}
	seesNodes := s.authorizer.mayReadNodes(r) == nil
	return s.look(c, r, job.Namespace, func(v loop.View) any {
		plan := v.Plan(job, readable)
		plan.Warnings = slices.Concat(plan.Warnings, nomadWarnings)
		for i := range plan.Members {
			if !seesNodes {
				plan.Members[i].Node, plan.Members[i].GPUs = "", []report.Share{}
			}
		}
		return plan
	})
}
