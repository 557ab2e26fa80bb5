package life

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
)

// CanShrink reports whether members may be dropped. Once one has finished, those that stay can no longer be
// counted on to do the work of the others.
func (g *Gang) CanShrink() bool {
	return !slices.ContainsFunc(g.Members(), func(m Member) bool { return m.Succeeded })
}

// Shrink drops members, so that each of the jobspec's groups has at most the number that keep gives for it.
func (g *Gang) Shrink(keep []int, reason string) *Action {
	r, left := g.EditRecord(), slices.Clone(keep)
	r.Current.ShrinkReason = reason
	for i := range r.Current.Groups {
		group := &r.Current.Groups[i]
		dropMembers(r, group, min(len(group.Members), left[group.SpecIndex]))
		left[group.SpecIndex] -= len(group.Members)
	}
	r.Current.Growing = nil
	r.Current.Shrinking = g.RanCommands()
	if r.Current.Shrinking {
		g.grantGrace(r)
	} else {
		r.Current.Dropped = nil
	}
	return &Action{Save: r}
}

// dropMembers removes all but the first keep members from one of a record's groups.
func dropMembers(r *record.Record, group *record.Group, keep int) {
	for _, m := range group.Members[keep:] {
		r.Current.Dropped = append(slices.Clip(r.Current.Dropped), m.Alloc)
	}
	group.Members = group.Members[:keep]
}

// finishShrinking waits for the dropped members to exit. If a member that stays finishes first, nobody has
// taken over their work, and the gang must run again.
func (g *Gang) finishShrinking(members []Member) *Action {
	switch {
	case !g.Record.Current.Shrinking:
		return nil
	case slices.ContainsFunc(g.nonMembers(), g.mayNeverRun):
		// Only its end tells whether it has taken any work with it.
		return nil
	case g.shrinkLostWork():
		return g.Stop(record.Preempted, "members finished while others were being stopped to make room, so the work of those is not done")
	case len(g.SurplusAllocs()) > 0, slices.ContainsFunc(members, func(m Member) bool { return m.Alloc != nil && m.Alloc.Lost() }):
		// A member whose node doesn't answer may have finished without Nomad knowing.
		return nil
	}
	r := g.EditRecord()
	r.Current.Shrinking, r.Current.Dropped = false, nil
	r.Current.GraceSignal, r.Current.StopAt = "", time.Time{}
	return &Action{Save: r}
}

// mayNeverRun reports whether an allocation that growth added has yet to end, and has run no command so far. It is for
// one that is no member, and so is about to be stopped.
func (g *Gang) mayNeverRun(alloc *nomad.Alloc) bool {
	return alloc.Live() && g.areAdded([]string{alloc.Group}) && g.addedAndYetToRun(Member{Group: alloc.Group, SpecIndex: g.GroupOf(alloc), Alloc: alloc})
}

// shrinkLostWork reports whether a dropped member had unfinished work, and a member of its group that stays
// had ended before it could take that work over.
func (g *Gang) shrinkLostWork() bool {
	if !g.Record.Current.Shrinking {
		return false
	}
	members, deciding := g.Members(), g.Spec().GroupIndex(g.Spec().Options.Success)
	outsiders := g.nonMembers()
	known := map[string]bool{}
	for _, alloc := range outsiders {
		known[gate.ShortID(alloc.ID)] = true
	}
	if slices.ContainsFunc(g.Record.Current.Dropped, func(id string) bool { return !known[id] }) {
		// Nomad has collected a dropped member, so nothing proves that it had left in time.
		return slices.ContainsFunc(members, func(m Member) bool { return m.Succeeded && (deciding < 0 || m.SpecIndex == deciding) })
	}
	return slices.ContainsFunc(outsiders, func(dropped *nomad.Alloc) bool {
		specIndex := g.GroupOf(dropped)
		former := Member{Group: dropped.Group, SpecIndex: specIndex, Alloc: dropped}
		if !slices.Contains(g.Record.Current.Dropped, gate.ShortID(dropped.ID)) && !g.mainTaskStarted(former) {
			// Nomad has placed it alone, in the stead of a member that had finished, and the gate lets it do no work.
			return false
		}
		finished := g.memberSucceeded(former) && !g.gotGraceSignal(dropped)
		return !finished && !g.addedButNeverRan(former) && (deciding < 0 || specIndex == deciding) && slices.ContainsFunc(members, func(m Member) bool {
			return m.SpecIndex == specIndex && m.Succeeded && (m.Alloc == nil || dropped.Live() || endedBefore(m.Alloc, dropped))
		})
	})
}

// endedBefore reports whether a may have ended before b, going by either the order in which Nomad heard of the
// ends or the clocks of the nodes. Neither is enough alone: a report can be late, and a clock can be wrong.
func endedBefore(a, b *nomad.Alloc) bool {
	end := func(alloc *nomad.Alloc) (last time.Time) {
		for _, task := range alloc.Tasks {
			if task.Finished.After(last) {
				last = task.Finished
			}
		}
		return last
	}
	return a.EndIndex <= b.EndIndex || end(a).Before(end(b))
}

// dropAddedMembers drops the members that growth had added, after the user has submitted the jobspec again.
// That lacks their groups, so Nomad stops them. The gang goes on without them, and may grow again.
func (g *Gang) dropAddedMembers(members []Member) *Action {
	if g.Job.Form != jobspec.Held {
		return nil
	}
	for _, m := range members {
		if group := g.SpecGroup(m.SpecIndex); group != nil && group.Name != m.Group && !m.Succeeded {
			r := g.EditRecord()
			i := slices.IndexFunc(r.Current.Groups, func(stored record.Group) bool { return stored.Name == m.Group })
			dropMembers(r, &r.Current.Groups[i], 0)
			r.Current.Shrinking = true
			return &Action{Save: r}
		}
	}
	return nil
}
