package loop_test

import (
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/internal/names"
	"caravan/internal/reserve"
)

// preemptorStartsWithin is time for a victim's grace and exit, and for the slowest start.
const preemptorStartsWithin = 2 * time.Minute

// interruptedAt is when a member whose command ran was first signalled or given up, or zero.
func interruptedAt(m nomadtest.Member) time.Time {
	c := lastCommand(m)
	at := earliest(c.Signalled, m.Dismissed, m.Deleted)
	if !happenedBy(c.Started, at) || happenedBy(c.Ended, at) {
		return time.Time{}
	}
	return at
}

// checkInterruptions: a command that is stopped for no cause in its own job or on its nodes was
// stopped for another job, which must then start.
func (a *audit) checkInterruptions(att *attempt) {
	for _, m := range att.members {
		at := interruptedAt(m)
		if at.IsZero() || a.askedToStop(att, m, at) || a.endedByItself(att, at) || a.lostANode(att, at) {
			continue
		}
		if a.wasIdle(att, at) || a.isGivenUpSuccessor(att, at) {
			continue
		}
		if a.stoppedForReservation(att, at, at, reserve.Stop) {
			continue
		}
		// checkMoves judges a move.
		if att.job.wasSetAside(att.placedAt().Add(-maxLag), at) || a.wasMoved(att, at) || a.interruptedForReservation(att, at, at) {
			a.checkGrace(att, m, at)
			continue
		}
		preemptors := a.preemptors(att, at)
		if !slices.ContainsFunc(preemptors, func(p *job) bool { return a.startsOrIsHindered(p, at) }) {
			timelines := ""
			for _, p := range preemptors[:min(len(preemptors), 2)] {
				timelines += "\n  for " + p.id + ":" + a.timeline(p)
			}
			a.reportBrokenPromise(7, att.job, "had %.8s stopped at %s, and no job that may preempt it then started%s", m.Alloc, at, timelines)
			return
		}
		a.checkGrace(att, m, at)
	}
}

// askedToStop reports whether the user had done something that stops a member.
func (a *audit) askedToStop(att *attempt, m nomadtest.Member, at time.Time) bool {
	j, since := att.job, att.placedAt().Add(-maxLag)
	replaced := slices.ContainsFunc(j.actions, func(action userAction) bool {
		return happenedBy(action.at, at) && action.revision > att.revision
	})
	return replaced || j.userDid(since, at, scaled, stopped, purged) ||
		!att.solo() && j.userDid(att.placedAt(), at, restarted) ||
		// Nomad stops the members that growth has added, since the jobspec lacks their groups.
		addedByGrowth(m) && j.userDid(since, at, resubmitted, askedToRunAgain, changedInPlace)
}

// endedByItself reports whether the attempt had failed, finished, run out of time or never got going.
func (a *audit) endedByItself(att *attempt, at time.Time) bool {
	return att.outOfTime(at) || happenedBy(att.workDoneAt(false), at) || a.collectedUnseen(att) || att.anyMember(func(m nomadtest.Member) bool {
		// With in_order, a later group may time out while the first runs. A member without a gate may
		// start just as it times out, and an outage can hold its stop up.
		decided := at.Add(-maxLag)
		if a.outageWithin(decided, at) {
			decided = decided.Add(-maxLag)
		}
		stuck := (att.job.inOrder || att.solo()) && !addedByGrowth(m) && !happenedBy(m.Ready, decided) && at.Sub(m.Placed) >= startTimeout-time.Second
		// It may also find room just as its start is given up.
		late := m.Blocked && att.solo() && at.Sub(m.Placed) < maxLag
		return crashed(m) && happenedBy(lastCommand(m).Ended, at) || stuck || late
	}) || a.releaseWasDisrupted(att, at)
}

// releaseWasDisrupted reports whether an attempt may have been rolled back because the connection kept
// disrupting its release for a whole start timeout.
func (a *audit) releaseWasDisrupted(att *attempt, at time.Time) bool {
	disrupted := 0
	for _, write := range a.disruptedWrites {
		toMember := att.anyMember(func(m nomadtest.Member) bool { return strings.HasSuffix(write.path, m.Alloc+"/signal") })
		if toMember && happenedBy(write.at, at) && write.at.After(at.Add(-startTimeout-maxLag)) {
			disrupted++
		}
	}
	return disrupted >= 3 && at.Sub(att.startedAt()) <= startTimeout+maxLag && at.Sub(att.placedAt()) >= startTimeout
}

