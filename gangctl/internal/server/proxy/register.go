package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// maxConflicts is how often a write is tried again after the controller has got in between.
const maxConflicts = 8

// A registrar registers a job in Nomad, with some fields of the request set.
type registrar func(fields object) (*answer, error)

func (c *call) register(string) (*answer, error) {
	s, err := c.readSubmission()
	if s == nil {
		return nil, err
	}
	// Such a request only tests a right, as "gangctl doctor" does.
	if s.request.EnforceIndex && s.request.JobModifyIndex >= nomad.ImpossibleIndex {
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
	if s.taken {
		s.submitter = c.identify()
	}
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
	signed, err := ready.job.WithLogin(s.login)
	if err != nil {
		return nil, false, err
	}
	fields := object{"Job": json.RawMessage(signed.Raw)}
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
		if (!enforced || index == stored.Index) && c.awaitsStop(stored, ready) {
			if index, err = stopFirst(ready.job, stored, register); err != nil {
				return nil, says(err, api.RegisterEnforceIndexErrPrefix), err
			}
		}
	}
	var caveats []string
	if stored.spec() != nil && ready.held != nil && !stored.Stop {
		progress := c.currentProgress(stored.Job)
		if stored.Form == jobspec.Admitted && stored.Spec.FirstRestartingDifference(ready.job) == "" {
			caveats = inPlaceCaveats(stored, ready.held, progress)
		}
		if warning := report.TakeoverWarning(s.ID, progress.User, s.submitter); warning != "" && !progress.HasEnded() {
			caveats = append(caveats, warning)
		}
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
	_, err := register(object{"Job": json.RawMessage(job.Raw), "EnforceIndex": true, "JobModifyIndex": nomad.ImpossibleIndex})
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
	case progress.HasEnded() && !held.Stop && progress.Reason != "":
		more = append(more, ending(held.ID, progress))
	case progress.Waits:
		warnings, more = progress.Warnings, append(more, fmt.Sprintf("%s is %s", held.ID, waitingText(progress)))
	default:
		warnings = progress.Warnings
	}
	return c.withWarnings(a, append(warnings, more...)...)
}
