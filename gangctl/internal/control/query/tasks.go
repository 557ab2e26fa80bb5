package query

import (
	"slices"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// ArrayTasks reports on every task of an array. It returns nil unless Nomad has a valid array with the key.
func ArrayTasks(s *state.State, key jobspec.Key) *report.ArrayTasks {
	j := asOfNow(s, key)
	if !j.HasSpec() || !j.Job.Spec.IsArray() || j.Job.Spec.Problem != nil {
		return nil
	}
	spec := j.Job.Spec
	// The record may have yet to follow a new job, or a changed jobspec.
	if j.Record != nil && (j.Record.CreateIndex != j.Job.CreateIndex || j.Record.Fingerprint != spec.Fingerprint) {
		j.Record = nil
	}
	j.Record = j.EditRecord()
	out := &report.ArrayTasks{Tasks: []report.ArrayTask{}, MaxParallel: j.MaxParallel()}
	listed, justSucceeded := map[int]bool{}, map[int]bool{}
	if j.Record.DerivedJobs != nil {
		justSucceeded = addDerivedTasks(s, j, out)
	}
	active := 0
	for _, task := range out.Tasks {
		listed[task.Rank] = true
		if !task.State.Ended() && !task.Paused {
			active++
		}
	}
	out.AtMaxParallel = out.MaxParallel > 0 && active >= out.MaxParallel

	var waiting, paused, succeeded, failed, cancelled []int
	r := j.Record
	for rank := range spec.Size() {
		switch index, ended := spec.ArrayIndex(rank), j.TaskEnded(rank); {
		case listed[rank]:
		case justSucceeded[rank], ended && r.DerivedJobs.Succeeded.Has(rank):
			succeeded = append(succeeded, index)
		case r.Tasks.Cancelled.Has(rank), !ended && (r.Phase == record.Done || j.Job.Stop):
			cancelled = append(cancelled, index)
		case ended:
			failed = append(failed, index)
			noteExitCode(out, index, r.DerivedJobs.ExitCodes.Of(rank))
		case r.IsPaused(), r.Tasks.Paused.Has(rank):
			paused = append(paused, index)
		default:
			waiting = append(waiting, index)
		}
	}
	out.Waiting, out.Paused = jobspec.FormatIndexes(waiting), jobspec.FormatIndexes(paused)
	out.Succeeded, out.Failed, out.Cancelled = jobspec.FormatIndexes(succeeded), jobspec.FormatIndexes(failed), jobspec.FormatIndexes(cancelled)
	return out
}

func noteExitCode(out *report.ArrayTasks, index, code int) {
	if code == 0 {
		return
	}
	if out.ExitCodes == nil {
		out.ExitCodes = map[int]int{}
	}
	out.ExitCodes[index] = code
}

// addDerivedTasks adds the tasks that derived jobs have. It returns the ranks that members have gone on from, which the
// array's own record may have yet to show.
func addDerivedTasks(s *state.State, j *state.Job, out *report.ArrayTasks) (succeeded map[int]bool) {
	groups, derived := j.DerivedGroups(), state.AsDerivedJobs(s.DerivedJobs(j.Key))
	superseded, succeeded := life.Superseded(groups, derived), map[int]bool{}
	for _, d := range derived {
		rank, current := d.TaskRank(groups)
		if current {
			for _, earlier := range d.EarlierSuccesses() {
				succeeded[earlier] = true
			}
		}
		if !current || d.Job == nil || superseded(d) {
			continue
		}
		job := Job(s, d.Key())
		// A registration that arrived late can have made a job for a task that had ended.
		if job == nil || j.TaskEnded(rank) && (!job.State.Ended() || j.Record.DerivedJobs.Succeeded.Has(rank) != (job.State == report.Succeeded)) {
			continue
		}
		task := report.ArrayTask{
			Index: j.Job.Spec.ArrayIndex(rank), Rank: rank, State: job.State, Paused: job.Paused, Stopping: job.Stopping, Reason: job.Reason, ExitCode: job.ExitCode,
			WaitCause: job.WaitCause, Signal: job.Signal, EndCause: job.EndCause,
			Attempt: job.Attempt, Restarts: job.Restarts, Position: job.Position, ExpectedStart: job.ExpectedStart,
			Submitted: j.Record.Submitted, Started: job.Started, Ended: job.Ended, Job: job.ID,
		}
		if len(job.Members) > 0 {
			task.Node, task.AllocID = job.Members[0].Node, job.Members[0].AllocID
		}
		if task.State == report.Queued && (j.Record.Tasks.Cancelled.Has(rank) || j.Record.Phase == record.Done) {
			task.State, task.Position, task.Stopping = report.Cancelled, 0, false
		}
		out.Tasks = append(out.Tasks, task)
	}
	slices.SortFunc(out.Tasks, func(a, b report.ArrayTask) int { return a.Rank - b.Rank })
	return succeeded
}
