package loop_test

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
)

// This file checks query.Progress, which decides when and how "nomad job run" and "nomad job stop" exit.

// beginsRun reports whether a request asks for a new run of a revision whose run has ended.
func (a *audit) beginsRun(j *job, r *request) bool {
	if r.kind != askedToRunAgain && r.kind != changedInPlace && (r.kind != resubmitted || !j.service) {
		return false
	}
	// Without tokens, the same jobspec can't be told from the held form that a controller is registering to stop the gang.
	if r.kind == askedToRunAgain && r.looksLikeHold && !r.afterEnd && !a.features[owners] {
		return false
	}
	// A gang has also ended once Nomad knows that it has done its work, whether a controller does or not.
	attempts := slices.DeleteFunc(a.attemptsOf(j), func(att *attempt) bool { return att.revision != r.revision || att.placedAt().After(r.at) })
	if r.afterEnd || j.independent || len(attempts) == 0 {
		return r.afterEnd
	}
	last := attempts[len(attempts)-1]
	return !last.workDoneAt(true).IsZero() && !last.anyMember(func(m nomadtest.Member) bool { return !happenedBy(m.Reported, r.at) || a.endIsUnknowable(m) })
}

// onlyRunOf returns a copy of the audit in which a job has only the attempts of the run that a request has begun or joined.
func (a *audit) onlyRunOf(j *job, r *request) *audit {
	var began time.Time
	for _, earlier := range j.requests[:slices.Index(j.requests, r)+1] {
		if earlier.revision == r.revision && a.beginsRun(j, earlier) {
			began = earlier.at
		}
	}
	run := *a
	run.attempts = slices.DeleteFunc(slices.Clone(a.attempts), func(att *attempt) bool {
		return att.job == j && (att.revision != r.revision || att.placedAt().Before(began))
	})
	return &run
}

// checkAnswers: a request is said to have started only once commands of its own run have, and its outcome is never
// that of an earlier run.
func (a *audit) checkAnswers(j *job) {
	for _, r := range j.requests {
		a.mutex.Lock()
		run := a.onlyRunOf(j, r)
		answers := slices.Clone(r.answers)
		a.mutex.Unlock()
		for _, said := range answers {
			// A controller that sees the same jobspec only once it is stopped again takes that for a stop of the last run.
			unnoticed := r.kind == askedToRunAgain && j.userDid(r.at, said.at, stopped) &&
				(j.userDid(r.at, r.at.Add(maxLag), stopped) || a.outageWithin(r.at, said.at))
			switch {
			case unnoticed:
				continue
			case said.Started && !run.hasStarted(j, r, said):
				a.reportBrokenPromise(6, j, "was %s at %s, and is said at %s to have started (%s), though that run hadn't", r.kind, r.at, said.at, said.State)
			case !said.Started && !run.mayHaveEnded(j, r, said):
				a.reportBrokenPromise(6, j, "was %s at %s, and is said at %s to be %s, though that run wasn't: %s", r.kind, r.at, said.at, said.State, said.Reason)
			default:
				continue
			}
			return
		}
	}
}

// hasStarted reports whether enough commands had started by the time of an answer: those of a whole gang, or any
// once it has ended, of one member of an array, or of every replica, for long enough to be healthy.
func (a *audit) hasStarted(j *job, r *request, said answer) bool {
	startedBy := func(at time.Time) func(nomadtest.Member) bool {
		// The driver takes a moment to run a command that is cleared, and Nomad shows no sign of that.
		return func(m nomadtest.Member) bool {
			return happenedBy(m.Cleared, at) || len(m.Commands) > 0 && happenedBy(m.Commands[0].Started, at)
		}
	}
	switch {
	case j.independent && j.service:
		return a.eachReplica(j, r, startedBy(said.at.Add(-minHealthyTime)))
	case j.independent, said.State.Ended():
		return slices.ContainsFunc(a.attemptsOf(j), func(att *attempt) bool {
			ofThatSize := j.independent || att.wholeGang(r, func(nomadtest.Member) bool { return true })
			return ofThatSize && att.anyMember(startedBy(said.at))
		})
	}
	return slices.ContainsFunc(a.attemptsOf(j), func(att *attempt) bool { return att.wholeGang(r, startedBy(said.at)) })
}

