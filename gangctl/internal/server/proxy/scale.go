package proxy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// scale changes a count of the job as its user wrote it, where Nomad would go by the admitted job.
func (c *call) scale(id string) (*answer, error) {
	var request struct {
		Count          *int
		Target         map[string]string
		JobModifyIndex uint64
		PolicyOverride bool
	}
	if jobspec.DecodeJSON(c.body, &request) != nil || request.Count == nil || *request.Count < 0 {
		return nil, nil //nolint:nilerr // It changes no count, or Nomad refuses it.
	}
	group, count := request.Target["Group"], *request.Count
	for conflicts := 0; ; conflicts++ {
		stored, err := c.storedIfReadable(c.key(id))
		if stored.spec() == nil || stored.ParentID != "" {
			return nil, err
		}
		index := request.JobModifyIndex
		if index != 0 {
			if index = c.equivalents(stored).checkedIndex(index); index != stored.Index {
				return nil, nil
			}
		}
		a, err := c.scaleOver(stored, group, count, index, request.PolicyOverride)
		if !says(err, api.RegisterEnforceIndexErrPrefix) || conflicts == maxConflicts {
			return a, err
		}
	}
}

// scaleOver is one try of scale. index is the one for Nomad to check, or 0.
func (c *call) scaleOver(stored *storedJob, group string, count int, index uint64, override bool) (*answer, error) {
	s, err := c.resubmission(stored, object{})
	var scaled *jobspec.Job
	if err == nil {
		s.given, err = s.given.WithCounts(map[string]int{group: count})
	}
	if err == nil {
		scaled, err = s.given.Filled()
	}
	if err != nil {
		return nil, err
	}
	problem := c.checkCount(scaled, group, count)
	if stored.Stop || stored.Dead {
		// Nomad would place members that the driver then refuses to run.
		if state := c.currentProgress(stored.Job).State; hasResult(state) {
			problem = fmt.Errorf("it has %s, and scaling doesn't start it again: run its jobspec", state)
		}
	}
	if problem != nil {
		// Nomad looks for the group only after it has checked the caller's rights.
		if _, err := c.relayFields(object{"Target": object{"Group": "\x00"}}); statusOf(err) != http.StatusBadRequest {
			return nil, err
		}
		return nil, refusal(http.StatusBadRequest, "%s", complaint(problem))
	}
	if stored.Spec.Groups[stored.Spec.GroupIndex(group)].Count == count {
		return c.scaleToSameCount(stored)
	}
	// An elastic group that runs with just that many members would look unchanged, and stay as large as it was written.
	looksUnchanged := stored.Mark != nil && slices.ContainsFunc(stored.Mark.Groups, func(marked jobspec.MarkedGroup) bool {
		return marked.Name == group && marked.Count == count && marked.Asked != count
	})
	c.tellAhead(report.RouteAnnounceScale, stored.Key)
	if !looksUnchanged || stored.Stop || stored.Dead {
		a, err := c.relayFields(object{"JobModifyIndex": index})
		if err == nil {
			return c.announce(a, scaled, scalingWarnings(stored)...)
		}
		// A service that waits has a deployment in Nomad, which never gets anywhere.
		if !says(err, "blocked due to active deployment") {
			return nil, err
		}
	}
	s.request.PolicyOverride = override
	c.identify()
	a, err := c.registrarFor(s)(object{"Job": json.RawMessage(s.given.Raw), "EnforceIndex": true, "JobModifyIndex": stored.Index})
	if err != nil {
		return nil, err
	}
	return c.announce(a, scaled, scalingWarnings(stored)...)
}

// checkCount returns what is wrong with a job whose group has been given a count. Nomad doesn't know the limits of
// an admitted group, whose scaling block is off.
func (c *call) checkCount(scaled *jobspec.Job, group string, count int) error {
	at := scaled.Spec.GroupIndex(group)
	if at < 0 {
		return fmt.Errorf("its jobspec has no group %q", group)
	}
	if limits := scaled.Spec.Groups[at].Source.Scaling; limits != nil && limits.Max != nil {
		if least, most := valueOf(limits.Min), *limits.Max; int64(count) < least || int64(count) > most {
			return fmt.Errorf("the scaling block of group %q allows %d to %d members, and not %d", group, least, most, count)
		}
	}
	return snapshot.Check(c.options.Config(), scaled)
}

// scaleToSameCount records the scaling event, and makes no new version, since that would run finished members again.
func (c *call) scaleToSameCount(stored *storedJob) (*answer, error) {
	a, err := c.relayFields(object{"Count": nil, "JobModifyIndex": nil})
	if err != nil || stored.Spec.Kind == jobspec.Launcher {
		return a, err
	}
	// Only a new evaluation of a job that has ended would start it again, so the caller gets the last one.
	if last, _ := c.evaluateAgain(stored, true); last != nil {
		var fields object
		if err := last.decode(&fields); err != nil {
			return nil, err
		}
		return a.setFields(fields)
	}
	return a, nil
}

func scalingWarnings(stored *storedJob) []string {
	switch {
	case stored.Stop:
		return []string{stored.ID + " is stopped, and scaling doesn't start it again"}
	case stored.Form == jobspec.Admitted && !stored.Dead && stored.Spec.Kind == jobspec.Gang:
		return []string{"the members of " + stored.ID + " start together, so all of them are stopped first, and it queues again"}
	}
	return nil
}