// lostANode reports whether trouble with a node ends the attempt. A drain leaves a batch job until
// its deadline, and a job that is never to be replaced waits for a node that is cut off.
func (a *audit) lostANode(att *attempt, at time.Time) bool {
	return att.anyMember(func(m nomadtest.Member) bool {
		return slices.ContainsFunc(a.troubles, func(trouble *nodeTrouble) bool {
			switch {
			case nomadtest.NodeID(trouble.node) != m.Node || !trouble.overlaps(m.Placed, earliest(at, m.Released)):
				return false
			case trouble.kind == drains:
				return att.job.service || happenedBy(trouble.deadline, at)
			}
			ranBefore := happenedBy(lastCommand(m).Started, trouble.from.Add(-2*time.Second))
			return trouble.kind == crashedNodes || !att.job.neverReplaced || !ranBefore
		})
	})
}

// priorities returns the lowest and the highest priority that a job has had by a time.
func (j *job) priorities(at time.Time) (least, most int) {
	least = 100
	for _, action := range j.actions {
		if happenedBy(action.at, at) {
			least, most = min(least, action.priority), max(most, action.priority)
		}
	}
	return least, most
}

// mayPreempt goes by priority, and by queue, since a queue may take back what it has lent.
func (j *job) mayPreempt(victim *job, at time.Time) bool {
	_, own := j.priorities(at)
	other, _ := victim.priorities(at)
	return j != victim && !j.plain && happenedBy(j.actions[0].at, at) && (own > other || j.queue != victim.queue)
}

// preemptors returns the jobs that an attempt may have been stopped for. If the controller has named
// one, it is taken at its word, which only makes the check stricter.
func (a *audit) preemptors(att *attempt, at time.Time) []*job {
	all := slices.DeleteFunc(slices.Clone(a.jobs), func(j *job) bool { return !j.mayPreempt(att.job, at) })
	named := slices.DeleteFunc(slices.Clone(all), func(j *job) bool {
		return !slices.ContainsFunc(a.logged, func(l loggedReason) bool {
			return l.job == att.members[0].Job && l.at.After(att.placedAt()) && happenedBy(l.at, at) && strings.Contains(l.reason, j.id)
		})
	})
	if len(named) > 0 && att.groups[0].min == 0 {
		return named
	}
	// An elastic gang can be shrunk for several jobs, and a write whose answer was lost isn't logged.
	return all
}

// startsOrIsHindered reports whether a job started after work was stopped for it, or was kept from
// it by what no controller could foresee.
func (a *audit) startsOrIsHindered(j *job, at time.Time) bool {
	from, to := at.Add(-maxLag), at.Add(preemptorStartsWithin)
	if j.obstacle >= missingVolume {
		// Nomad would have said so, had it been asked.
		return false
	}
	attempts := a.attemptsOf(j)
	if slices.ContainsFunc(attempts, func(att *attempt) bool { return att.startedAt().After(from) && happenedBy(att.startedAt(), to) }) {
		return true
	}
	// That a template never arrives shows only by trying, once for each submission. A try counts if it
	// lasted the whole start timeout, and not just because an earlier stop was slow to arrive.
	if slices.ContainsFunc(attempts, func(att *attempt) bool {
		gaveUp := att.members[0].Dismissed
		return att.startedAt().IsZero() && gaveUp.Sub(att.placedAt()) >= startTimeout && happenedBy(gaveUp, from) &&
			!j.userDid(att.placedAt().Add(-maxLag), at, submitted, resubmitted, evaluated, askedToRunAgain, changedInPlace, scaled) &&
			!a.stopMayBeDelayed(att.members[0], att.placedAt(), gaveUp)
	}) {
		return false
	}
	if j.obstacle != noObstacle && slices.ContainsFunc(attempts, func(att *attempt) bool { return att.placedAt().After(from) && happenedBy(att.placedAt(), to) }) {
		return true
	}
	to = at.Add(checkpointGrace + maxLag)
	return j.userDid(latest(from, j.actions[0].at.Add(1)), to, submitted, updatedByGangctl, scaled, stopped, purged) || a.roomChanged(j, from, to) ||
		j.userDid(from, to, paused, requeued)
}

