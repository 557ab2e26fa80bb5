package life

import (
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// nextForBatch records the outcomes of a batch job's derived jobs, registers the next ones, and ends the
// parent after the last.
func (g *Gang) nextForBatch(groups []jobspec.DerivedGroup, derived []DerivedJob) (_ *Action, orders Orders, wake time.Time) {
	var succeeded []jobspec.Key
	r, recorded, exists := g.EditRecord(), false, takenTasks(groups, derived)
	superseded, wentOn := Superseded(groups, derived), recordEarlierTasks(r, groups, derived)
	for _, d := range derived {
		rank, current := d.TaskRank(groups)
		// A job that has lost its task leaves no trace. It must stay until a stored record has taken that.
		if lost := superseded(d) || current && r.DerivedJobs.Ended(rank) && g.Job.Spec.Options.ReuseMembers; lost && d.Job != nil && d.neverRan() {
			if r.DerivedJobs.Ended(rank) || hasLaterTask(derived, rank) {
				orders.Purge = append(orders.Purge, d.Key())
			}
			continue
		}
		if superseded(d) && !g.TaskEnded(rank) {
			continue
		}
		if !current || r.DerivedJobs.Ended(rank) && d.Active() {
			orders.Stop = append(orders.Stop, activeKeys([]DerivedJob{d})...)
			continue
		}
		exists[rank] = true
		switch {
		case d.Outcome() != "" && !r.DerivedJobs.Ended(rank):
			g.recordOutcome(r, rank, d)
			recorded = true
		case d.Outcome() == record.Succeeded && d.Job != nil:
			succeeded = append(succeeded, d.Key())
		case r.Tasks.Cancelled.Has(rank) && d.Active() && !d.mayBeGoingOn(g):
			orders.Stop = append(orders.Stop, d.Key())
		}
	}
	inDoubt := g.tasksInDoubt(derived)
	if !inDoubt {
		recorded = endCancelledTasks(r, exists) || recorded
		recorded = g.failDoomedMembers(r, exists) || recorded
	}
	last := groups[len(groups)-1]
	if total := last.FirstRank + last.Count; total > 0 && r.DerivedJobs.Succeeded.Count()+r.DerivedJobs.Failed.Count() == total {
		return g.endParent(r, total, derived), orders, wake
	}
	if recorded {
		return &Action{Save: r}, orders, wake
	}
	orders.Purge = append(orders.Purge, succeeded[:max(0, len(succeeded)-maxKeptSucceeded)]...)
	if !inDoubt {
		orders.Start, wake = g.nextStarts(groups, derived, exists)
	}
	if !wentOn {
		return nil, orders, wake
	}
	// Busy members have news in every cycle. Many successes share one save, and the starts don't wait for a pause in them.
	const betweenCopies = 250 * time.Millisecond
	if copied := r.DerivedJobs.SuccessesCopied; !g.Now.Before(copied) && g.Now.Before(copied.Add(betweenCopies)) {
		again := alarm{now: g.Now, first: wake}
		again.at(copied.Add(betweenCopies))
		return nil, orders, again.first
	}
	r.DerivedJobs.SuccessesCopied = g.Now
	return &Action{Save: r}, orders, wake
}

// neverRan reports whether a derived job is in line, and has never been admitted.
func (d DerivedJob) neverRan() bool {
	return d.Record == nil || d.Record.Phase == record.Queued && d.Record.Attempt == 0
}

func hasLaterTask(derived []DerivedJob, rank int) bool {
	return slices.ContainsFunc(derived, func(d DerivedJob) bool { return d.laterTask() != nil && d.laterTask().Rank == rank })
}

// mayBeGoingOn reports whether a derived job's member may be on to another task than its record shows.
func (d DerivedJob) mayBeGoingOn(parent *Gang) bool {
	return d.Taking != d.laterTask() && d.Taking != nil || parent.tasksInDoubt([]DerivedJob{d})
}

// recordEarlierTasks notes in the parent's record the tasks that members have gone on from, and reports whether any is new.
func recordEarlierTasks(r *record.Record, groups []jobspec.DerivedGroup, derived []DerivedJob) (changed bool) {
	for _, d := range derived {
		if _, current := RankOf(groups, d.DerivedID); !current || d.laterTask() == nil {
			continue
		}
		for _, rank := range d.laterTask().Succeeded {
			if !r.DerivedJobs.Ended(rank) {
				recordSuccess(r, rank)
				changed = true
			}
		}
	}
	return changed
}

func recordSuccess(r *record.Record, rank int) {
	r.DerivedJobs.Succeeded.Add(rank)
	r.Tasks.Cancelled.Remove(rank)
	r.Tasks.Paused.Remove(rank)
}

// isNext reports whether a task that no derived job has may start. earlier has the unsettledArrays.
func (g *Gang) isNext(rank int, earlier []EarlierArray) bool {
	return !g.TaskEnded(rank) && !g.Record.Tasks.Paused.Has(rank) && !g.Record.Tasks.Cancelled.Has(rank) && g.awaitedArray(earlier, rank) == nil
}

// nextStarts returns the derived jobs to register. exists has the ranks that derived jobs have already.
func (g *Gang) nextStarts(groups []jobspec.DerivedGroup, derived []DerivedJob, exists map[int]bool) (starts []DerivedStart, wake time.Time) {
	budget, earlier := g.startBudget(derived), g.unsettledArrays()
	again := alarm{now: g.Now}
	for _, group := range groups {
		most := len(starts) + g.furtherMembers(group, derived, &again)
		for id := group.DerivedID; id.Number < group.Count && len(starts) < most; id.Number++ {
			rank := group.FirstRank + id.Number
			if exists[rank] || !g.isNext(rank, earlier) {
				continue
			}
			if !budget.take(group.Group) {
				break
			}
			starts = append(starts, DerivedStart{DerivedID: id, Rank: rank})
		}
	}
	return starts, again.first
}

// recordOutcome notes in the parent's record how a derived job has ended, and why the first one failed.
func (g *Gang) recordOutcome(r *record.Record, rank int, d DerivedJob) {
	if d.Outcome() == record.Succeeded {
		recordSuccess(r, rank)
		return
	}
	r.Tasks.Paused.Remove(rank)
	if d.Outcome() == record.Cancelled && r.Tasks.Cancelled.Has(rank) {
		r.DerivedJobs.Failed.Add(rank)
		return
	}
	r.Tasks.Cancelled.Remove(rank)
	if r.CountFailedTasks() == 0 {
		r.Reason, r.Current.ExitCode = d.Record.Reason, d.Record.Current.ExitCode
		if g.Job.Spec.Kind == jobspec.Independent {
			r.Reason = fmt.Sprintf("rank %d (%s)", g.Job.Spec.ArrayIndex(rank), r.Reason)
		}
	}
	r.DerivedJobs.Failed.Add(rank)
	r.DerivedJobs.ExitCodes.Add(rank, d.Record.Current.ExitCode, r.ExitCodesSize(g.Job.Spec.Size()))
}

// endParent ends the run of a parent, all of whose derived jobs have ended.
func (g *Gang) endParent(r *record.Record, total int, derived []DerivedJob) *Action {
	ended := *g
	ended.Record = r
	failed, cancelled := r.CountFailedTasks(), r.Tasks.Cancelled.Count()
	switch {
	case failed == 0 && cancelled > 0:
		return ended.End(record.Cancelled, cancelledTasksReason(cancelled, total))
	case failed == 0:
		return ended.End(record.Succeeded, "")
	case g.Job.Spec.Kind == jobspec.Launch && len(derived) == 1:
		return ended.End(derived[0].Outcome(), r.Reason)
	}
	return ended.End(record.Failed, fmt.Sprintf("%d of %d members failed; the first was %s", failed, total, r.Reason))
}

// FailedMember is a member of an array that has failed. ExitCode is 0 if it has none, or if that isn't known.
type FailedMember struct{ Index, ExitCode int }

// FailedMembers returns those of an array, in the order of their indexes. It returns nil for any other job, and
// once Nomad no longer has the jobspec that ran.
func (g *Gang) FailedMembers() []FailedMember {
	r := g.Record
	if r == nil || r.DerivedJobs == nil || g.Job == nil || g.Job.Spec == nil || !g.Job.Spec.IsArray() || g.Job.Spec.Fingerprint != r.Fingerprint {
		return nil
	}
	var failed []FailedMember
	for rank := range r.FailedTasks() {
		failed = append(failed, FailedMember{Index: g.Job.Spec.ArrayIndex(rank), ExitCode: r.DerivedJobs.ExitCodes.Of(rank)})
	}
	return failed
}
