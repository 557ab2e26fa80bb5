package journal

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// This file makes the entries about runs and attempts. Its functions are pure.

const (
	stateRunning = "running"
	// causeUnknown is that of an attempt whose end no controller has entered.
	causeUnknown = "unknown"
)

// revisionAt is the revision of an entry that is made from a record or an allocation at a Raft index. So the
// entries of all leaders are in one order, whatever their clocks say.
func revisionAt(index uint64) uint64 { return 2 * index }

// revisionAfter is that of an entry about what follows: a record that is about to be saved, or an allocation that is gone.
func revisionAfter(index uint64) uint64 { return 2*index + 1 }

// specOf returns the jobspec that a record's run has now, or nil if Nomad has another one or none.
func specOf(j *state.Job, r *record.Record) *jobspec.Spec {
	if j.Description == nil {
		return nil
	}
	spec := j.Description.Spec
	// A service with independent members takes each valid jobspec up at once.
	if spec.Fingerprint == r.Fingerprint || r.Phase == record.Split && spec.Service() && spec.Problem == nil {
		return spec
	}
	return nil
}

// runOf returns the entry of a record's run, without its jobspec. parent may be nil. What isn't known any more
// is taken from the last entry about the run, which may be empty.
func runOf(j, parent *state.Job, r *record.Record, last history.Run) history.Run {
	run := last
	run.ID, run.Namespace, run.Job = r.RunID(), r.Namespace, r.ID
	run.State, run.Reason, run.Restarts, run.ExitCode, run.Ended = stateRunning, r.Reason, r.Restarts, 0, time.Time{}
	run.Signal, run.EndCause = 0, ""
	if r.Phase == record.Done {
		run.State, run.ExitCode, run.Ended = string(r.Outcome), r.Current.ExitCode, r.WorkEnded().UTC()
		run.Signal, run.EndCause = r.Current.Signal, string(r.Current.EndCause)
	}
	if run.Submitted.IsZero() || r.Submitted.Before(run.Submitted) {
		run.Submitted = r.Submitted.UTC()
	}
	if len(r.PastAttempts) > 0 {
		run.Started = cmp.Or(run.Started, r.PastAttempts[0].Started.UTC())
	}
	if r.DerivedJobs == nil {
		run.Started = cmp.Or(run.Started, r.Current.Started.UTC())
	} else {
		run.Started = cmp.Or(run.Started, r.DerivedJobs.FirstStart.UTC())
	}
	if owner := ownerOf(j, r); owner.User != "" {
		run.User, run.Unverified = owner.User, owner.Unverified
	}
	run.Changes = nil
	for _, change := range r.Changes {
		run.Changes = append(run.Changes, history.Change{Time: change.Time.UTC(), User: change.User, Action: change.Action, Detail: change.Detail})
	}
	run.Queue = cmp.Or(run.Queue, r.Current.Queue)
	if spec := specOf(j, r); spec != nil {
		describeRun(&run, j.Description)
		run.FailedIndexes, run.CancelledIndexes = failedIndexes(spec, r), formatRanks(spec, r.Tasks.Cancelled.All())
	}
	if r.Later != nil {
		run.ArrayIndex = &r.Later.Index
	}
	if r.Derived && j.DerivedID != nil {
		run.ParentJob = j.DerivedID.Parent.ID
		relateToParent(&run, *j.DerivedID, parent, r)
	}
	return run
}

// ownerOf returns the owner of a record's run. The record may be one that is about to be saved.
func ownerOf(j *state.Job, r *record.Record) record.Owner {
	g := j.Gang
	g.Record = r
	return g.Owner()
}

// failedIndexes returns "" for all but an array that has ended. Until then the runs of its members tell.
func failedIndexes(spec *jobspec.Spec, r *record.Record) string {
	if r.Phase != record.Done || r.DerivedJobs == nil || !spec.IsArray() {
		return ""
	}
	return formatRanks(spec, r.FailedTasks())
}

// formatRanks lists the indexes of an array's members with some ranks.
func formatRanks(spec *jobspec.Spec, ranks iter.Seq[int]) string {
	var indexes []int
	for rank := range ranks {
		indexes = append(indexes, spec.ArrayIndex(rank))
	}
	return jobspec.FormatIndexes(indexes)
}

