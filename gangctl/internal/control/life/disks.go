package life

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
)

func (g *Gang) keepsDisks() bool {
	return slices.ContainsFunc(g.Job.Spec.Groups, func(group jobspec.Group) bool { return group.KeepsDisk() })
}

// earlierDisks returns, by a member's index, the allocation of an earlier attempt that has the member's sticky
// disk. Allocations that were made after the Raft index since belong to the current attempt.
func (g *Gang) earlierDisks(group *jobspec.Group, since uint64) map[int]*nomad.Alloc {
	if !group.KeepsDisk() {
		return nil
	}
	earlier := g.Predecessors
	// A job that is run again after its end starts with empty disks, as under Nomad.
	if g.Record != nil && g.Record.PreviousRoom != nil {
		earlier = slices.Concat(earlier, g.Allocs)
	}
	disks := map[int]*nomad.Alloc{}
	var added []*nomad.Alloc
	for _, alloc := range earlier {
		// Only an allocation that got past its gate has taken the data over.
		passed := anyTask(alloc, func(t nomad.Task) bool { return !t.Started.IsZero() })
		if task, gated := alloc.Tasks[names.GateTask]; gated {
			passed = task.Succeeded()
		}
		switch {
		case alloc.CreateIndex > since || !passed:
		case alloc.Group == group.Name:
			disks[alloc.Number] = alloc
		case g.wasAddedTo(group, alloc):
			added = append(added, alloc)
		}
	}
	// The disks of added members go to the indexes that the group itself didn't have.
	slices.SortFunc(added, func(a, b *nomad.Alloc) int {
		return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), a.Number-b.Number)
	})
	for number := 0; len(added) > 0; number++ {
		if !g.Record.PreviousRoom.HadMember(group.Name, number) {
			disks[number], added = added[0], added[1:]
		}
	}
	return disks
}

// wasAddedTo reports whether an allocation was a member that growth had added to a group, when the
// last attempt ended.
func (g *Gang) wasAddedTo(group *jobspec.Group, alloc *nomad.Alloc) bool {
	if g.Record == nil || g.Record.PreviousRoom == nil {
		return false
	}
	previous := g.Record.PreviousRoom
	return alloc.CreateIndex > previous.Since && previous.HadMember(alloc.Group, alloc.Number) &&
		jobspec.IsAddedTo(group.Name, alloc.Group) && g.Job.Spec.GroupIndex(alloc.Group) < 0
}

// previousDiskOfSolo returns jobspec.Plan.Previous for the coming attempt.
func (g *Gang) previousDiskOfSolo() string {
	if !g.Job.Spec.Solo() || g.handsOverAnyDisk() {
		return ""
	}
	if disk := g.earlierDisks(&g.Job.Spec.Groups[0], ^uint64(0))[0]; disk != nil {
		return gate.ShortID(disk.ID)
	}
	return ""
}

// assignDisks gives each member of a group the disk of its own index if that is on its node, or else one that
// another index has left there. taken maps a member's allocation to the one whose disk it gets, and left has
// the disks that nobody gets.
func (g *Gang) assignDisks(members []Member, specIndex int) (taken map[*nomad.Alloc]*nomad.Alloc, left []*nomad.Alloc) {
	group := g.SpecGroup(specIndex)
	if group == nil || !group.KeepsDisk() {
		return nil, nil
	}
	disks := g.earlierDisks(group, max(g.Record.Current.HeldIndex, g.Record.Current.LastAllocIndex))
	if g.Spec().Options.RanksByTopology {
		return g.assignDisksByRank(members, specIndex, disks)
	}
	taken = map[*nomad.Alloc]*nomad.Alloc{}
	var without []*nomad.Alloc
	for _, m := range members {
		switch {
		case m.Alloc == nil || m.Group != group.Name:
		case m.Alloc.Replaces != "" && group.MigratesDisk():
			// Nomad has moved it.
			delete(disks, m.Alloc.Number)
		case disks[m.Alloc.Number] != nil && disks[m.Alloc.Number].NodeID == m.Alloc.NodeID:
			taken[m.Alloc] = disks[m.Alloc.Number]
			delete(disks, m.Alloc.Number)
		default:
			without = append(without, m.Alloc)
		}
	}
	for number := range group.Count {
		disk := disks[number]
		if disk == nil {
			continue
		}
		if i := slices.IndexFunc(without, func(a *nomad.Alloc) bool { return a.NodeID == disk.NodeID }); i >= 0 {
			taken[without[i]] = disk
			without = slices.Delete(without, i, i+1)
		} else {
			left = append(left, disk)
		}
	}
	return taken, left
}

