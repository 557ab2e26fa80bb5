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
)

// preemptorStartsWithin is time for a victim's grace and exit, and for the slowest start.
const preemptorStartsWithin = 2 * time.Minute

// interrupted is when a member whose command ran was first signalled or given up, or zero.
func interrupted(m nomadtest.Member) time.Time {
	c := last(m)
	at := earliest(c.Signalled, m.Dismissed, m.Deleted)
	if !by(c.Started, at) || by(c.Ended, at) {
		return time.Time{}
	}
	return at
}

// checkInterruptions: a command that is stopped for no cause in its own job or on its nodes was
// stopped for another job, which must then start.
func (a *audit) checkInterruptions(t *attempt) {
	for _, m := range t.members {
		at := interrupted(m)
		if at.IsZero() || a.askedToStop(t, m, at) || a.endedByItself(t, at) || a.lostANode(t, at) {
			continue
		}
		preemptors := a.preemptors(t, at)
		if !slices.ContainsFunc(preemptors, func(p *job) bool { return a.startsOrIsHindered(p, at) }) {
			stories := ""
			for _, p := range preemptors[:min(len(preemptors), 2)] {
				stories += "\n  for " + p.id + ":" + a.story(p)
			}
			a.broken(7, t.job, "had %.8s stopped at %s, and no job that may preempt it then started%s", m.Alloc, at, stories)
			return
		}
		a.checkGrace(t, m, at)
	}
}

// askedToStop reports whether the user had done something that stops a member.
func (a *audit) askedToStop(t *attempt, m nomadtest.Member, at time.Time) bool {
	j, since := t.job, t.placed().Add(-lag)
	withdrawn := slices.ContainsFunc(j.acts, func(act act) bool {
		return by(act.at, at) && (act.revision > t.revision || act.revision == t.revision && (act.verb == stopped || act.verb == purged))
	})
	return withdrawn || j.did(since, at, scaled) ||
		!t.solo() && j.did(t.placed(), at, restarted) ||
		// Nomad stops the members that growth has added, since the jobspec lacks their groups.
		added(m) && j.did(since, at, repeated, touched)
}

// endedByItself reports whether the attempt had failed, finished, run out of time or never got going.
func (a *audit) endedByItself(t *attempt, at time.Time) bool {
	return t.outOfTime(at) || by(t.done(false), at) || a.collectedUnseen(t) || t.has(func(m nomadtest.Member) bool {
		// With in_order, a later group may time out while the first runs. A member without a gate may
		// start just as it times out, and an outage can hold its stop up.
		decided := at.Add(-lag)
		if a.outageWithin(decided, at) {
			decided = decided.Add(-lag)
		}
		stuck := (t.job.inOrder || t.solo()) && !added(m) && !by(m.Ready, decided) && at.Sub(m.Placed) >= startTimeout-time.Second
		// It may also find room just as its start is given up.
		late := m.Blocked && t.solo() && at.Sub(m.Placed) < lag
		return crashed(m) && by(last(m).Ended, at) || stuck || late
	}) || a.releaseWentAstray(t, at)
}

// releaseWentAstray reports whether an attempt may have been rolled back because the wire kept
// spoiling its release for a whole start timeout.
func (a *audit) releaseWentAstray(t *attempt, at time.Time) bool {
	spoiled := 0
	for _, w := range a.spoiled {
		toMember := t.has(func(m nomadtest.Member) bool { return strings.HasSuffix(w.path, m.Alloc+"/signal") })
		if toMember && by(w.at, at) && w.at.After(at.Add(-startTimeout-lag)) {
			spoiled++
		}
	}
	return spoiled >= 3 && at.Sub(t.started()) <= startTimeout+lag && at.Sub(t.placed()) >= startTimeout
}

// lostANode reports whether trouble with a node ends the attempt. A drain leaves a batch job until
// its deadline, and a job that is never to be replaced waits for a node that is cut off.
func (a *audit) lostANode(t *attempt, at time.Time) bool {
	return t.has(func(m nomadtest.Member) bool {
		return slices.ContainsFunc(a.troubles, func(trouble *nodeTrouble) bool {
			switch {
			case nomadtest.NodeID(trouble.node) != m.Node || !trouble.overlaps(m.Placed, earliest(at, m.Released)):
				return false
			case trouble.kind == drains:
				return t.job.service || by(trouble.deadline, at)
			}
			ranBefore := by(last(m).Started, trouble.from.Add(-2*time.Second))
			return trouble.kind == crashedNodes || !t.job.neverReplaced || !ranBefore
		})
	})
}

