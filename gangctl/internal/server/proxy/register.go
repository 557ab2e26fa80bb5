package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/proxy/jobdiff"
)

const (
	// impossibleIndex is one that no job has. Nomad compares indexes only after all its checks of a job and of the
	// caller's rights, so a registration against this one makes those checks and stores nothing.
	impossibleIndex = 1<<53 - 1
	// maxConflicts is how often a write is tried again after the controller has got in between.
	maxConflicts = 8
)

// A registrar registers a job in Nomad, with some fields of the request set.
type registrar func(fields object) (*answer, error)

func (c *call) register(string) (*answer, error) {
	s, err := c.readSubmission()
	if s == nil {
		return nil, err
	}
	// Such a request only tests a right, as "gangctl doctor" does.
	if s.request.EnforceIndex && s.request.JobModifyIndex >= impossibleIndex {
		return nil, nil
	}
	if s.untouched() && !s.request.PreserveResources {
		// It concerns the proxy only if it takes a gang's place.
		if stored, _ := c.stored(s.Key); stored.spec() == nil {
			return nil, nil
		}
	}
	return c.submit(s, c.relayFields)
}

// submit stores a submission, unless it is invalid or changes nothing.
func (c *call) submit(s *submission, register registrar) (*answer, error) {
	defer c.plainJobs.Remove(s.Key)
	for conflicts := 0; ; conflicts++ {
		stored, err := c.storedIfReadable(s.Key)
		if err != nil {
			return nil, err
		}
		a, retry, err := c.submitOver(s, stored, register)
		if !retry || conflicts == maxConflicts {
			return a, err
		}
	}
}

// submitOver is one try of submit. retry says that the stored job has changed meanwhile, perhaps only by an admission.
func (c *call) submitOver(s *submission, stored *storedJob, register registrar) (a *answer, retry bool, err error) {
	ready, err := c.prepare(s, stored)
	if err != nil {
		return nil, false, err
	}
	// Registering it as stopped is the only way to stop a job whose ID ends like a route.
	if ready.problem != nil && (!jobspec.IDClashesWithRoute(s.ID) || !valueOf(ready.job.Source.Stop)) {
		if err := tryRegister(ready.job, register); err != nil {
			return nil, false, err
		}
		return nil, false, refusal(http.StatusBadRequest, "%s", complaint(ready.problem))
	}
	fields := object{"Job": json.RawMessage(ready.job.Raw)}
	enforced, index := s.request.EnforceIndex, s.request.JobModifyIndex
	if stored.spec() != nil {
		if enforced {
			index = c.equivalents(stored).checkedIndex(index)
		} else if s.request.PreserveCounts || s.request.PreserveResources {
			enforced, index = true, stored.Index
		}
		if !enforced || index == stored.Index {
			if a, err := c.keepUnchanged(s, ready, stored, register); a != nil || err != nil {
				return a, false, err
			}
		}
		fields["PreserveCounts"], fields["PreserveResources"] = nil, nil
	}
	var caveats []string
	if stored.spec() != nil && ready.held != nil && stored.Form == jobspec.Admitted && stored.Spec.FirstRestartingDifference(ready.job) == "" {
		caveats = inPlaceCaveats(stored, ready.held, c.currentProgress(stored.Job))
	}
	fields["EnforceIndex"], fields["JobModifyIndex"] = enforced, index
	a, err = register(fields)
	if err != nil {
		return nil, stored.spec() != nil && index == stored.Index && says(err, api.RegisterEnforceIndexErrPrefix), err
	}
	if ready.held == nil {
		a, err = c.withWarnings(a, ready.warnings...)
		return a, false, err
	}
	a, err = c.announce(a, ready.held, caveats...)
	return a, false, err
}

// tryRegister returns Nomad's refusal of a job or of the caller, and stores nothing.
func tryRegister(job *jobspec.Submitted, register registrar) error {
	_, err := register(object{"Job": json.RawMessage(job.Raw), "EnforceIndex": true, "JobModifyIndex": impossibleIndex})
	if says(err, api.RegisterEnforceIndexErrPrefix) {
		return nil
	}
	return err
}

// announce adds to Nomad's answer to a registration what the submitter should know: the job's warnings, and why it waits.
func (c *call) announce(a *answer, held *jobspec.Job, more ...string) (*answer, error) {
	if c.fromCommand() {
		return a, nil
	}
	var registered api.JobRegisterResponse
	if err := a.decode(&registered); err != nil {
		return nil, err
	}
	c.follow(registered.EvalID, held.Key, triggeredByRegister, registered.EvalCreateIndex, false)
	warnings := held.Spec.Differences()
	switch progress, err := c.progress(held.Key, registered.JobModifyIndex, briefPatience); {
	case statusOf(err) == http.StatusServiceUnavailable:
		more = append(more, fmt.Sprintf("%s is stored, and waits: %s", held.ID, noLeader))
	case errors.Is(err, context.DeadlineExceeded):
		more = append(more, held.ID+" is stored, but no controller has answered yet")
	case err != nil || !progress.Seen:
	case progress.State != "" && progress.State.Ended() && !held.Stop && progress.Reason != "":
		more = append(more, ending(held.ID, progress))
	case progress.Waits:
		warnings, more = progress.Warnings, append(more, fmt.Sprintf("%s is %s", held.ID, waitingText(progress)))
	default:
		warnings = progress.Warnings
	}
	return c.withWarnings(a, append(warnings, more...)...)
}

// keepUnchanged answers a submission of the job that Nomad has already, without making a new version. It returns nil
// if the job differs, or is to run again.
func (c *call) keepUnchanged(s *submission, ready *candidate, stored *storedJob, register registrar) (*answer, error) {
	// Nobody rewrites a periodic or parameterized job, so Nomad can tell by itself.
	if ready.held == nil || ready.held.Stop || stored.Spec.Kind == jobspec.Launcher || stored.Spec.FirstDifference(ready.job) != "" {
		return nil, nil
	}
	state := c.currentProgress(stored.Job).State
	staysEnded := stored.Spec.Options.NeverRerun && hasResult(state)
	if (stored.Stop || stored.Dead || state.Ended() && state != "") && !staysEnded {
		return nil, nil
	}
	// Tools such as Terraform compare the stored jobspec, so one that has gained or lost the hold must be stored.
	if s.request.Submission != nil && (s.given.Form() != jobspec.Plain) != c.hasTypedHold(stored) && c.source(stored) != nil {
		return nil, nil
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
