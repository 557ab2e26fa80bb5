package proxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/proxy/jobdiff"
)

// plan answers "nomad job plan" with the user's own changes, and with what the controller would do.
func (c *call) plan(string) (*answer, error) {
	s, err := c.readSubmission()
	if s == nil {
		return nil, err
	}
	stored, err := c.storedIfReadable(s.Key)
	if err != nil || s.untouched() && stored.spec() == nil {
		return nil, err
	}
	ready, err := c.prepare(s, stored)
	if err != nil {
		return nil, err
	}
	a, err := c.relayFields(object{"Job": json.RawMessage(ready.job.Raw), "Diff": true})
	plan := &jobPlan{candidate: ready, stored: stored, warnings: ready.warnings}
	if err == nil {
		err = a.decode(&plan.JobPlanResponse)
	}
	if err != nil {
		return nil, err
	}
	if ready.problem != nil {
		return nil, refusal(http.StatusBadRequest, "%s", complaint(ready.problem))
	}
	if stored != nil {
		c.diffWithStored(plan)
	}
	if s.given.Form() == jobspec.Plain && (ready.held != nil || stored != nil && !c.hasTypedHold(stored)) {
		hideHold(plan.Diff)
	}
	if ready.held != nil {
		c.dryRun(plan)
	}
	fields := object{
		"JobModifyIndex": plan.JobModifyIndex, "Diff": plan.Diff, "Annotations": plan.Annotations,
		"FailedTGAllocs": plan.FailedTGAllocs, "CreatedEvals": plan.CreatedEvals,
	}
	var asked struct{ Diff bool }
	if jobspec.DecodeJSON(c.body, &asked) != nil || !asked.Diff {
		fields["Diff"] = nil
	}
	if a, err = a.setFields(fields); err != nil {
		return nil, err
	}
	return c.withWarnings(a, plan.warnings...)
}

// jobPlan is an answer to a plan that is being worked out. It starts as Nomad's own.
type jobPlan struct {
	api.JobPlanResponse
	*candidate
	// stored may be nil. progress is that job's, and is empty if the leader can't tell.
	stored   *storedJob
	progress report.Progress
	// hiddenChange names a field that has changed, although the diff is empty.
	hiddenChange string
	warnings     []string
}

func (c *call) diffWithStored(plan *jobPlan) {
	if plan.stored.spec() == nil {
		return
	}
	plan.JobModifyIndex, plan.progress = c.equivalents(plan.stored).index, c.currentProgress(plan.stored.Job)
	// The controller stops a job that has ended, which is no change of the user's.
	ended := hasResult(plan.progress.State)
	changes, err := c.compare(plan.stored, plan.job, ended)
	if err != nil {
		plan.warnings = append(plan.warnings, "the diff also has what admission changed, since Nomad gives no plan of the stored job")
		return
	}
	plan.Diff = changes.Diff
	if plan.Diff.Type == jobdiff.None {
		plan.hiddenChange = plan.stored.Spec.FirstDifference(plan.job)
	}
}

// hideHold takes the coming or going of a hold that the user has never typed out of a diff.
func hideHold(diff *api.JobDiff) {
	if diff == nil {
		return
	}
	diff.Objects = slices.DeleteFunc(diff.Objects, func(block *api.ObjectDiff) bool {
		return jobdiff.Value(block, "LTarget") == jobspec.HoldAttribute
	})
}

