package loop_test

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/nomad/nomadtest"
)

// checkNomadSemantics checks what a jobspec's blocks mean under plain Nomad. That an update in place, a
// disconnection with replace = false and a drain before its deadline stop nothing is part of
// checkInterruptions.
func (a *audit) checkNomadSemantics(att *attempt) {
	a.checkRetries(att)
	a.checkRestartsInPlace(att)
	a.checkMigration(att)
	a.checkStickyDisk(att)
}

// checkRetries: a job that is never to be retried isn't, after a crash that was its own doing.
func (a *audit) checkRetries(att *attempt) {
	i := slices.IndexFunc(att.members, crashed)
	if att.job.maxRestarts > 0 || i < 0 {
		return
	}
	at := att.members[i].Reported
	if att.anyMember(func(m nomadtest.Member) bool {
		return happenedBy(interruptedAt(m), at.Add(maxLag)) && !att.solo() && m.Dismissed.Before(at)
	}) ||
		!lastCommand(att.members[i]).Signalled.IsZero() || a.endIsUnknowable(att.members[i]) || a.lostANode(att, at.Add(maxLag)) ||
		a.interruptedForReservation(att, at, at.Add(maxLag)) || len(a.preemptors(att, at.Add(maxLag))) > 0 || att.job.userDid(att.placedAt(), at.Add(maxLag), restarted) ||
		att.job.wasSetAside(att.placedAt().Add(-maxLag), at.Add(maxLag)) {
		return
	}
	for _, later := range a.laterAttempts(att) {
		if again := later.startedAt(); !again.IsZero() && !att.job.userDid(att.placedAt().Add(-maxLag), again, changedInPlace, scaled) &&
			!att.job.mayRunAgain(lastCommand(att.members[i]).Ended, again) {
			a.reportBrokenPromise(8, att.job, "is never to be retried, crashed at %s and ran again at %s", at, again)
			return
		}
	}
}

// checkRestartsInPlace: the only member of a gang that Nomad is asked to restart starts again where it is.
func (a *audit) checkRestartsInPlace(att *attempt) {
	m := att.members[0]
	if att.solo() && len(att.members) == 1 && lastCommand(m).Ending == nomadtest.Restarted && m.Refused != "" {
		a.reportBrokenPromise(8, att.job, "was asked to restart in place, and its task was refused")
	}
}

// checkMigration: before its deadline, a drain takes one replica at a time, as the migrate block says.
// One that wasn't yet healthy when the drain began serves nobody, and may move at once.
func (a *audit) checkMigration(att *attempt) {
	movedAt := func(att *attempt) time.Time {
		m := att.members[0]
		at := interruptedAt(m)
		early := slices.ContainsFunc(a.troubles, func(d *nodeTrouble) bool {
			healthy := happenedBy(lastCommand(m).Started, d.from.Add(-2*minHealthyTime))
			return healthy && d.kind == drains && nomadtest.NodeID(d.node) == m.Node && d.overlaps(at, at) && at.Before(d.deadline)
		})
		if !early || a.interruptedForReservation(att, at, at) || a.askedToStop(att, m, at) || att.job.wasSetAside(att.placedAt().Add(-maxLag), at) || a.preempted(att, at) || a.preemptedAnyway(att, at.Add(-checkpointGrace-maxLag), at) {
			return time.Time{}
		}
		return at
	}
	at := movedAt(att)
	if !att.job.independent || !att.job.service || at.IsZero() {
		return
	}
	for _, other := range a.attemptsOf(att.job) {
		back := slices.ContainsFunc(a.laterAttempts(other), func(next *attempt) bool { return happenedBy(next.startedAt(), at) })
		if other.independentRank != att.independentRank && other.revision == att.revision && happenedBy(movedAt(other), at) && !back && !att.job.userDid(other.placedAt(), at, scaled) {
			a.reportBrokenPromise(8, att.job, "had replica %s stopped by a drain at %s, while %s was still moving", att.independentRank, at, other.independentRank)
			return
		}
	}
}

// preempted reports whether a job that may preempt an attempt was placed soon after a time.
func (a *audit) preempted(att *attempt, at time.Time) bool {
	return slices.ContainsFunc(a.preemptors(att, at), func(j *job) bool {
		return slices.ContainsFunc(a.attemptsOf(j), func(p *attempt) bool { return p.placedAt().After(at) && happenedBy(p.placedAt(), at.Add(2*maxLag)) })
	})
}

// checkStickyDisk: the only member of a gang that restarts on the same node gets the disk that it had.
// A job that is run again after its end starts with an empty one, and so does a replica that scaling has added.
func (a *audit) checkStickyDisk(att *attempt) {
	next := a.laterAttempts(att)
	if !att.job.sticky || len(next) == 0 || len(att.members) > 1 || len(next[0].members) > 1 {
		return
	}
	j, before, after := att.job, att.members[0], next[0].members[0]
	// Nomad calls a job dead whose only member has failed or is lost, so a submission then begins a new run.
	changedWhileDead := att.failed() && j.userDid(lastCommand(before).Started, after.Placed, changedInPlace) ||
		!before.OutOfTouch.IsZero() && j.userDid(before.OutOfTouch, after.Placed, changedInPlace)
	newRun := !att.workDoneAt(false).IsZero() || changedWhileDead || j.userDid(before.Placed, after.Placed, askedToRunAgain)
	rank, _ := strconv.Atoi(att.independentRank) // Only a replica's is used.
	scaledAway := j.independent && slices.ContainsFunc(j.actions, func(action userAction) bool {
		return action.kind == scaled && action.groups[0].count <= rank && action.at.After(before.Placed.Add(-maxLag)) && action.at.Before(after.Placed)
	})
	if newRun || scaledAway || len(before.Commands) == 0 || len(after.Commands) == 0 || before.Node != after.Node || happenedBy(before.Deleted, after.Placed) {
		return
	}
	if after.Inherits == "" || !strings.HasPrefix(before.Alloc, after.Inherits) {
		a.reportBrokenPromise(8, att.job, "has a sticky disk, and %.8s didn't get that of %.8s on the same node", after.Alloc, before.Alloc)
	}
}
