package loop_test

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
)

// attemptsByRank returns a revision's attempts by their independentRank. Each rank is one piece of its work.
func (a *audit) attemptsByRank(j *job, revision int) map[string][]*attempt {
	byRank := map[string][]*attempt{}
	for _, att := range a.attemptsOf(j) {
		if att.revision == revision {
			byRank[att.independentRank] = append(byRank[att.independentRank], att)
		}
	}
	return byRank
}

// workDone reports whether all of a revision's work had been done by a time.
func (a *audit) workDone(j *job, revision int, at time.Time) bool {
	if j.hasTasks {
		return a.tasksSucceeded(j, j.indexes, at)
	}
	left := 1
	if j.independent {
		left = j.groups[0].count
	}
	for _, attempts := range a.attemptsByRank(j, revision) {
		if slices.ContainsFunc(attempts, func(att *attempt) bool { return happenedBy(att.workDoneAt(false), at) }) {
			left--
		}
	}
	return left == 0
}

// outOfTime reports whether an attempt may have used up a walltime that its job has had.
func (att *attempt) outOfTime(at time.Time) bool {
	begin := att.placedAt()
	if att.solo() {
		// The wait for a slow node doesn't count. A command starts some ticks after its task.
		const ticks = 3 * time.Second
		if start := earliest(att.startedAt(), begin.Add(startTimeout)).Add(-ticks); start.After(begin) {
			begin = start
		}
	}
	return slices.ContainsFunc(att.job.actions, func(action userAction) bool {
		walltime := cmp.Or(action.walltime, att.job.queueWalltime)
		return walltime > 0 && !at.Before(begin.Add(walltime-att.ranBeforeMoves))
	})
}

// failed reports whether an attempt may count against its job's restarts. A task that died with
// its node does if the node was back so soon that Nomad tried to start it again. So does a group that
// times out after those before it have run.
func (att *attempt) failed() bool {
	return att.anyMember(func(m nomadtest.Member) bool {
		stuck := att.job.inOrder && !att.startedAt().IsZero() && len(m.Commands) == 0 && m.Dismissed.Sub(m.Placed) >= startTimeout
		return stuck || crashed(m) || lastCommand(m).Ending == nomadtest.Died && m.Refused != "" || att.job.service && lastCommand(m).Ending == nomadtest.Saved
	})
}

// mayHaveFailed reports whether some piece of a revision's work used up its restarts or its
// walltime, or ended where no controller could see it.
func (a *audit) mayHaveFailed(j *job, revision int) bool {
	if a.mayHaveDoomedMembers(j) || j.independent && a.mayBeStoppedByReservation(j) {
		return true
	}
	for _, attempts := range a.attemptsByRank(j, revision) {
		failures := 0
		for _, att := range attempts {
			if att.failed() {
				failures++
			}
			late := att.anyMember(func(m nomadtest.Member) bool { return att.outOfTime(m.Released.Add(maxLag)) })
			if late || att.mayHaveEndedInPlaceOfRequeue() || a.mayHaveEndedAsIdle(att) || a.collectedUnseen(att) || failures > j.maxRestarts || j.plain && (att.failed() || att.anyMember(a.endIsUnknowable)) {
				return true
			}
		}
	}
	return false
}

func (j *job) anyRevision(condition func(revision int) bool) bool {
	return slices.ContainsFunc(j.actions, func(action userAction) bool { return condition(action.revision) })
}

// checkOutcome judges what is said of a job at the very end, when Nomad has collected it.
func (a *audit) checkOutcome(j *job) {
	job, now := a.finalReport(j), time.Now()
	// What is said may be of an earlier revision if the last was withdrawn, or came for a queue that was gone.
	passedOver := j.withdrawn() || j.queue == spareQueue && slices.ContainsFunc(a.queueRemovals, func(p *period) bool {
		// A changed jobspec is judged only once the last attempt has stopped.
		const longestStop = 30 * time.Second
		return j.revision > 0 && j.userDid(p.from.Add(-maxLag-longestStop), p.to, submitted)
	})
	holdsFor := func(condition func(revision int) bool) bool {
		return condition(j.revision) || passedOver && j.anyRevision(condition)
	}
	switch {
	case job == nil:
	case job.State == report.Succeeded && !holdsFor(func(r int) bool { return a.workDone(j, r, now) }):
		a.reportBrokenPromise(6, j, "succeeded, though its work wasn't done")
	case job.State == report.Failed && !holdsFor(func(r int) bool { return a.mayHaveFailed(j, r) }):
		a.reportBrokenPromise(6, j, "failed, though it had restarts and time left, or had finished: %s", job.Reason)
	case job.State == report.Cancelled && !j.withdrawn() && !a.mayBeCancelled(j):
		a.reportBrokenPromise(6, j, "was cancelled, though nobody stopped it: %s", job.Reason)
	case job.State == report.Failed && job.ExitCode != 0 && !a.anyMember(j, func(m nomadtest.Member) bool { return lastCommand(m).ExitCode == job.ExitCode }):
		a.reportBrokenPromise(6, j, "failed with the exit code %d, which none of its commands had", job.ExitCode)
	}
}