// DiskWarnings returns a warning for each group of a running gang that has started without its data.
func (g *Gang) DiskWarnings() []string {
	var warnings []string
	for specIndex, group := range g.Spec().Groups {
		if !group.KeepsDisk() {
			continue
		}
		for _, m := range g.Members() {
			if trouble := diskTrouble(m); m.SpecIndex == specIndex && trouble != "" {
				warnings = append(warnings, fmt.Sprintf("%s started without the data of its ephemeral_disk: %.300s", g.memberName(m.Alloc), trouble))
				break
			}
		}
		if _, left := g.assignDisks(g.Members(), specIndex); len(left) > 0 {
			warnings = append(warnings, fmt.Sprintf("%d members of group %q started on other nodes, without the data of their ephemeral_disk; "+
				"that of %s is in allocation %.8s", len(left), group.Name, g.memberName(left[0]), left[0].ID))
		}
	}
	return warnings
}

func diskTrouble(m Member) (trouble string) {
	if m.Alloc != nil {
		for _, task := range m.Alloc.Tasks {
			trouble = max(trouble, task.DiskTrouble)
		}
	}
	return trouble
}

// assignDisksByRank is assignDisks for ranks that go by topology. A node's members take its disks in the order
// of the ranks, so a gang that starts again on the same nodes finds each rank's data with that rank.
func (g *Gang) assignDisksByRank(members []Member, specIndex int, disks map[int]*nomad.Alloc) (taken map[*nomad.Alloc]*nomad.Alloc, left []*nomad.Alloc) {
	// An earlier and larger attempt may have left more disks. Those are handed out last.
	age := func(disk *nomad.Alloc) int {
		if previous := g.Record.PreviousRoom; previous != nil && disk.CreateIndex <= previous.Since {
			return 1
		}
		return 0
	}
	group, taken := g.SpecGroup(specIndex), map[*nomad.Alloc]*nomad.Alloc{}
	// Members that growth added had the higher ranks, whatever their GPUs.
	addedAt := func(disk *nomad.Alloc) uint64 {
		if disk.Group == group.Name {
			return 0
		}
		return disk.CreateIndex
	}
	left = slices.SortedFunc(maps.Values(disks), func(a, b *nomad.Alloc) int {
		return cmp.Or(age(a)-age(b), cmp.Compare(addedAt(a), addedAt(b)), g.positionOf(specIndex, a).GPU-g.positionOf(specIndex, b).GPU, a.Number-b.Number)
	})
	for _, m := range members {
		if m.Alloc == nil || m.Group != group.Name {
			continue
		}
		if m.Alloc.Replaces != "" && group.MigratesDisk() {
			// Nomad has moved it.
			left = slices.DeleteFunc(left, func(disk *nomad.Alloc) bool { return disk.Number == m.Alloc.Number })
		} else if i := slices.IndexFunc(left, func(disk *nomad.Alloc) bool { return disk.NodeID == m.Alloc.NodeID }); i >= 0 {
			taken[m.Alloc] = left[i]
			left = slices.Delete(left, i, i+1)
		}
	}
	return taken, slices.DeleteFunc(left, func(disk *nomad.Alloc) bool { return disk.Number >= group.Count })
}