func describeRun(run *history.Run, d *state.Description) {
	spec := d.Spec
	run.Name, run.Type = *cmp.Or(spec.Source.Name, new("")), *cmp.Or(spec.Source.Type, new(""))
	run.Queue, run.Priority, run.WalltimeSeconds = cmp.Or(d.Gang.Queue, run.Queue), d.Gang.Priority, d.Gang.Walltime
	run.Size, run.GPUMilli, run.Command = spec.Size(), d.Gang.GPUMilli(), commandOf(spec)
	if spec.Slurm != nil && !spec.Derived() {
		run.Slurm, run.Name = d.Overrides.Slurm.Apply(spec.Slurm, run.Name)
		run.Throttle = *cmp.Or(d.Overrides.MaxParallel, &spec.Options.MaxParallel)
	}
	run.NotifyUser, run.NotifyOn = spec.Options.NotifyUser, spec.Options.NotifyOn
}

func relateToParent(run *history.Run, id jobspec.DerivedID, parent *state.Job, r *record.Record) {
	run.ParentRun = cmp.Or(run.ParentRun, r.ParentRun)
	// A derived job of an earlier run, or of an earlier jobspec, may still be stopping.
	if parent == nil || r.Submitted.Before(parent.Record.Submitted) {
		return
	}
	run.ParentRun = cmp.Or(run.ParentRun, parent.Record.RunID())
	if run.ArrayIndex != nil || run.ParentRun != parent.Record.RunID() || !parent.HasSpec() || !parent.Job.Spec.IsArray() || parent.Job.Spec.Problem != nil {
		return
	}
	if rank, current := life.RankOf(parent.DerivedGroups(), id); current {
		run.ArrayIndex = new(parent.Job.Spec.ArrayIndex(rank))
	}
}

// hasBegun reports whether a run belongs in the history yet. One that has only waited doesn't. One whose start
// was rolled back has a reason. A parent begins with the first of its derived jobs, which its record doesn't tell at once.
func hasBegun(r *record.Record) bool {
	if r.Phase == record.Split {
		return false
	}
	return r.Attempt > 0 || r.Reason != "" || r.Phase != record.Queued && r.Phase != record.Starting
}

// endedWithoutRecord returns the record that a run would have had, which ends by losing its record.
func endedWithoutRecord(r *record.Record, now time.Time) *record.Record {
	ended := r.Clone()
	ended.Phase, ended.Outcome, ended.Ended = record.Done, record.Cancelled, now
	if r.Current.Cause == record.Resubmitted {
		ended.Outcome = record.Failed
	} else {
		ended.Reason, ended.Current.ExitCode = "the job was replaced or removed", 0
		ended.Current.Signal, ended.Current.EndCause = 0, ""
	}
	return ended
}

// attemptID returns "" unless the record is about an attempt that has yet to be concluded, or has ended with the run.
func attemptID(r *record.Record) string {
	if r.Current.HeldIndex == 0 || r.Current.Admitted.IsZero() {
		return ""
	}
	return strconv.FormatUint(r.Current.HeldIndex, 10)
}

// attemptOf returns the entry of a record's attempt, without its members and its end.
func attemptOf(run history.Run, r *record.Record) history.Attempt {
	attempt := history.Attempt{
		Run: run.ID, ID: attemptID(r), Namespace: run.Namespace, Job: run.Job, ParentJob: run.ParentJob, User: run.User,
		Queue: cmp.Or(r.Current.Queue, run.Queue), Started: cmp.Or(r.Current.Started, r.Current.Admitted).UTC(),
	}
	if len(r.Current.Groups) > 0 {
		attempt.Number = r.Attempt
	}
	return attempt
}

// concluded returns an attempt with the cause of its end. after is the record that follows the attempt's last, before.
func concluded(attempt history.Attempt, before, after *record.Record) history.Attempt {
	attempt.Cause, attempt.Reason = string(cmp.Or(after.Current.Cause, before.Current.Cause, causeUnknown)), cmp.Or(after.Reason, before.Reason)
	switch {
	case after.Phase != record.Done:
		if after.Attempt < attempt.Number {
			attempt.Number = 0
		}
	case after.Outcome == record.Succeeded:
		attempt.Cause, attempt.Reason = string(record.Succeeded), ""
	case after.Outcome == record.Failed && after.Current.Cause != record.Idle && !after.Current.EndCause.IsInterruption():
		attempt.Cause = string(record.MemberFailed)
	// A cancel overtakes a move. Not so for a derived job: its parent's stop is how the move of a replica ends.
	case after.Current.Cause == "", after.Current.Cause.IsMove() && !after.Derived:
		attempt.Cause = string(record.Cancelled)
	}
	return attempt
}

// isPreparing reports whether a gang's commands may begin without a change to its record.
func isPreparing(r *record.Record) bool {
	return r.Phase != record.Done && slices.ContainsFunc(r.Current.Groups, func(g record.Group) bool { return g.Stage == record.Preparing })
}