// dryRun replaces what Nomad's scheduler says of a held job, which is only that it can't be placed.
func (c *call) dryRun(plan *jobPlan) {
	nodes := nodesEvaluated(plan.FailedTGAllocs)
	plan.Diff, plan.FailedTGAllocs, plan.CreatedEvals = cmp.Or(plan.Diff, &api.JobDiff{Type: jobdiff.Edited}), nil, nil
	places := plan.annotate()
	id, unchanged := plan.held.ID, plan.Diff.Type == jobdiff.None && plan.hiddenChange == ""
	if plan.hiddenChange != "" {
		plan.warn("%s may have changed, which Nomad's diff doesn't show", plan.hiddenChange)
	}
	switch {
	case unchanged && plan.staysEnded():
		plan.warn(`%s has %s, and wouldn't run again, since gang_rerun is "never"`, id, plan.progress.State)
		return
	case unchanged && !plan.ended():
		plan.warnings = append(plan.warnings, plan.progress.Warnings...)
		if plan.progress.Waits {
			plan.FailedTGAllocs = heldBack(plan.held.Spec, cannotStart, nodes)
			plan.warn("%s is %s", id, waitingText(&plan.progress))
		} else if plan.progress.State == "" && plan.stored.Form == jobspec.Held {
			plan.FailedTGAllocs = heldBack(plan.held.Spec, noAnswer, nodes)
		}
		return
	case unchanged:
		plan.warn("%s has ended, and would run again", id)
	case plan.stored == nil && plan.held.Spec.Options.NeverRerun:
		if past, err := c.progress(plan.held.Key, 0, briefPatience); err == nil && hasResult(past.State) {
			plan.warn(`an earlier %s has %s, and gang_rerun is "never", so this one runs only if it differs`, id, past.State)
		}
	}
	forecast, err := c.forecast(plan.held)
	if err != nil {
		forecast = report.Plan{Warnings: plan.held.Spec.Differences()}
	}
	plan.warnings = append(ownWarnings(forecast), plan.warnings...)
	switch {
	case !places && plan.running():
		if plan.stored.addedMembers() == 0 {
			plan.warn("no member of %s would be restarted", id)
		}
		plan.warnings = append(plan.warnings, inPlaceCaveats(plan.stored, plan.held, plan.progress)...)
	case places:
		if plan.running() && !plan.held.Spec.Options.Independent {
			plan.warn("all members of %s would be stopped first, and it would queue again", id)
		} else if plan.running() && !plan.held.Spec.Service() {
			plan.warn("%s would start anew, and its finished members would run again", id)
		}
		plan.warn("%s", verdictText(plan.held, forecast))
		if forecast.Verdict != "start" && forecast.Verdict != "preempt" && forecast.Verdict != "move" {
			plan.FailedTGAllocs = heldBack(plan.held.Spec, cannotStart, nodes)
		}
	}
}

func (p *jobPlan) warn(format string, args ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, args...))
}

func (p *jobPlan) ended() bool {
	return p.stored != nil && (p.stored.Stop || p.stored.Dead || p.progress.HasEnded())
}

func (p *jobPlan) staysEnded() bool {
	return p.held.Spec.Options.NeverRerun && hasResult(p.progress.State)
}

// running reports whether the stored job has members that a change could disturb.
func (p *jobPlan) running() bool {
	if p.stored == nil || p.ended() || p.held.Spec.Kind == jobspec.Launcher {
		return false
	}
	if p.progress.State == "" {
		return p.stored.Form != jobspec.Held
	}
	return p.progress.State != report.Queued
}

func verdictText(held *jobspec.Job, forecast report.Plan) string {
	subject := held.ID
	if held.Spec.Kind == jobspec.Launcher {
		subject = "a launch of " + subject
	}
	switch forecast.Verdict {
	case "start":
		if size := held.Spec.Size(); len(forecast.Members) < size {
			return fmt.Sprintf("%s would start now with %d of its %d members%s", subject, len(forecast.Members), size, onNodes(forecast.Members))
		}
		return subject + " would start now" + onNodes(forecast.Members)
	case "preempt", "move":
		return fmt.Sprintf("%s would %s, and then start", subject, forecast.MakesRoomBy())
	case "wait":
		text := subject + " would wait"
		if forecast.Position > 0 {
			text += fmt.Sprintf(" at position %d in line", forecast.Position)
		}
		if !forecast.ExpectedStart.IsZero() {
			text += ", until about " + forecast.ExpectedStart.UTC().Format(time.RFC3339)
		}
		return text + ": " + forecast.Reason
	case "invalid":
		return fmt.Sprintf("%s would never start: %s", subject, forecast.Reason)
	}
	return fmt.Sprintf("it is unknown whether %s would start, since %s", subject, noAnswer)
}

// onNodes names the first few nodes of some members. They have none for a caller who may not read nodes.
func onNodes(members []report.Member) string {
	const shown = 8
	var nodes []string
	for _, member := range members {
		if member.Node != "" && !slices.Contains(nodes, member.Node) {
			nodes = append(nodes, member.Node)
		}
	}
	switch {
	case len(nodes) == 0:
		return ""
	case len(nodes) > shown:
		return fmt.Sprintf(", on %s and %d more nodes", strings.Join(nodes[:shown], ", "), len(nodes)-shown)
	}
	return ", on " + strings.Join(nodes, ", ")
}