// mayBeCancelled reports whether a job's dependency may have ended the wrong way for it, or the job
// itself was collected unseen.
func (a *audit) mayBeCancelled(j *job) bool {
	// Nomad also collects a job whose members have all ended at the gate.
	atTheGate := func(m nomadtest.Member) bool {
		return len(m.Commands) == 0 && !m.Reported.IsZero() && !m.Deleted.IsZero() && slices.ContainsFunc(a.outages, func(outage period) bool {
			return outage.overlaps(m.Reported, m.Reported) && outage.overlaps(m.Deleted, m.Deleted)
		})
	}
	if slices.ContainsFunc(a.attemptsOf(j), a.collectedUnseen) || a.anyMember(j, atTheGate) || a.mayBeStoppedByReservation(j) {
		return true
	}
	if j.after == nil || j.afterKey == "gang_after_any" || j.afterKey == afterStartKey {
		return false
	}
	if j.after.userDid(time.Time{}, time.Now(), stopped, purged) || a.mayBeCancelled(j.after) {
		return true
	}
	if j.after.hasTasks {
		return a.dependencyOnTasksMayFail(j)
	}
	return j.after.anyRevision(func(r int) bool {
		if j.afterKey == "gang_after_failure" || j.afterKey == afterNoSuccessKey {
			return j.afterTask != "" || a.workDone(j.after, r, time.Now())
		}
		return a.mayHaveFailed(j.after, r)
	})
}

// checkReportsOverTime judges what was said of a job along the way. Once an outcome is final, it stays as it
// is, with its exit code and its reason, whatever Nomad collects.
func (a *audit) checkReportsOverTime(j *job) {
	var outcome *report.Job
	lastActionAt := j.actions[len(j.actions)-1].at
	for _, s := range a.samples {
		job := s.jobs[j.id]
		if job == nil {
			continue
		}
		if job.State == report.Succeeded && !j.anyRevision(func(r int) bool { return a.workDone(j, r, s.at) }) {
			a.reportBrokenPromise(6, j, "is said at %s to have succeeded, though its work wasn't done", s.at)
			return
		}
		for _, shown := range job.Members {
			if shown.Status == "complete" && a.anyMember(j, func(m nomadtest.Member) bool {
				return m.Alloc == shown.AllocID && lastCommand(m).Ending == nomadtest.Stopped
			}) {
				a.reportBrokenPromise(6, j, "shows the member %.8s as complete at %s, which was stopped", shown.AllocID, s.at)
				return
			}
		}
		if outcome != nil && s.caughtUp && (job.State != outcome.State || job.ExitCode != outcome.ExitCode ||
			!strings.Contains(job.Reason, outcome.Reason[:min(len(outcome.Reason), 40)])) {
			a.reportBrokenPromise(6, j, "had ended as %s (%d: %s), and at %s is %s (%d: %s)",
				outcome.State, outcome.ExitCode, outcome.Reason, s.at, job.State, job.ExitCode, job.Reason)
			return
		}
		if outcome == nil && (job.State == report.Succeeded || job.State == report.Failed) && s.at.After(lastActionAt.Add(2*maxLag)) {
			outcome = job
		}
	}
}

// checkDependency: a job starts only after the one that it depends on has really ended as it asks.
func (a *audit) checkDependency(j *job) {
	attempts := a.attemptsOf(j)
	if j.after == nil || j.afterKey == afterMemberKey || len(attempts) == 0 {
		return
	}
	at := attempts[0].placedAt()
	succeeded := j.after.anyRevision(func(r int) bool { return a.workDone(j.after, r, at) })
	failed := j.after.anyRevision(func(r int) bool { return a.mayHaveFailed(j.after, r) })
	cancelled := j.after.userDid(time.Time{}, at, stopped, purged) || a.mayBeCancelled(j.after)
	met := map[string]bool{"gang_after_success": succeeded, "gang_after_failure": failed, "gang_after_any": succeeded || failed || cancelled}
	if (j.after.hasTasks || !met[j.afterKey]) && !a.slurmDependencyIsMet(j, at, failed, cancelled) {
		a.reportBrokenPromise(6, j, "was placed at %s, before its dependency was met:\n%s", at, a.timeline(j.after))
	}
}
