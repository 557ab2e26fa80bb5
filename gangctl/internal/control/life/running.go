package life

import (
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

func (g *Gang) running() *Action {
	members := g.Members()
	if complete, index := g.complete(members); complete {
		return g.succeed(index)
	}
	if g.Job.Stop {
		return g.cancelled()
	}
	if action := g.updateInPlace(members); action != nil {
		return action
	}
	if g.changed() {
		return g.Stop(record.JobspecChanged, "the jobspec has changed")
	}
	steps := []func([]Member) *Action{g.dropAdded, g.watch, g.finishShrinking, g.recordSuccesses, g.leaveDrain}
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

// watch stops the gang if a member is in trouble.
func (g *Gang) watch(members []Member) *Action {
	var worst *trouble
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
			return g.End(record.Failed, g.describe(m.Alloc)+" has reached its max_run_duration")
		default:
			worst = graver(worst, g.troubleOf(m.Alloc))
		}
	}
	switch {
	case worst != nil && !live && g.Job.Form == jobspec.Held && g.LastSubmitted() > lastEnd && !g.Spec().Service():
		return g.Stop(record.Resubmitted, worst.reason)
	case worst != nil:
		return g.stopFor(worst)
	case missing == 0, g.awaitsEvents():
		return nil
	case live || g.Spec().Service():
		return g.Stop(record.Displaced, fmt.Sprintf("Nomad no longer has %d of %d members", missing, len(members)))
	}
	// They may all have succeeded, so running them again is not ours to decide.
	return g.End(record.Failed, fmt.Sprintf("Nomad collected %d of %d members before their results were read", missing, len(members)))
}

// recordSuccesses keeps what Nomad's garbage collection could take.
func (g *Gang) recordSuccesses(members []Member) *Action {
	if !slices.ContainsFunc(members, func(m Member) bool { return m.Succeeded && !m.recorded }) {
		return nil
	}
	r := g.EditRecord()
	for _, group := range r.Current.Groups {
		for i := range group.Members {
			group.Members[i].Succeeded, members = members[0].Succeeded, members[1:]
		}
	}
	return &Action{Save: r}
}

func (g *Gang) late(since time.Time) bool { return !g.Now.Before(since.Add(g.Timing.StartTimeout)) }

// LastSubmitted is the index of the job's latest registration.
func (g *Gang) LastSubmitted() uint64 { return max(g.Job.Index, g.Resubmitted) }
