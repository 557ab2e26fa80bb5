package life

import (
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/admission"
	"caravan/internal/gate"
)

// CanGrow reports whether members may be added now. A new version of the job would make Nomad
// place its finished members again.
func (g *Gang) CanGrow() bool {
	return g.Phase() == record.Running && g.Admitted != nil && len(g.Record.Current.Growing) == 0 && len(g.preparingGroups()) == 0 &&
		len(g.Admitted.Mark.Groups) < gate.MaxMembers/8 &&
		g.CanShrink() && len(g.SurplusAllocs()) == 0
}

// CanShrink reports whether members may be let go. Once one has finished, those that stay can no
// longer be counted on to do the others' work.
func (g *Gang) CanShrink() bool {
	return !slices.ContainsFunc(g.Members(), func(m Member) bool { return m.Succeeded })
}

// Grow adds a group for each entry of a plan that wants members.
func (g *Gang) Grow(plan jobspec.Plan) *Action {
	r, admitted := g.EditRecord(), g.Admitted
	for i, group := range plan.Groups {
		if group.Want > 0 {
			number := len(admitted.Mark.Groups) + len(r.Current.Growing)
			r.Current.Growing = append(r.Current.Growing, jobspec.AddedGroupName(admitted.Spec.Groups[i].Name, number))
		}
	}
	r.Current.GrowingSince = g.Now
	return &Action{Save: r, Register: &JobVersion{Rewrite: Resize, From: admitted, Counts: g.counts(), Plan: plan}}
}

// finishGrowing makes members of the added groups once those are ready, or gives them up.
func (g *Gang) finishGrowing([]Member) *Action {
	current := &g.Record.Current
	if len(current.Growing) == 0 {
		return nil
	}
	var p progress
	if g.IsCurrentAdmission(g.Job) {
		p = g.progress(slices.DeleteFunc(slices.Clone(g.Job.Mark.Groups), func(m jobspec.MarkedGroup) bool {
			return !slices.Contains(current.Growing, m.Name)
		}))
	}
	r := g.EditRecord()
	r.Current.Growing = nil
	switch {
	case !g.CanShrink():
		// The gang is finishing, and needs no more members.
	case p.wanted > 0 && p.ready == p.wanted && p.trouble == nil:
		added := g.prepare(r, g.ranked(r, p.groups))
		r.Current.Groups = append(r.Current.Groups, added...)
	case p.wanted == 0, p.trouble != nil, g.late(current.GrowingSince), g.Settled && p.placed < p.wanted:
		g.backOff(r)
	default:
		return nil
	}
	return &Action{Save: r}
}

// cameTooLate reports whether an added member has ended without having run a command. It has then
// taken none of the gang's work with it.
func (g *Gang) cameTooLate(m Member) bool {
	group := g.SpecGroup(m.SpecIndex)
	if m.Alloc == nil || group == nil || group.Name == m.Group || m.Alloc.Live() || m.Alloc.Lost() {
		return false
	}
	if g.stageOf(m.Group) != "" && g.keptBack(m) != "" && !g.runsUnreleased(m) {
		return !anyTask(m.Alloc, func(t nomad.Task) bool { return slices.Contains(t.Signals, admission.ReleaseSignal) })
	}
	return !slices.ContainsFunc(group.MainTasks(), func(task string) bool { return !m.Alloc.Tasks[task].Started.IsZero() })
}

// Shrink keeps so many members of each of the jobspec's groups.
func (g *Gang) Shrink(keep []int, reason string) *Action {
	r, left := g.EditRecord(), slices.Clone(keep)
	r.Current.ShrinkReason = reason
	for i := range r.Current.Groups {
		group := &r.Current.Groups[i]
		drop(r, group, min(len(group.Members), left[group.SpecIndex]))
		left[group.SpecIndex] -= len(group.Members)
	}
	r.Current.Growing = nil
	if r.Current.Shrinking = g.RanCommands(); r.Current.Shrinking {
		g.grantGrace(r)
	} else {
		r.Current.Dropped = nil
	}
	return &Action{Save: r}
}

// drop lets go of all but the first members of one of a record's groups.
func drop(r *record.Record, group *record.Group, keep int) {
	for _, m := range group.Members[keep:] {
		r.Current.Dropped = append(slices.Clip(r.Current.Dropped), m.Alloc)
	}
	group.Members = group.Members[:keep]
}

// finishShrinking waits for the members that were let go. If one of those that stay finishes first,
// their work is lost, and the gang must run again.
func (g *Gang) finishShrinking(members []Member) *Action {
	switch {
	case !g.Record.Current.Shrinking:
		return nil
	case g.cutShort():
		return g.Stop(record.Preempted, "members finished while others were being stopped to make room, so the work of those is not done")
	case len(g.SurplusAllocs()) > 0, slices.ContainsFunc(members, func(m Member) bool { return m.Alloc != nil && m.Alloc.Lost() }):
		// One that is out of touch may have finished unheard.
		return nil
	}
	r := g.EditRecord()
	r.Current.Shrinking, r.Current.Dropped, r.Current.GraceSignal, r.Current.StopAt = false, nil, "", time.Time{}
	return &Action{Save: r}
}