// priorities returns the least and the most that a job has had by a time.
func (j *job) priorities(at time.Time) (least, most int) {
	least = 100
	for _, act := range j.acts {
		if by(act.at, at) {
			least, most = min(least, act.priority), max(most, act.priority)
		}
	}
	return least, most
}

// mayPreempt goes by priority, and by queue, since a queue may take back what it has lent.
func (j *job) mayPreempt(victim *job, at time.Time) bool {
	_, own := j.priorities(at)
	other, _ := victim.priorities(at)
	return j != victim && !j.unheld && by(j.acts[0].at, at) && (own > other || j.queue != victim.queue)
}

// preemptors returns the jobs that an attempt may have been stopped for. If the controller has named
// one, it is taken at its word, which only makes the check stricter.
func (a *audit) preemptors(t *attempt, at time.Time) []*job {
	all := slices.DeleteFunc(slices.Clone(a.jobs), func(j *job) bool { return !j.mayPreempt(t.job, at) })
	named := slices.DeleteFunc(slices.Clone(all), func(j *job) bool {
		return !slices.ContainsFunc(a.logged, func(l loggedReason) bool {
			return l.job == t.members[0].Job && l.at.After(t.placed()) && by(l.at, at) && strings.Contains(l.reason, j.id)
		})
	})
	if len(named) > 0 && t.groups[0].min == 0 {
		return named
	}
	// An elastic gang can be shrunk for several jobs, and a write whose answer was lost isn't logged.
	return all
}

// startsOrIsHindered reports whether a job started after work was stopped for it, or was kept from
// it by what no controller could foresee.
func (a *audit) startsOrIsHindered(j *job, at time.Time) bool {
	from, to := at.Add(-lag), at.Add(preemptorStartsWithin)
	if j.obstacle >= missingVolume {
		// Nomad would have said so, had it been asked.
		return false
	}
	attempts := a.attemptsOf(j)
	if slices.ContainsFunc(attempts, func(t *attempt) bool { return t.started().After(from) && by(t.started(), to) }) {
		return true
	}
	// That a template never arrives shows only by trying, once for each submission. A try counts if it
	// lasted the whole start timeout, and not just because an earlier stop was slow to arrive.
	if slices.ContainsFunc(attempts, func(t *attempt) bool {
		gaveUp := t.members[0].Dismissed
		return t.started().IsZero() && gaveUp.Sub(t.placed()) >= startTimeout && by(gaveUp, from) &&
			!j.did(t.placed().Add(-lag), at, submitted, repeated, touched, scaled) && !a.delayed(t.members[0], t.placed(), gaveUp)
	}) {
		return false
	}
	if j.obstacle != noObstacle && slices.ContainsFunc(attempts, func(t *attempt) bool { return t.placed().After(from) && by(t.placed(), to) }) {
		return true
	}
	to = at.Add(checkpointGrace + lag)
	return j.did(latest(from, j.acts[0].at.Add(1)), to, submitted, adjusted, scaled, stopped, purged) || a.roomChanged(j, from, to)
}

// roomChanged reports whether room that was meant for a job may have gone: with a node or a queue, to
// a job without the hold, or to one that may preempt this one.
func (a *audit) roomChanged(j *job, from, to time.Time) bool {
	return a.troubled("", from, to, drains, crashedNodes, disconnections) ||
		slices.ContainsFunc(a.queueRemovals, func(p *period) bool { return p.overlaps(from, to) }) ||
		slices.ContainsFunc(a.attempts, func(t *attempt) bool {
			return (t.job.unheld || t.job.mayPreempt(j, to)) && t.has(func(m nomadtest.Member) bool { return m.Placed.After(from) && by(m.Placed, to) })
		})
}

// delayed reports whether an outage or the wire may have held up the stop of a member within a time.
func (a *audit) delayed(m nomadtest.Member, from, to time.Time) bool {
	decision := record.Path(jobspec.Key{Namespace: api.DefaultNamespace, ID: m.Job})
	return a.outageWithin(from, to) || slices.ContainsFunc(a.spoiled, func(w spoiledWrite) bool {
		concerned := w.job == m.Job || strings.HasSuffix(w.path, decision) || strings.Contains(w.path, m.Alloc)
		return concerned && w.at.After(from) && by(w.at, to)
	})
}