// eachReplica reports whether each replica that a request asks for has a member that meets a condition.
func (a *audit) eachReplica(j *job, r *request, condition func(nomadtest.Member) bool) bool {
	byRank := a.attemptsByRank(j, r.revision)
	for rank := range r.groups[0].count {
		if !slices.ContainsFunc(byRank[strconv.Itoa(rank)], func(att *attempt) bool { return att.anyMember(condition) }) {
			return false
		}
	}
	return true
}

// wholeGang reports whether as many members meet a condition as a request asks for in each group.
func (att *attempt) wholeGang(r *request, condition func(nomadtest.Member) bool) bool {
	return !slices.ContainsFunc(r.groups, func(g group) bool {
		count := 0
		for _, m := range att.members {
			// Scaling may change the count, and change it back, around a member that goes on.
			scaledBack := len(att.members) == g.count && att.job.userDid(m.Placed.Add(-maxLag), m.Placed, scaled) && r.kind == scaled && r.at.After(m.Placed)
			if specGroup(m) == g.name && (g.min > 0 || m.Count == g.count || scaledBack) && condition(m) {
				count++
			}
		}
		return count < cmp.Or(g.min, g.count)
	})
}

// mayHaveEnded reports whether the job's attempts, or what was done after a request, account for the outcome in an answer.
func (a *audit) mayHaveEnded(j *job, r *request, said answer) bool {
	if said.removed && a.outageWithin(r.at, said.at) {
		// A controller that has missed the job's removal has only the ending, which doesn't say which submission it is of.
		return true
	}
	invalid := j.queue == spareQueue && slices.ContainsFunc(a.queueRemovals, func(p *period) bool { return p.overlaps(r.at.Add(-maxLag), said.at) })
	switch said.State {
	case "":
		return j.userDid(r.at, said.at, stopped, purged)
	case report.Succeeded:
		return a.workDone(j, r.revision, said.at)
	case report.Failed:
		return a.mayHaveFailed(j, r.revision)
	case report.Cancelled:
		// Scaling doesn't start a job again that has ended.
		scaledTooLate := j.userDid(r.at.Add(-maxLag), r.at, scaled) && (a.workDone(j, r.revision, said.at) || a.mayHaveFailed(j, r.revision))
		return j.userDid(r.at, said.at, stopped, purged) || a.mayBeCancelled(j) || invalid || scaledTooLate
	}
	return invalid
}

// checkNoCommandWaitsForever: a controller soon sees each request, says that a job has started while its commands
// run, and has no derived jobs left of one that was stopped.
func (a *audit) checkNoCommandWaitsForever(j *job) {
	for _, r := range j.requests {
		run := a.onlyRunOf(j, r)
		for _, wait := range []struct {
			complaint string
			lasts     func(time.Time, report.Progress) bool
		}{
			{"that has not been seen", func(_ time.Time, p report.Progress) bool { return !p.Seen }},
			{"it still has derived jobs", func(_ time.Time, p report.Progress) bool { return r.withdraws() && p.DerivedJobs > 0 }},
			{"it is not said to have started, though its commands run", func(at time.Time, p report.Progress) bool {
				return !r.withdraws() && !p.Started && !p.State.Ended() && p.Setback == "" && run.runsUndisturbed(j, r, at)
			}},
		} {
			if s := a.trueForLongerThan(2*maxLag, func(s sample) bool {
				said := s.progress[j.id]
				return said.request == r && wait.lasts(s.at, said.Progress)
			}); s != nil {
				a.reportBrokenPromise(5, j, "was %s at %s, and at %s %s: %+v", r.kind, r.at, s.at, wait.complaint, s.progress[j.id].Progress)
				return
			}
		}
	}
}

// runsUndisturbed reports whether all the commands that a request waits for run, or have done their work while others run.
func (a *audit) runsUndisturbed(j *job, r *request, at time.Time) bool {
	runs := func(m nomadtest.Member) bool {
		return commandRuns(m, at) && !happenedBy(interruptedAt(m), at) && !a.nodeHadTrouble(m.Node, at, at, crashedNodes, disconnections)
	}
	if j.independent && j.service {
		return a.eachReplica(j, r, runs)
	}
	return slices.ContainsFunc(a.attemptsOf(j), func(att *attempt) bool {
		return att.anyMember(runs) && (j.independent || att.wholeGang(r, func(m nomadtest.Member) bool {
			return runs(m) || finished(m, true) && happenedBy(m.Reported, at)
		}))
	})
}