// roomChanged reports whether room that was meant for a job may have gone: with a node or a queue, to
// a job without the hold, or to one that may preempt this one.
func (a *audit) roomChanged(j *job, from, to time.Time) bool {
	return a.nodeHadTrouble("", from, to, drains, crashedNodes, disconnections) || a.reservationChangedRoom(from, to) ||
		slices.ContainsFunc(a.queueRemovals, func(p *period) bool { return p.overlaps(from, to) }) ||
		slices.ContainsFunc(a.attempts, func(att *attempt) bool {
			return (att.job.plain || att.job.mayPreempt(j, to)) && att.anyMember(func(m nomadtest.Member) bool { return m.Placed.After(from) && happenedBy(m.Placed, to) })
		})
}

// stopMayBeDelayed reports whether an outage or the connection may have held up the stop of a member within a time.
func (a *audit) stopMayBeDelayed(m nomadtest.Member, from, to time.Time) bool {
	decision := record.Path(jobspec.Key{Namespace: api.DefaultNamespace, ID: m.Job})
	return a.outageWithin(from, to) || slices.ContainsFunc(a.disruptedWrites, func(write disruptedWrite) bool {
		concerned := write.job == m.Job || strings.HasSuffix(write.path, decision) || strings.Contains(write.path, m.Alloc)
		return concerned && write.at.After(from) && happenedBy(write.at, to)
	})
}

// checkGrace: a victim that asked for a checkpoint gets its signal before it is stopped. Its time runs
// from the decision, so an outage can use it up, and so can the loss of the decision or the signal.
func (a *audit) checkGrace(att *attempt, m nomadtest.Member, at time.Time) {
	c := lastCommand(m)
	if !att.job.checkpoints || a.stopMayBeDelayed(m, at.Add(-checkpointGrace-maxLag), at) || !happenedBy(c.Started, at.Add(-checkpointGrace)) {
		return
	}
	// Something else may end the attempt before the time is up.
	cutShort := a.askedToStop(att, m, c.Told) || a.endedByItself(att, c.Told) || a.lostANode(att, c.Told)
	if c.Signalled.IsZero() || happenedBy(c.Told, c.Signalled.Add(checkpointGrace/8)) && !cutShort {
		a.reportBrokenPromise(7, att.job, "had %.8s stopped at %s, without its checkpoint signal or the time to save", m.Alloc, at)
	}
}

