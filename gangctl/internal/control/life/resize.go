package life

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// resize makes the counts of the job in Nomad agree with the record. A batch job that was submitted again
// stays held where it can, since Nomad would otherwise place its finished members again.
func (g *Gang) resize([]Member) *Action {
	if g.Admitted == nil {
		return nil
	}
	admitted, counts := g.Admitted, g.wantedCounts()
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
	if action, wait := g.awaitGrace(surplus); wait {
		return action
	}
	if action, wait := g.shrinkByRank(surplus); wait {
		return action
	}
	grown := slices.ContainsFunc(g.Members(), func(m Member) bool { return !m.Succeeded && g.areAdded([]string{m.Group}) })
	if !readmit && !g.CanShrink() && !grown {
		// A new version would place the finished members again, only for the gate to refuse them. That can't
		// be avoided for a grown gang, whose added groups the held form lacks.
		if g.Job.Form == jobspec.Admitted {
			return g.holdDuringAttempt()
		}
		return g.stopAllocs(surplus)
	}
	return &Action{Register: &JobVersion{Rewrite: Resize, From: admitted, Counts: counts}}
}

// wantedCounts returns the count that each group of the admitted job should have. It leaves out the groups
// that are still being added.
func (g *Gang) wantedCounts() map[string]int {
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
		if failed := g.failedWhileLeaving(group.Name); failed > 0 {
			counts[group.Name] = min(counts[group.Name]+failed, group.Count)
		}
	}
	return counts
}

// SurplusAllocs returns the attempt's live allocations that are not members, and are not about to become
// members.
func (g *Gang) SurplusAllocs() []*nomad.Alloc {
	return slices.DeleteFunc(g.nonMembers(), func(a *nomad.Alloc) bool { return !a.Live() })
}

// nonMembers returns the SurplusAllocs together with those that have ended.
func (g *Gang) nonMembers() []*nomad.Alloc {
	member := map[*nomad.Alloc]bool{}
	for _, m := range g.Members() {
		member[m.Alloc] = true
	}
	return slices.DeleteFunc(slices.Clone(g.AttemptAllocs()), func(a *nomad.Alloc) bool {
		return member[a] || slices.Contains(g.Record.Current.Growing, a.Group)
	})
}

// shrinkByRank stops surplus allocations where ranks go by topology. A lower count makes Nomad stop a group's
// highest indexes, which then aren't its highest ranks. So such a group shrinks in three steps: placement is
// blocked, the surplus allocations are stopped one by one, and the job is registered with the lower count.
// shrinkByRank returns the first two steps, and wait says that the third isn't due yet.
func (g *Gang) shrinkByRank(surplus []*nomad.Alloc) (action *Action, wait bool) {
	if !slices.ContainsFunc(surplus, func(a *nomad.Alloc) bool { return g.keepsRankedMembers(a.Group) }) {
		return nil, false
	}
	if job := g.Job; job.Form == jobspec.Admitted && !job.Mark.PlacementBlocked {
		return &Action{Register: &JobVersion{Rewrite: BlockPlacement, From: job}}, true
	}
	return g.stopAllocs(surplus), true
}

// keepsRankedMembers reports whether a group still has members whose ranks go by topology.
func (g *Gang) keepsRankedMembers(name string) bool {
	return slices.ContainsFunc(g.Record.Current.Groups, func(group record.Group) bool {
		return group.Name == name && group.Ranks != nil && len(group.Members) > 0
	})
}

// failedWhileLeaving counts the dropped allocations of a service's group that failed before they were stopped.
// Nomad goes on counting those until it collects them, and would stop a member in place of each.
func (g *Gang) failedWhileLeaving(group string) int {
	if !g.Spec().Service() || !g.keepsRankedMembers(group) {
		return 0
	}
	count := 0
	for _, alloc := range g.nonMembers() {
		if alloc.Group == group && alloc.Status == api.AllocClientStatusFailed && alloc.LeavingReason == "" && !alloc.Collected {
			count++
		}
	}
	return count
}
