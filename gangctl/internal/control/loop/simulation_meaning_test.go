package loop_test

import (
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/nomad/nomadtest"
)

// checkMeaning checks what a jobspec's blocks mean under plain Nomad. That an update in place, a
// disconnection with replace = false and a drain before its deadline stop nothing is part of
// checkInterruptions.
func (a *audit) checkMeaning(t *attempt) {
	a.checkRetries(t)
	a.checkRestartsInPlace(t)
	a.checkMigration(t)
	a.checkStickyDisk(t)
}

// checkRetries: a job that is never to be retried isn't, after a crash that was its own doing.
func (a *audit) checkRetries(t *attempt) {
	i := slices.IndexFunc(t.members, crashed)
	if t.job.maxRestarts > 0 || i < 0 {
		return
	}
	at := t.members[i].Reported
	if t.has(func(m nomadtest.Member) bool {
		return by(interrupted(m), at.Add(lag)) && !t.solo() && m.Dismissed.Before(at)
	}) ||
		!last(t.members[i]).Signalled.IsZero() || a.unknowable(t.members[i]) || a.lostANode(t, at.Add(lag)) ||
		len(a.preemptors(t, at.Add(lag))) > 0 || t.job.did(t.placed(), at.Add(lag), restarted) {
		return
	}
	for _, later := range a.next(t) {
		if again := later.started(); !again.IsZero() && !t.job.did(t.placed().Add(-lag), again, touched, scaled) {
			a.broken(8, t.job, "is never to be retried, crashed at %s and ran again at %s", at, again)
			return
		}
	}
}

// checkRestartsInPlace: the only member of a gang that Nomad is asked to restart starts again where it is.
func (a *audit) checkRestartsInPlace(t *attempt) {
	m := t.members[0]
	if t.solo() && len(t.members) == 1 && last(m).Ending == nomadtest.Restarted && m.Refused != "" {
		a.broken(8, t.job, "was asked to restart in place, and its task was refused")
	}
}

// checkMigration: before its deadline, a drain takes one replica at a time, as the migrate block says.
// One that wasn't yet healthy when the drain began serves nobody, and may move at once.
func (a *audit) checkMigration(t *attempt) {
	moved := func(t *attempt) time.Time {
		m := t.members[0]
		at := interrupted(m)
		early := slices.ContainsFunc(a.troubles, func(d *nodeTrouble) bool {
			healthy := by(last(m).Started, d.from.Add(-2*minHealthyTime))
			return healthy && d.kind == drains && nomadtest.NodeID(d.node) == m.Node && d.overlaps(at, at) && at.Before(d.deadline)
		})
		if !early || a.askedToStop(t, m, at) || a.preempted(t, at) {
			return time.Time{}
		}
		return at
	}
	at := moved(t)
	if !t.job.independent || !t.job.service || at.IsZero() {
		return
	}
	for _, other := range a.attemptsOf(t.job) {
		back := slices.ContainsFunc(a.next(other), func(next *attempt) bool { return by(next.started(), at) })
		if other.part != t.part && other.revision == t.revision && by(moved(other), at) && !back && !t.job.did(other.placed(), at, scaled) {
			a.broken(8, t.job, "had replica %s stopped by a drain at %s, while %s was still moving", t.part, at, other.part)
			return
		}
	}
}

// preempted reports whether a job that may preempt an attempt was placed soon after a time.
func (a *audit) preempted(t *attempt, at time.Time) bool {
	return slices.ContainsFunc(a.preemptors(t, at), func(j *job) bool {
		return slices.ContainsFunc(a.attemptsOf(j), func(p *attempt) bool { return p.placed().After(at) && by(p.placed(), at.Add(2*lag)) })
	})
}

// checkStickyDisk: the only member of a gang that restarts on the same node gets the disk that it had.
// A job that is run again after its end starts with an empty one.
func (a *audit) checkStickyDisk(t *attempt) {
	next := a.next(t)
	if !t.job.sticky || len(next) == 0 || !t.done(false).IsZero() || t.job.did(last(t.members[0]).Started, next[0].placed(), touched) && t.failed() ||
		len(t.members) > 1 || len(next[0].members) > 1 {
		return
	}
	before, after := t.members[0], next[0].members[0]
	if len(before.Commands) == 0 || len(after.Commands) == 0 || before.Node != after.Node || by(before.Deleted, after.Placed) {
		return
	}
	if after.Inherits == "" || !strings.HasPrefix(before.Alloc, after.Inherits) {
		a.broken(8, t.job, "has a sticky disk, and %.8s didn't get that of %.8s on the same node", after.Alloc, before.Alloc)
	}
}
