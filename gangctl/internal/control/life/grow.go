package life

import (
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/gate"
)

// CanGrow reports whether members may be added now. They may not once one has finished, because a new version
// of the job would make Nomad place it again.
func (g *Gang) CanGrow() bool {
	return g.Phase() == record.Running && g.Admitted != nil && len(g.Record.Current.Growing) == 0 && len(g.preparingGroups()) == 0 &&
		len(g.Admitted.Mark.Groups) < gate.MaxMembers/8 &&
		g.CanShrink() && len(g.SurplusAllocs()) == 0
}

// Grow adds a group to the running job for each entry of a plan that wants members.
func (g *Gang) Grow(plan jobspec.Plan) *Action {
	r, admitted := g.EditRecord(), g.Admitted
	for i, group := range plan.Groups {
		if group.Want > 0 {
			number := len(admitted.Mark.Groups) + len(r.Current.Growing)
			r.Current.Growing = append(r.Current.Growing, jobspec.AddedGroupName(admitted.Spec.Groups[i].Name, number))
		}
	}
	r.Current.GrowingSince = g.Now
	return &Action{Save: r, Register: &JobVersion{Rewrite: Resize, From: admitted, Counts: g.wantedCounts(), Plan: plan}}
}

// finishGrowing makes members of the added groups' allocations once all of them are ready, or gives the growth
// up.
func (g *Gang) finishGrowing([]Member) *Action {
	current := &g.Record.Current
	if len(current.Growing) == 0 {
		return nil
	}
	var p placementProgress
	if g.IsCurrentAdmission(g.Job) {
		p = g.placementOf(slices.DeleteFunc(slices.Clone(g.Job.Mark.Groups), func(m jobspec.MarkedGroup) bool {
			return !slices.Contains(current.Growing, m.Name)
		}))
	}
	r := g.EditRecord()
	r.Current.Growing = nil
	switch {
	case !g.CanShrink():
		// The gang is finishing, and needs no more members.
	case p.wanted > 0 && p.ready == p.wanted && p.stopReason == nil:
		added := g.markPreparing(r, g.assignRanks(r, p.groups))
		r.Current.Groups = append(r.Current.Groups, added...)
	case p.wanted == 0, p.stopReason != nil, g.startTimedOut(current.GrowingSince), g.Settled && p.placed < p.wanted:
		g.backOff(r)
	default:
		return nil
	}
	return &Action{Save: r}
}

// addedButNeverRan reports whether a member that growth added has ended without having run a command. Such a
// member took none of the gang's work with it.
func (g *Gang) addedButNeverRan(m Member) bool { return g.addedAndYetToRun(m) && !m.Alloc.Live() }

// addedAndYetToRun reports whether a member that growth added is known to have run no command so far.
func (g *Gang) addedAndYetToRun(m Member) bool {
	group := g.SpecGroup(m.SpecIndex)
	if m.Alloc == nil || group == nil || group.Name == m.Group || m.Alloc.Lost() {
		return false
	}
	if g.needsRelease(m) {
		return !showsRelease(m)
	}
	return g.firstMainTaskStart(m).IsZero()
}

// areAdded reports whether all of some groups were added by growth, and so are not in the jobspec.
func (g *Gang) areAdded(groups []string) bool {
	return !slices.ContainsFunc(groups, func(name string) bool { return g.Spec().GroupIndex(name) >= 0 })
}
