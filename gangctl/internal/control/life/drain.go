package life

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

func (g *Gang) draining(alloc *nomad.Alloc) bool {
	node := g.Nodes[alloc.NodeID]
	return node != nil && node.DrainStrategy != nil
}

// MemberToDrain returns a member of a running service that must leave its draining node, or nil. Nomad's
// drainer wouldn't move it, because the drainer waits for a verdict on its health, which a gang's members may
// never get.
func (g *Gang) MemberToDrain() *nomad.Alloc {
	if g.Job == nil || g.Job.Spec == nil || g.Phase() != record.Running || !g.Spec().Service() ||
		!slices.ContainsFunc(g.AttemptAllocs(), g.draining) {
		return nil
	}
	for _, m := range g.Members() {
		if m.Alloc != nil && m.Alloc.Live() && !m.Alloc.Lost() && g.draining(m.Alloc) {
			return m.Alloc
		}
	}
	return nil
}

// leaveDrain stops a gang that has a MemberToDrain, unless it is a replica that must wait for its turn.
func (g *Gang) leaveDrain([]Member) *Action {
	alloc := g.MemberToDrain()
	if alloc == nil || g.AwaitsDrainTurn {
		return nil
	}
	action := g.Stop(record.Displaced, g.memberName(alloc)+" was stopped by a drain")
	// Nomad copies a disk between nodes only if it replaces an allocation that still runs.
	if g.Spec().MovedByController() && g.Spec().Groups[0].MigratesDisk() && g.RanCommands() {
		action.Save.Current.HandOverUntil = g.Now.Add(g.Timing.StartTimeout)
	}
	return action
}

// HandsOverDisk reports whether an allocation on a draining node is left running, so that Nomad can copy its
// disk to the allocation of the next attempt.
func (g *Gang) HandsOverDisk(alloc *nomad.Alloc) bool {
	return g.Record != nil && g.Now.Before(g.Record.Current.HandOverUntil) && g.Phase() != record.Done &&
		alloc.Live() && !alloc.Leaving && !alloc.Lost() && g.draining(alloc)
}

func (g *Gang) handsOverAnyDisk() bool { return slices.ContainsFunc(g.Allocs, g.HandsOverDisk) }

// DrainWaiters returns the replicas of a service that must stay on their draining nodes for now, so that no
// more replicas of a group are down than its migrate block allows.
func (g *Gang) DrainWaiters(replicas []DerivedJob) map[jobspec.Key]bool {
	waiters := map[jobspec.Key]bool{}
	for _, group := range g.drainGroups(replicas) {
		up, drained := map[int]bool{}, []DerivedJob(nil)
		for _, d := range replicas {
			if d.Group != group.Group || d.Number >= group.Count || !d.Active() || d.Phase() != record.Running {
				continue
			}
			// As in Nomad, a verdict of either kind counts: a replica that stays unhealthy stalls no drain.
			if slices.ContainsFunc(d.Members(), func(m Member) bool { return m.Alloc != nil && m.Alloc.Healthy != nil }) {
				up[d.Number] = true
				if d.MemberToDrain() != nil {
					drained = append(drained, d)
				}
			}
		}
		// Replicas that are not yet up don't count as available, so they can move at once.
		spare := *cmp.Or(cmp.Or(group.Migrate, &api.MigrateStrategy{}).MaxParallel, new(1)) - (group.Count - len(up))
		for i, d := range drained {
			if i >= spare {
				waiters[d.Key()] = true
			}
		}
	}
	return waiters
}

// drainGroups returns the groups whose replicas take turns. If the jobspec that was submitted last is invalid,
// it makes them up from the replicas that exist, which then move one at a time.
func (g *Gang) drainGroups(replicas []DerivedJob) []jobspec.DerivedGroup {
	if g.Problem() == nil {
		return g.DerivedGroups()
	}
	counts := map[string]int{}
	for _, d := range replicas {
		if d.Active() {
			counts[d.Group] = max(counts[d.Group], d.Number+1)
		}
	}
	var groups []jobspec.DerivedGroup
	for name, count := range counts {
		groups = append(groups, jobspec.DerivedGroup{DerivedID: jobspec.DerivedID{Group: name}, Count: count})
	}
	return groups
}
