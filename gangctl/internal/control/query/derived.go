package query

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// reportDerived completes the report on a job that runs, or ran, as derived jobs.
func reportDerived(s *state.State, j *state.Job, out *report.Job) {
	outcomes, spec := j.Record.DerivedJobs, j.Job.Spec
	if out.Started = j.FirstStart(state.AsDerivedJobs(s.DerivedJobs(j.Key))); !out.Started.IsZero() {
		out.RunSeconds = max(0, cmp.Or(j.Record.Ended, j.Now).Sub(out.Started).Seconds())
	}
	if problem := j.Problem(); problem != nil {
		out.State = cmp.Or(out.State, report.Running)
		out.Warnings = append(out.Warnings, "the jobspec submitted last is invalid, so no more members are started: "+problem.Error())
		return
	}
	for _, failed := range j.FailedMembers() {
		out.FailedMembers = append(out.FailedMembers, report.FailedMember(failed))
	}
	groups := j.DerivedGroups()
	counts := &report.Parts{Succeeded: outcomes.Succeeded.Count(), Failed: j.Record.CountFailedTasks()}
	counts.Cancelled = outcomes.Failed.Count() - counts.Failed
	for _, group := range groups {
		counts.Total += group.Count
	}
	var waiting *report.Job
	outdated, justSucceeded := 0, map[int]bool{}
	for _, child := range s.DerivedJobs(j.Key) {
		asDerived := child.AsDerived()
		rank, current := asDerived.TaskRank(groups)
		if current {
			// The parent's record copies these a moment later, and no more once it has ended.
			for _, earlier := range asDerived.EarlierSuccesses() {
				if !outcomes.Ended(earlier) {
					justSucceeded[earlier] = true
				}
			}
		}
		derived := Job(s, child.Key)
		if derived == nil || child.Job == nil || rank < 0 || !current && (derived.State != report.Running || !spec.Service()) {
			continue
		}
		if spec.Kind == jobspec.Launch {
			showLaunchAsDerivedJob(out, derived)
			continue
		}
		out.Attempt, out.Restarts = max(out.Attempt, derived.Attempt), out.Restarts+derived.Restarts
		out.IdleGPUMilli += derived.IdleGPUMilli
		if since := derived.IdleSince; !since.IsZero() && (out.IdleSince.IsZero() || since.Before(out.IdleSince)) {
			out.IdleSince = since
		}
		out.Moves, out.MovingTo = out.Moves+derived.Moves, append(out.MovingTo, derived.MovingTo...)
		for _, m := range derived.Members {
			m.Rank = spec.ArrayIndex(rank)
			out.Members = append(out.Members, m)
		}
		switch {
		case !current && j.IsBesideCurrent(*child.DerivedID):
		case !current:
			outdated++
		case derived.State == report.Running:
			counts.Running++
		case derived.State == report.Failed && spec.Service():
			counts.Failed++
		}
		// The parent shows the reason of the first derived job that is in line, or else waits, unless a later one is invalid.
		first := !derived.State.Ended() && derived.Reason != "" && (waiting == nil || waiting.Position == 0 && waiting.State != report.Invalid && derived.Position > 0)
		if first || derived.State == report.Invalid && (waiting == nil || waiting.State != report.Invalid) {
			waiting = derived
		}
		out.Warnings = appendNewWarnings(out.Warnings, derived.Warnings)
	}
	if spec.Kind == jobspec.Launch {
		if out.State == "" && j.Paused() {
			out.State, out.Reason = report.Queued, pausedReason(j, out.Size)
		} else if out.State == "" {
			out.State, out.Reason = report.Starting, fmt.Sprintf("0 of %d members are placed, and the job that runs them is being registered", out.Size)
		}
		return
	}
	slices.SortStableFunc(out.Members, func(a, b report.Member) int { return a.Rank - b.Rank })
	counts.Succeeded += len(justSucceeded)
	out.Parts, out.FormerReplicas = counts, formerReplicas(s, j, groups)
	if j.Phase() == record.Done {
		// Members that still exit have no chance to succeed.
		counts.Running, counts.Cancelled = 0, max(0, counts.Total-counts.Succeeded-counts.Failed)
	}
	if j.Phase() == record.Split {
		counts.Queued = max(0, counts.Total-counts.Running-counts.Succeeded-counts.Failed-counts.Cancelled)
		summariseDerived(out, waiting, outdated)
		if counts.Cancelled > 0 {
			out.Reason += fmt.Sprintf("; %d were cancelled", counts.Cancelled)
		}
		if paused := j.Record.Tasks.Paused.Count(); paused > 0 {
			out.Reason += fmt.Sprintf("; %d are paused until they are resumed", paused)
		}
		if count, reason := j.MembersAwaitingArrays(); count > 0 {
			out.Reason += "; " + reason
			if out.State == report.Queued {
				out.WaitCause = cmp.Or(out.WaitCause, report.WaitsForDependency)
			}
			// There may be no derived job to say so.
			if problem := j.Description.Problem; problem != nil {
				out.Warnings = appendNewWarnings(out.Warnings, []string{"no further member can start: " + problem.Error()})
			}
		}
		if j.Paused() {
			out.State, out.WaitCause = report.Queued, report.WaitsForResume
			out.Reason = fmt.Sprintf("%s; %d have succeeded and %d have failed", pausedReason(j, counts.Queued+counts.Running), counts.Succeeded, counts.Failed)
			if waiting != nil && waiting.State == report.Invalid {
				out.Reason += "; of the next, " + waiting.Reason
			}
		}
	}
}

// appendNewWarnings adds a derived job's warnings to its parent's, up to a number that can still be read.
func appendNewWarnings(warnings, more []string) []string {
	const mostWarnings = 20
	for _, warning := range more {
		if len(warnings) < mostWarnings && !slices.Contains(warnings, warning) {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// showLaunchAsDerivedJob replaces the report on a launch with that on its derived job. The launch keeps its
// identity, and its outcome if it has one.
func showLaunchAsDerivedJob(out, derived *report.Job) {
	launch := *out
	*out = *derived
	out.ID, out.Name, out.Submitted, out.Parent = launch.ID, launch.Name, launch.Submitted, ""
	out.Run, out.User, out.UserUnverified, out.Changes = launch.Run, launch.User, launch.UserUnverified, launch.Changes
	out.Warnings = appendNewWarnings(launch.Warnings, derived.Warnings)
	switch {
	case launch.State != "":
		out.State, out.Reason, out.Ended, out.Stopping = launch.State, launch.Reason, launch.Ended, false
	case derived.State.Ended() && derived.State != report.Invalid:
		// The launch itself is about to end.
		out.State = report.Running
	}
}

// summariseDerived sets a parent's state and reason from its counts. waiting may be nil, and outdated counts
// the derived jobs of an earlier version that still run.
func summariseDerived(out, waiting *report.Job, outdated int) {
	counts := out.Parts
	out.State = report.Running
	if counts.Queued+counts.Cancelled == counts.Total && outdated == 0 {
		out.State = report.Queued
	}
	out.Reason = fmt.Sprintf("%d of %d members run, %d wait, %d have succeeded and %d have failed",
		counts.Running, counts.Total, counts.Queued, counts.Succeeded, counts.Failed)
	if outdated > 0 {
		out.Reason += fmt.Sprintf("; %d of an earlier version still run", outdated)
	}
	if waiting != nil {
		out.Position, out.ExpectedStart, out.Lacks = waiting.Position, waiting.ExpectedStart, waiting.Lacks
		out.Reason += "; of the next, " + waiting.Reason
		if out.State == report.Queued {
			out.WaitCause = waiting.WaitCause
		}
	}
}
