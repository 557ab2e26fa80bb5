package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/proxy/jobdiff"
)

// This file is about a submission of the job that Nomad has already.

// keepUnchanged answers a submission of the job that Nomad has already, without making a new version. It returns nil
// if the job differs, or is to run again.
func (c *call) keepUnchanged(s *submission, ready *candidate, stored *storedJob, register registrar) (*answer, error) {
	// Nobody rewrites a periodic or parameterized job, so Nomad can tell by itself.
	if ready.held == nil || ready.held.Stop || stored.Spec.Kind == jobspec.Launcher || stored.Spec.FirstDifference(ready.job) != "" {
		return nil, nil
	}
	progress := c.currentProgress(stored.Job)
	state := progress.State
	staysEnded := stored.Spec.Options.NeverRerun && hasResult(state)
	if (stored.Stop || stored.Dead || progress.HasEnded()) && !staysEnded {
		return nil, nil
	}
	// Tools such as Terraform compare the stored jobspec, so one that has gained or lost the hold must be stored.
	if s.request.Submission != nil {
		if source := c.source(stored); source != nil && (s.given.Form() != jobspec.Plain) != mentionsHold(source) {
			return nil, nil
		}
	}
	changes, err := c.compare(stored, ready.job, true)
	if err != nil || changes.Diff.Type != jobdiff.None {
		return nil, nil //nolint:nilerr // Registering it is right in any case. The controller restarts nothing for the same job.
	}
	if err := tryRegister(ready.job, register); err != nil {
		return nil, err
	}
	a, err := c.evaluateAgain(stored, staysEnded)
	if a == nil || err != nil {
		return nil, nil //nolint:nilerr // As above.
	}
	if a, err = a.setFields(object{"JobModifyIndex": c.equivalents(stored).index, "Warnings": changes.Warnings}); err != nil {
		return nil, err
	}
	if !staysEnded {
		return c.announce(a, ready.held)
	}
	text := fmt.Sprintf(`%s has %s, and doesn't run again, since gang_rerun is "never"`, s.ID, state)
	var last api.JobRegisterResponse
	if state == report.Failed && a.decode(&last) == nil {
		c.followed.Add(last.EvalID, followed{job: s.Key, since: time.Now(), failure: text})
	}
	return c.withWarnings(a, text)
}

// evaluateAgain returns an answer like that to a registration, with an evaluation for the caller to follow. That is
// a new one, as under Nomad, unless the job has ended and Nomad might then place it again.
func (c *call) evaluateAgain(stored *storedJob, ended bool) (*answer, error) {
	if !ended {
		return c.ask(http.MethodPut, jobEndpoint(stored.Key, "/evaluate"), api.JobEvaluateRequest{JobID: stored.ID})
	}
	a, err := c.ask(http.MethodGet, jobEndpoint(stored.Key, "/evaluations"), nil)
	var evals []*api.Evaluation
	if err == nil {
		err = a.decode(&evals)
	}
	var newest *api.Evaluation
	for _, eval := range evals {
		if eval.TriggeredBy == triggeredByRegister && (newest == nil || eval.CreateIndex > newest.CreateIndex) {
			newest = eval
		}
	}
	if newest == nil {
		return nil, err
	}
	return a.with(object{"EvalID": newest.ID, "EvalCreateIndex": newest.CreateIndex})
}

// awaitsStop reports whether a held job has ended, and is submitted again before the controller has stopped it.
// Nomad would make no new version of it, so the controller's stop would still go through, and the new run would be lost.
func (c *call) awaitsStop(stored *storedJob, ready *candidate) bool {
	if stored.Form != jobspec.Held || stored.Stop || ready.held == nil || stored.Spec.FirstDifference(ready.job) != "" {
		return false
	}
	state := c.currentProgress(stored.Job).State
	return hasResult(state) || state == report.Cancelled
}

// stopFirst registers a job as stopped, and returns the index of that version.
func stopFirst(job *jobspec.Submitted, stored *storedJob, register registrar) (uint64, error) {
	stopped, err := job.With(object{"Stop": true})
	if err != nil {
		return 0, err
	}
	a, err := register(object{"Job": json.RawMessage(stopped.Raw), "EnforceIndex": true, "JobModifyIndex": stored.Index})
	var registered api.JobRegisterResponse
	if err == nil {
		err = a.decode(&registered)
	}
	return registered.JobModifyIndex, err
}
