package life

import (
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// nextWhileRunning ends a gang that has finished, stops one that is broken or changed, and otherwise opens its
// gates, releases its commands and resizes it.
func (g *Gang) nextWhileRunning() *Action {
	members := g.Members()
	if complete, index := g.succeededAsWhole(members); complete {
		return g.endAsSucceeded(index)
	}
	if g.Job.Stop {
		return g.endAsCancelled()
	}
	if action := g.updateInPlace(members); action != nil {
		return action
	}
	if g.jobspecChanged() {
		return g.Stop(record.JobspecChanged, "the jobspec has changed")
	}
	steps := []func([]Member) *Action{g.dropAddedMembers, g.stopIfBroken, g.finishShrinking, g.recordSuccesses, g.stopIfReplaced, g.stopIfAsked, g.leaveDrain}
	// Nothing starts while it is unknown what has become of a member.
	if !slices.ContainsFunc(members, func(m Member) bool { return m.Alloc == nil && !m.Succeeded }) {
		steps = append(steps, g.openGates, g.release, g.resize, g.finishGrowing)
	}
	for _, step := range steps {
		if action := step(members); action != nil {
			return action
		}
	}
	return nil
}

// stopIfBroken stops the gang if a member has failed, was taken away or is missing.
func (g *Gang) stopIfBroken(members []Member) *Action {
	var worst *stopReason
	missing, lastEnd, live := 0, uint64(0), false
	for _, m := range members {
		if m.Alloc != nil {
			lastEnd, live = max(lastEnd, m.Alloc.EndIndex), live || m.Alloc.Live()
		}
		switch {
		case m.Succeeded:
		case m.Alloc == nil:
			missing++
		case m.Alloc.TimedOut:
			return g.EndBy(record.EndedByWalltime, record.Failed, g.memberName(m.Alloc)+" has reached its max_run_duration")
		default:
			worst = decisive(worst, g.stopReasonOf(m.Alloc))
		}
	}
	switch {
	case worst != nil && !live && g.Job.Form == jobspec.Held && g.submittedAfter(lastEnd) && !g.Spec().Service():
		return g.Stop(record.Resubmitted, worst.text)
	case worst != nil:
		return g.stopFor(worst)
	case missing == 0, g.awaitsEvents():
		return nil
	case live || g.Spec().Service():
		return g.Stop(record.Displaced, fmt.Sprintf("Nomad no longer has %d of %d members", missing, len(members)))
	}
	// The collected members may all have succeeded, so only the user may run them again.
	return g.End(record.Failed, fmt.Sprintf("Nomad collected %d of %d members before their results were read", missing, len(members)))
}

// recordSuccesses copies the successes of members into the record, before Nomad can collect their allocations.
func (g *Gang) recordSuccesses(members []Member) *Action {
	if !slices.ContainsFunc(members, func(m Member) bool { return m.Succeeded && !m.recorded }) {
		return nil
	}
	r := g.EditRecord()
	for _, group := range r.Current.Groups {
		for i := range group.Members {
			group.Members[i].Succeeded = members[0].Succeeded
			members = members[1:]
		}
	}
	return &Action{Save: r}
}