// cutShort reports whether a shrinking group has let go of a member with unfinished work, and one of
// those that stay had ended before it could take that over.
func (g *Gang) cutShort() bool {
	if !g.Record.Current.Shrinking {
		return false
	}
	members, deciding := g.Members(), g.Spec().GroupIndex(g.Spec().Options.Success)
	outsiders := g.outsiders()
	known := map[string]bool{}
	for _, alloc := range outsiders {
		known[gate.ShortID(alloc.ID)] = true
	}
	if slices.ContainsFunc(g.Record.Current.Dropped, func(id string) bool { return !known[id] }) {
		// Nomad has collected one, so nothing tells that it had left in time.
		return slices.ContainsFunc(members, func(m Member) bool { return m.Succeeded && (deciding < 0 || m.SpecIndex == deciding) })
	}
	return slices.ContainsFunc(outsiders, func(dropped *nomad.Alloc) bool {
		from := g.GroupOf(dropped)
		finished := g.succeeded(Member{SpecIndex: from, Alloc: dropped}) && !g.toldToSave(dropped)
		return !finished && (deciding < 0 || from == deciding) && slices.ContainsFunc(members, func(m Member) bool {
			return m.SpecIndex == from && m.Succeeded && (m.Alloc == nil || dropped.Live() || endedBefore(m.Alloc, dropped))
		})
	})
}

// endedBefore reports whether either the order in which Nomad heard of two ends, or the clocks of their
// nodes, put a's first. Word from a node can be late, and its clock can be wrong.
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

// dropAdded lets go of added members that the user's jobspec, submitted again, has stopped by
// not having their groups. The gang goes on without them, and may grow again.
func (g *Gang) dropAdded(members []Member) *Action {
	if g.Job.Form != jobspec.Held {
		return nil
	}
	for _, m := range members {
		if group := g.SpecGroup(m.SpecIndex); group != nil && group.Name != m.Group && !m.Succeeded {
			r := g.EditRecord()
			i := slices.IndexFunc(r.Current.Groups, func(stored record.Group) bool { return stored.Name == m.Group })
			drop(r, &r.Current.Groups[i], 0)
			r.Current.Groups[i].Stage, r.Current.Shrinking = "", true
			return &Action{Save: r}
		}
	}
	return nil
}

// counts is what each group of the admitted job should have.
func (g *Gang) counts() map[string]int {
	counts := map[string]int{}
	for _, group := range g.Admitted.Mark.Groups {
		if !slices.Contains(g.Record.Current.Growing, group.Name) {
			counts[group.Name] = 0
		}
	}
	for _, group := range g.Record.Current.Groups {
		counts[group.Name] = len(group.Members)
	}
	for _, group := range g.Admitted.Mark.Groups {
		if failed := g.failedInPlace(group.Name); failed > 0 {
			counts[group.Name] = min(counts[group.Name]+failed, group.Count)
		}
	}
	return counts
}

// SurplusAllocs returns the attempt's live allocations that are no members and aren't about to be.
func (g *Gang) SurplusAllocs() []*nomad.Alloc {
	return slices.DeleteFunc(g.outsiders(), func(a *nomad.Alloc) bool { return !a.Live() })
}

// outsiders is Surplus with those that have ended.
func (g *Gang) outsiders() []*nomad.Alloc {
	member := map[*nomad.Alloc]bool{}
	for _, m := range g.Members() {
		member[m.Alloc] = true
	}
	return slices.DeleteFunc(slices.Clone(g.AttemptAllocs()), func(a *nomad.Alloc) bool {
		return member[a] || slices.Contains(g.Record.Current.Growing, a.Group)
	})
}

// resize makes the job in Nomad agree with the record. A batch job that was submitted again
// stays held where it can, since Nomad would place its finished members again.
func (g *Gang) resize([]Member) *Action {
	if g.Admitted == nil {
		return nil
	}
	admitted, counts := g.Admitted, g.counts()
	differs := admitted.Mark.PlacementBlocked || slices.ContainsFunc(admitted.Mark.Groups, func(group jobspec.MarkedGroup) bool {
		count, fixed := counts[group.Name]
		return fixed && count != group.Count
	})
	readmit := g.Job.Form == jobspec.Held && g.Problem() == nil && admitted.Spec.Service()
	if !differs && !readmit {
		return nil
	}
	surplus := slices.DeleteFunc(g.SurplusAllocs(), func(a *nomad.Alloc) bool { return a.Leaving })
	if g.Job.Form == jobspec.Held && !readmit && len(surplus) == 0 {
		return nil
	}
	if action, wait := g.grace(surplus); wait {
		return action
	}
	if action, wait := g.shrinkByRank(surplus); wait {
		return action
	}
	grown := slices.ContainsFunc(g.Members(), func(m Member) bool { return !m.Succeeded && g.added([]string{m.Group}) })
	if !readmit && !g.CanShrink() && !grown {
		// A new version would place the finished members again, only for the gate to refuse them. A grown
		// gang must put up with that, since the held form lacks its added groups.
		if g.Job.Form == jobspec.Admitted {
			return g.hold(false)
		}
		return g.stop(surplus)
	}
	return &Action{Register: &JobVersion{Rewrite: Resize, From: admitted, Counts: counts}}
}