// checkGrace: a victim that asked for a checkpoint gets its signal before it is stopped. Its time runs
// from the decision, so an outage can use it up, and so can the loss of the decision or the signal.
func (a *audit) checkGrace(t *attempt, m nomadtest.Member, at time.Time) {
	c := last(m)
	if !t.job.checkpoints || a.delayed(m, at.Add(-checkpointGrace-lag), at) || !by(c.Started, at.Add(-checkpointGrace)) {
		return
	}
	// Something else may end the attempt before the time is up.
	cutShort := a.askedToStop(t, m, c.Told) || a.endedByItself(t, c.Told) || a.lostANode(t, c.Told)
	if c.Signalled.IsZero() || by(c.Told, c.Signalled.Add(checkpointGrace/8)) && !cutShort {
		a.broken(7, t.job, "had %.8s stopped at %s, without its checkpoint signal or the time to save", m.Alloc, at)
	}
}

// checkKeepsRoom: while a gang restarts after an update or a crash, no job that couldn't have
// preempted it is given its whole GPUs.
func (a *audit) checkKeepsRoom(t *attempt) {
	j, attempts := t.job, a.attemptsOf(t.job)
	i := slices.Index(attempts, t) + 1
	if j.independent || t.groups[0].min > 0 || i == len(attempts) || len(attempts[i].groups) != len(t.groups) {
		return
	}
	var from, heard time.Time
	for _, m := range t.members {
		if crashed(m) && attempts[i].revision == t.revision {
			from, heard = earliest(from, last(m).Ended), earliest(heard, m.Reported)
		}
	}
	if update := slices.IndexFunc(j.acts, func(act act) bool { return act.revision > t.revision }); update >= 0 && j.service {
		from = earliest(from, j.acts[update].at)
	}
	to := earliest(attempts[i].placed(), from.Add(keepRoom))
	wasWhole := !t.has(func(m nomadtest.Member) bool { return !runs(m, from.Add(-1)) || by(interrupted(m), from.Add(-1)) })
	if !wasWhole || j.did(from.Add(-lag), to, touched, scaled, stopped, purged) || t.outOfTime(to) || a.collectedDuringOutage(t, from, to) ||
		a.preemptedAnyway(t, from, to) ||
		t.has(func(m nomadtest.Member) bool {
			return a.troubled(m.Node, from.Add(-lag), to, drains, crashedNodes, disconnections)
		}) ||
		j.queue != "" && slices.ContainsFunc(a.queueRemovals, func(p *period) bool { return p.overlaps(from, to) }) {
		return
	}
	takes := func(other nomadtest.Member) bool {
		// Nomad places a stranger unasked, and the gate turns it away at once.
		return other.Refused != nomadtest.RefusedStranger && other.Placed.After(from) && other.Placed.Before(to) && t.has(func(m nomadtest.Member) bool {
			// A member that finishes before Nomad has heard of the crash gives its GPU up like any other.
			gaveUp := finished(m, false) && by(m.Reported, heard)
			return !gaveUp && m.Shares[0].Milli == names.WholeGPU && m.Shares[0].GPU == other.Shares[0].GPU
		})
	}
	takers := slices.DeleteFunc(slices.Clone(a.attempts), func(other *attempt) bool { return other.job == j || !other.has(takes) })
	// Once a part of the room is rightly gone, the rest may be of no use to it.
	if len(takers) > 0 && !slices.ContainsFunc(takers, func(other *attempt) bool { return other.job.unheld || other.job.mayPreempt(j, to) }) {
		a.broken(7, j, "began to restart at %s, and lost its room to job %q:\n%s", from, takers[0].job.id, a.story(takers[0].job))
	}
}

// preemptedAnyway reports whether the controller chose an attempt as a victim before it heard of its
// crash. A preempted gang keeps no room.
func (a *audit) preemptedAnyway(t *attempt, from, to time.Time) bool {
	return len(a.preemptors(t, from.Add(lag))) > 0 && slices.ContainsFunc(a.logged, func(l loggedReason) bool {
		return l.job == t.members[0].Job && l.at.After(from) && by(l.at, to) && strings.HasPrefix(l.reason, "preempted for")
	})
}

// collectedDuringOutage reports whether a new controller may have had no way to learn what room an
// attempt had.
func (a *audit) collectedDuringOutage(t *attempt, from, to time.Time) bool {
	return a.outageWithin(from, to) && t.has(func(m nomadtest.Member) bool { return by(m.Deleted, to) })
}
