package loop_test

import (
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// checkPromises runs all checks. The number beside each is that of its promise in docs/architecture.md.
func (a *audit) checkPromises() {
	for _, att := range a.attempts {
		if att.job.plain {
			continue
		}
		if att.job.hasTasks {
			a.checkGPUs(att)
			continue
		}
		a.checkStartsWhole(att)    // 1
		a.checkGPUs(att)           // 2 and 3
		a.checkDistinct(att)       // 3
		a.checkExclusiveMode(att)  // 3
		a.checkNoRerun(att)        // 4
		a.checkInterruptions(att)  // 7
		a.checkMoves(att)          // 7 and 8
		a.checkKeepsRoom(att)      // 7
		a.checkNomadSemantics(att) // 8
		a.checkReservations(att)
		a.checkSingleton(att)
		a.checkAfterMember(att)
		a.checkUserLimits(att)
	}
	for _, j := range a.jobs {
		if j.plain {
			continue
		}
		if j.hasTasks {
			a.checkTasks(j)
			continue
		}
		a.checkWaitingHoldsNothing(j)   // 1
		a.checkNotLost(j)               // 4
		a.checkReasons(j)               // 5
		a.checkNoStaleBookings(j)       // 5
		a.checkNoCommandWaitsForever(j) // 5
		a.checkAnswers(j)               // 6
		a.checkOutcome(j)               // 6
		a.checkReportsOverTime(j)       // 6
		a.checkDependency(j)            // 6
		a.checkRanks(j)                 // 8
		a.checkSharedGPUWarning(j)      // 8
		a.checkIdleGPUs(j)
		a.checkUsers(j)
		a.checkSlurmOptions(j)
	}
}

// checkStartsWhole: no command runs until every member is placed and can start. With in_order only
// the groups up to its own must be able to, and those before it have started.
func (a *audit) checkStartsWhole(att *attempt) {
	for _, m := range att.members {
		if len(m.Commands) == 0 {
			continue
		}
		at := m.Commands[0].Started
		for _, g := range att.groups {
			mayPrepare := att.job.inOrder && g.name > specGroup(m)
			able, preparing := map[int]bool{}, []int{}
			for _, peer := range att.members {
				switch {
				case peer.Group != g.name || !happenedBy(peer.Placed, at):
				case mayPrepare || happenedBy(peer.Ready, at):
					able[peer.Number] = true
				case g.min > 0 && !happenedBy(peer.Dismissed, at.Add(maxLag)):
					preparing = append(preparing, peer.Number)
				}
			}
			if len(able) < att.minMembers(g) || slices.ContainsFunc(preparing, func(number int) bool { return !able[number] }) {
				a.reportBrokenPromise(1, att.job, "ran a command at %s, when only %d members of group %q could", at, len(able), g.name)
				return
			}
		}
	}
}

// holdsGPUs reports whether a member held GPUs on a node that Nomad could reach.
func holdsGPUs(m nomadtest.Member, at time.Time) bool {
	return happenedBy(m.Placed, at) && !happenedBy(m.Released, at) && !happenedBy(m.OutOfTouch, at)
}

func commandRuns(m nomadtest.Member, at time.Time) bool {
	return slices.ContainsFunc(m.Commands, func(c nomadtest.Command) bool { return happenedBy(c.Started, at) && !happenedBy(c.Ended, at) })
}

func (a *audit) anyMember(j *job, wanted func(nomadtest.Member) bool) bool {
	return slices.ContainsFunc(a.members, func(m nomadtest.Member) bool { return m.Env[envJob] == j.id && wanted(m) })
}

// checkWaitsEmptyHanded: a job that waits holds nothing, but for members that Nomad is stopping.
func (a *audit) checkWaitingHoldsNothing(j *job) {
	if s := a.trueForLongerThan(checkpointGrace+2*maxLag, func(s sample) bool {
		job := s.jobs[j.id]
		return job != nil && !j.independent && job.State == report.Queued &&
			a.anyMember(j, func(m nomadtest.Member) bool { return holdsGPUs(m, s.at) && !happenedBy(m.Dismissed, s.at) })
	}); s != nil {
		a.reportBrokenPromise(1, j, "holds GPUs at %s, and has long been queued: %s", s.at, s.jobs[j.id].Reason)
	}
}

// checkGPUs: each command has the share that its user asked for, on the one GPU that the controller
// chose, and no GPU is shared out past its size.
func (a *audit) checkGPUs(att *attempt) {
	for _, m := range att.members {
		if m.Refused == nomadtest.RefusedBooking {
			a.reportBrokenPromise(3, att.job, "was booked %v, which the controller didn't choose", m.Shares)
		}
		if len(m.Commands) == 0 {
			continue
		}
		asked := att.groups[slices.IndexFunc(att.groups, func(g group) bool { return g.name == specGroup(m) })].milli
		if len(m.Shares) != 1 || m.Shares[0].Milli != asked {
			a.reportBrokenPromise(2, att.job, "asked for %d milli, and ran with %v", asked, m.Shares)
			continue
		}
		booked := 0
		for _, other := range a.members {
			if holdsGPUs(other, m.Placed) && other.Shares[0].GPU == m.Shares[0].GPU {
				booked += other.Shares[0].Milli
			}
		}
		if booked > names.WholeGPU {
			a.reportBrokenPromise(2, att.job, "ran on %s, which had %d milli booked", m.Shares[0].GPU, booked)
		}
	}
}

// mayRunAgain reports whether the user submitted the same jobspec between the end of an attempt and another start.
// An evaluation counts too, since the proxy may have read the job before that end.
func (j *job) mayRunAgain(ended, again time.Time) bool {
	return !j.rerunsNever && j.userDid(ended, again, askedToRunAgain, evaluated)
}

// checkNoRerun: finished work runs again only if its user has since changed the job, or asked for it.
func (a *audit) checkNoRerun(att *attempt) {
	done := att.workDoneAt(true)
	if done.IsZero() || att.anyMember(a.endIsUnknowable) {
		return
	}
	var firstEnd time.Time
	for _, m := range att.members {
		firstEnd = earliest(firstEnd, lastCommand(m).Ended)
	}
	for _, later := range a.laterAttempts(att) {
		again := later.startedAt()
		if !again.IsZero() && !att.job.userDid(firstEnd, again, changedInPlace) && !att.job.mayRunAgain(done, again) && !att.job.userDid(att.placedAt().Add(-maxLag), again, scaled) {
			a.reportBrokenPromise(4, att.job, "had finished at %s, and ran again at %s", done, again)
			return
		}
	}
}

// finalReport is what the last sample says of a job, or nil.
func (a *audit) finalReport(j *job) *report.Job { return a.samples[len(a.samples)-1].jobs[j.id] }

// mayWaitForever reports whether a job depends on one that was withdrawn, or whose end nobody could see.
// A controller may never have heard of that one, and then waits for it.
func (a *audit) mayWaitForever(j *job) bool {
	return slices.ContainsFunc([]*job{j.after, j.orAfter}, func(other *job) bool {
		return other != nil && (other.withdrawn() || a.mayWaitForever(other) || slices.ContainsFunc(a.attemptsOf(other), a.collectedUnseen))
	})
}

// checkNotLost: once the faults have ended, every job comes to an end, and nothing of it stays behind.
func (a *audit) checkNotLost(j *job) {
	switch job := a.finalReport(j); {
	case a.anyMember(j, func(m nomadtest.Member) bool { return m.Released.IsZero() }):
		a.reportBrokenPromise(4, j, "still has an allocation at the end: %+v", job)
	case job == nil && !j.withdrawn():
		a.reportBrokenPromise(4, j, "was lost")
	case job != nil && !job.State.Ended() && !a.mayWaitForever(j), job != nil && job.State == report.Invalid:
		a.reportBrokenPromise(4, j, "is still %s at the end: %s", job.State, job.Reason)
	}
}

// checkReasons: a job that makes no progress says why, with numbers.
func (a *audit) checkReasons(j *job) {
	for _, s := range a.samples {
		job := s.jobs[j.id]
		if job != nil && (job.State == report.Queued || job.State == report.Starting) &&
			!strings.ContainsAny(strings.ReplaceAll(job.Reason, j.id, ""), "0123456789") {
			a.reportBrokenPromise(5, j, "is %s at %s, for no reason with a number: %q", job.State, s.at, job.Reason)
			return
		}
	}
	if s := a.trueForLongerThan(maxLag, func(s sample) bool {
		job := s.jobs[j.id]
		return job != nil && job.State == report.Running && job.Reason == "" && len(job.Warnings) == 0 &&
			!a.anyMember(j, func(m nomadtest.Member) bool { return commandRuns(m, s.at) })
	}); s != nil {
		a.reportBrokenPromise(5, j, "is said to run at %s, with no reason, though none of its commands has for long", s.at)
	}
	if s := a.trueForLongerThan(maxLag, func(s sample) bool {
		job := s.jobs[j.id]
		return job != nil && j.queue == spareQueue && !job.State.Ended() &&
			slices.ContainsFunc(a.queueRemovals, func(p *period) bool { return p.overlaps(s.at, s.at) }) &&
			!a.anyMember(j, func(m nomadtest.Member) bool { return happenedBy(m.Placed, s.at) && !happenedBy(m.Released, s.at) }) &&
			!strings.Contains(job.Reason+strings.Join(job.Warnings, " "), spareQueue)
	}); s != nil {
		a.reportBrokenPromise(5, j, "doesn't say at %s that its queue is gone: %q", s.at, s.jobs[j.id].Reason)
	}
}

// checkNoPhantoms: the controller doesn't keep GPUs booked, and so jobs waiting, for an allocation
// that Nomad has deleted.
func (a *audit) checkNoStaleBookings(j *job) {
	for _, m := range a.members {
		if m.Env[envJob] != j.id || m.Deleted.IsZero() || m.Released != m.Deleted {
			continue
		}
		if s := a.trueForLongerThan(maxLag, func(s sample) bool {
			return happenedBy(m.Deleted, s.at) && slices.ContainsFunc(s.gpus, func(gpu report.GPU) bool {
				return slices.ContainsFunc(gpu.Holders, func(h report.Holder) bool { return h.AllocID == m.Alloc })
			})
		}); s != nil {
			how := "collected"
			if j.userDid(m.Deleted, m.Deleted, purged) {
				how = "purged"
			}
			a.reportBrokenPromise(5, j, "still has a GPU booked at %s, for an allocation that was %s at %s", s.at, how, m.Deleted)
			return
		}
	}
}