// checkKeepsRoom: while a gang restarts after an update or a crash, no job that couldn't have
// preempted it is given its whole GPUs.
func (a *audit) checkKeepsRoom(att *attempt) {
	j, attempts := att.job, a.attemptsOf(att.job)
	i := slices.Index(attempts, att) + 1
	if j.independent || att.groups[0].min > 0 || i == len(attempts) || len(attempts[i].groups) != len(att.groups) {
		return
	}
	var from, crashReported time.Time
	for _, m := range att.members {
		if crashed(m) && attempts[i].revision == att.revision {
			from, crashReported = earliest(from, lastCommand(m).Ended), earliest(crashReported, m.Reported)
		}
	}
	if update := slices.IndexFunc(j.actions, func(action userAction) bool { return action.revision > att.revision }); update >= 0 && j.service {
		from = earliest(from, j.actions[update].at)
	}
	to := earliest(attempts[i].placedAt(), from.Add(keepRoom))
	wasWhole := !att.anyMember(func(m nomadtest.Member) bool {
		return !commandRuns(m, from.Add(-1)) || happenedBy(interruptedAt(m), from.Add(-1))
	})
	if !wasWhole || j.userDid(from.Add(-maxLag), to, changedInPlace, scaled, stopped, purged, askedToRunAgain) || att.outOfTime(to) || a.collectedDuringOutage(att, from, to) ||
		a.wasIdle(att, from.Add(maxLag)) || a.preemptedAnyway(att, from, to) || j.wasSetAside(from.Add(-maxLag), to) ||
		att.anyMember(func(m nomadtest.Member) bool {
			return a.nodeHadTrouble(m.Node, from.Add(-maxLag), to, drains, crashedNodes, disconnections)
		}) ||
		j.queue != "" && slices.ContainsFunc(a.queueRemovals, func(p *period) bool { return p.overlaps(from, to) }) {
		return
	}
	// A changed singleton goes behind its namesakes, and reserved room isn't kept.
	if j.singleton && attempts[i].revision != att.revision || a.reservationChangedRoom(from, to) {
		return
	}
	takes := func(other nomadtest.Member) bool {
		// A gang that is admitted elsewhere gives its room up at once, though its own registration may be slow.
		if attempts[i].placedAt().Sub(other.Placed) < 2*time.Second &&
			!attempts[i].anyMember(func(m nomadtest.Member) bool { return m.Shares[0].GPU == other.Shares[0].GPU }) {
			return false
		}
		// Nomad may place an allocation that no admission asked for, and the gate refuses it at once.
		return other.Refused != nomadtest.RefusedStranger && other.Placed.After(from) && other.Placed.Before(to) && att.anyMember(func(m nomadtest.Member) bool {
			// A member that finishes before Nomad has heard of the crash gives its GPU up like any other.
			gaveUp := finished(m, false) && happenedBy(m.Reported, crashReported)
			return !gaveUp && m.Shares[0].Milli == names.WholeGPU && m.Shares[0].GPU == other.Shares[0].GPU
		})
	}
	takers := slices.DeleteFunc(slices.Clone(a.attempts), func(other *attempt) bool {
		// Such an allocation may also be stopped before it gets to the gate, as when a user scales a job that has ended.
		unasked := func(m nomadtest.Member) bool {
			return other.placedAt().Before(from) && m.Group == specGroup(m) && m.Cleared.IsZero() && other.job.userDid(other.placedAt(), m.Placed, scaled)
		}
		return other.job == j || a.admittedBefore(other, from) || !other.anyMember(func(m nomadtest.Member) bool { return takes(m) && !unasked(m) })
	})
	// A job that may take the room does so before Nomad has refused it, and what it leaves of a GPU is then free for any other.
	if slices.ContainsFunc(a.jobs, func(other *job) bool {
		return other.obstacle >= missingVolume && other.mayPreempt(j, to) && !other.userDid(time.Time{}, from, stopped, purged)
	}) {
		return
	}
	// Once a part of the room is rightly gone, the rest may be of no use to it.
	if len(takers) > 0 && !slices.ContainsFunc(takers, func(other *attempt) bool { return other.job.plain || other.job.mayPreempt(j, to) }) {
		a.reportBrokenPromise(7, j, "began to restart at %s, and lost its room to job %q:\n%s", from, takers[0].job.id, a.timeline(takers[0].job))
	}
}

// admittedBefore reports whether an attempt may come of a registration that was sent before a time, and arrived late.
// No controller can call that back.
func (a *audit) admittedBefore(att *attempt, at time.Time) bool {
	return slices.ContainsFunc(a.disruptedWrites, func(write disruptedWrite) bool {
		delay := att.placedAt().Sub(write.at)
		return write.job == att.members[0].Job && write.at.Before(at) && delay >= 0 && delay < maxWriteDelay+time.Second
	})
}

// preemptedAnyway reports whether the controller chose an attempt as a victim before it heard of its
// crash. A preempted gang keeps no room.
func (a *audit) preemptedAnyway(att *attempt, from, to time.Time) bool {
	return len(a.preemptors(att, from.Add(maxLag))) > 0 && slices.ContainsFunc(a.logged, func(l loggedReason) bool {
		return l.job == att.members[0].Job && l.at.After(from) && happenedBy(l.at, to) && strings.HasPrefix(l.reason, "preempted for")
	})
}

// collectedDuringOutage reports whether a new controller may have had no way to learn what room an
// attempt had.
func (a *audit) collectedDuringOutage(att *attempt, from, to time.Time) bool {
	return a.outageWithin(from, to) && att.anyMember(func(m nomadtest.Member) bool { return happenedBy(m.Deleted, to) })
}
