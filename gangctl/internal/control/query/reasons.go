package query

import (
	"fmt"
	"math"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// shrinkReason says why a gang has fewer members than it asks for, if it was shrunk.
func shrinkReason(j *state.Job) string {
	current, members := &j.Record.Current, len(j.Members())
	if current.ShrinkReason == "" || members == j.Spec().Size() {
		return ""
	}
	text := fmt.Sprintf("%d of %d members run; %s", members, j.Spec().Size(), current.ShrinkReason)
	if leaving := len(j.SurplusAllocs()); leaving > 0 {
		text += fmt.Sprintf("; it waits for %d more to exit", leaving)
	}
	return text
}

// stoppingReason says what a stopping attempt still waits for.
func stoppingReason(j *state.Job) string {
	current := &j.Record.Current
	live := slices.DeleteFunc(slices.Clone(j.Allocs), func(a *nomad.Alloc) bool { return !a.Live() })
	text := fmt.Sprintf("it waits for %d of its members to exit", len(live))
	switch {
	case len(live) == 0 && j.AwaitsGPUFault():
		return fmt.Sprintf("a faulty GPU could be reported for another %.0f s", time.Until(current.GPUFaultDeadline).Seconds())
	case j.DisconnectionStatus() != "":
		return j.DisconnectionStatus()
	case len(live) == 0:
		return fmt.Sprintf("the members of attempt %d have exited, and its end is being recorded", j.Record.Attempt)
	case slices.ContainsFunc(live, j.StuckInDownload):
		return text + ", and Nomad can't interrupt a download"
	case time.Now().Before(current.StopAt):
		return fmt.Sprintf("%s, which have another %.0f s to save after %s", text, time.Until(current.StopAt).Seconds(), current.GraceSignal)
	}
	return text
}

func pausedReason(j *state.Job, waiting int) string {
	return fmt.Sprintf("%s, and 0 of %d members start until it is resumed", j.PauseReason(), waiting)
}

func beginReason(spec *jobspec.Spec, begin, now time.Time) string {
	left := (begin.Sub(now) + time.Second - 1).Truncate(time.Second)
	return fmt.Sprintf("0 of %d members start before its begin time, %s, which is in %s", spec.Size(), begin.Format(time.RFC3339), left)
}

// reportQueued gives a job in the phase Queued its state, its place in line and the reason why it waits.
func reportQueued(s *state.State, j *state.Job, r *record.Record, out *report.Job) {
	d := j.Description
	wait, waiting := s.Decision.Waits()[d.Gang.ID]
	out.State, out.Position, out.ExpectedStart, out.Lacks = report.Queued, wait.Position, snapshot.Time(wait.ExpectedStart), wait.Lacks
	switch {
	case j.Job.Stop:
		out.State, out.Reason = report.Cancelled, j.CancelReason()
		return
	case d.Problem != nil:
		out.State, out.Reason = report.Invalid, d.Problem.Error()
		return
	case d.Spec.Kind == jobspec.Launcher:
		out.State, out.Reason = report.Running, "each of its launches is queued as a job of its own"
	case j.Paused():
		out.Reason = pausedReason(j, out.Size)
		return
	case j.AwaitsBegin() && !waiting:
		out.Reason, out.ExpectedStart, out.WaitCause = beginReason(d.Spec, j.Begin(), j.Now), j.Begin(), report.WaitsForBegin
	case s.Offline:
		out.Reason = fmt.Sprintf("no controller answered, so none of its %d members is being placed", out.Size)
	case j.Failure != nil:
		out.Reason = fmt.Sprintf("0 of %d members are placed, and the controller is retrying: %v", out.Size, j.Failure.Err)
	case j.PastMaxWaiting:
		out.WaitCause = report.WaitsForLimit
		out.Reason = fmt.Sprintf("%d jobs wait, and max_waiting lets %d into the line: this one enters when others of its namespace have left",
			s.NewlyWaiting, s.Config.MaxWaiting)
	case j.Vetting.Suspension() != "":
		out.Reason, out.WaitCause = j.Vetting.Suspension(), report.WaitsForDelay
	case j.Withheld != "":
		out.Reason, out.WaitCause = j.Withheld, report.WaitsForSiblings
	case j.AwaitsPredecessorExit:
		out.Reason = "0 of 1 members can start until the one that it replaces has exited"
		out.WaitCause = report.WaitsForExit
	case waiting && time.Now().Before(j.NotBefore()) && wait.Position == 0:
		out.Reason = fmt.Sprintf("%s, for another %.0f s", wait.Reason, math.Ceil(time.Until(j.NotBefore()).Seconds()))
		out.WaitCause = report.WaitCause(wait.Kind)
	case waiting:
		out.Reason, out.WaitCause = wait.Reason, report.WaitCause(wait.Kind)
	case j.DisconnectionStatus() != "":
		out.Reason, out.WaitCause = j.DisconnectionStatus(), report.WaitsForExit
	case out.Size == 0:
		out.Reason, out.WaitCause = "every group has a count of 0", report.WaitsForEver
	case j.HoldsResources() && !j.Admitting():
		out.Reason = fmt.Sprintf("0 of %d members can start until those of an earlier version have exited", out.Size)
		out.WaitCause = report.WaitsForExit
	default:
		out.Reason = fmt.Sprintf("%d of %d members fit, and are next to be admitted", out.Size, out.Size)
	}
	if r.Reason != "" {
		out.Reason += "; last time, " + r.Reason
	}
}
