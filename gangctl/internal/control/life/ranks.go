package life

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
)

// This file has gang_rank_order = "topology". Ranks are chosen once, when members are recorded. From
// then on only the record counts, so no later change to nodes, allocations or the config moves one.

// Position is where a member runs.
type Position struct {
	// Group is an index into the jobspec's groups.
	Group int
	// Path has the node's domain at each level of the topology, widest first, and ends with the node.
	Path []string
	// GPU is the lowest index of the member's GPUs, or -1.
	GPU int
}

// PositionOf describes a member with some GPUs, given by UUID. levels is as in Gang.Levels.
func PositionOf(group int, node *nomad.Node, levels, gpus []string) Position {
	p := Position{Group: group, GPU: -1}
	for _, level := range levels {
		domain, _ := fit.Resolve(level, node) // The nodes without a value count as one domain.
		p.Path = append(p.Path, domain)
	}
	p.Path = append(p.Path, node.Name, node.ID)
	for _, uuid := range gpus {
		if i := node.GPUIndex(uuid); i >= 0 && (p.GPU < 0 || node.GPUs[i].Index < p.GPU) {
			p.GPU = node.GPUs[i].Index
		}
	}
	return p
}

// TopologyOrder returns the indexes of some positions in the order of their ranks. Those of each domain
// and each node are consecutive, and a node's go by GPU. Equal positions keep their order.
//
// The first is a member of the first ranked group, since that is where jobs put their master.
func TopologyOrder(spec *jobspec.Spec, positions []Position) []int {
	if len(positions) == 0 {
		return nil
	}
	order := make([]int, len(positions))
	for i := range order {
		order[i] = i
	}
	claim := func(p Position) int {
		if !spec.Groups[p.Group].Ranked {
			return math.MaxInt
		}
		return p.Group
	}
	first := slices.MinFunc(order, func(i, j int) int {
		a, b := positions[i], positions[j]
		return cmp.Or(cmp.Compare(claim(a), claim(b)), slices.Compare(a.Path, b.Path), cmp.Compare(a.GPU, b.GPU))
	})
	// The more domains a member shares with the first, the earlier it comes.
	nearness := make([]int, len(positions))
	for i, p := range positions {
		for level, domain := range positions[first].Path {
			if level >= len(p.Path) || p.Path[level] != domain {
				break
			}
			nearness[i]++
		}
	}
	nearness[first]++
	slices.SortStableFunc(order, func(i, j int) int {
		a, b := positions[i], positions[j]
		return cmp.Or(cmp.Compare(nearness[j], nearness[i]), slices.Compare(a.Path, b.Path), cmp.Compare(a.GPU, b.GPU))
	})
	return order
}

func (g *Gang) positionOf(from int, alloc *nomad.Alloc) Position {
	node := g.Nodes[alloc.NodeID]
	if node == nil {
		return Position{Group: from, Path: []string{alloc.NodeID}}
	}
	var gpus []string
	for _, b := range alloc.Holdings.GPUs {
		gpus = append(gpus, b.UUID)
	}
	return PositionOf(from, node, g.Levels, gpus)
}

// ranked returns groups that are about to join those of a record, each with its members in rank order.
// Vacant ranks that it gives out are taken off the record's groups.
func (g *Gang) ranked(r *record.Record, groups []record.Group) []record.Group {
	if !g.Spec().Options.RanksByTopology {
		return groups
	}
	var positions []Position
	var members []record.Member
	var owners []*record.Group
	for i := range groups {
		group := &groups[i]
		for _, alloc := range g.PlacedAllocs(group.Name)[:len(group.Members)] {
			positions, owners = append(positions, g.positionOf(group.SpecIndex, alloc)), append(owners, group)
		}
		members, group.Members = append(members, group.Members...), nil
	}
	free := takeFreeRanks(r.Current.Groups)
	for _, i := range TopologyOrder(g.Spec(), positions) {
		group := owners[i]
		group.Members, group.Ranks = append(group.Members, members[i]), append(group.Ranks, free.take(group.SpecIndex))
	}
	// What is still vacant stays on record.
	for i := range r.Current.Groups {
		group := &r.Current.Groups[i]
		group.Ranks = append(group.Ranks, free.vacant[group.SpecIndex]...)
		delete(free.vacant, group.SpecIndex)
	}
	return groups
}

// freeRanks are those that new members can have.
type freeRanks struct {
	// vacant has the ranks below next that members have left, in order, by their group in the jobspec.
	// Only that group gets them again, or the RANK of others would change with who is ranked.
	vacant map[int][]int
	next   int
}

// takeFreeRanks leaves each group only the ranks of its members.
func takeFreeRanks(groups []record.Group) *freeRanks {
	free := &freeRanks{vacant: map[int][]int{}, next: rankCount(groups)}
	for i := range groups {
		group := &groups[i]
		held := min(len(group.Members), len(group.Ranks))
		for _, rank := range group.Ranks[held:] {
			if rank < free.next {
				free.vacant[group.SpecIndex] = append(free.vacant[group.SpecIndex], rank)
			}
		}
		slices.Sort(free.vacant[group.SpecIndex])
		group.Ranks = group.Ranks[:held:held]
	}
	return free
}

func (f *freeRanks) take(from int) int {
	if vacant := f.vacant[from]; len(vacant) > 0 {
		f.vacant[from] = vacant[1:]
		return vacant[0]
	}
	f.next++
	return f.next - 1
}

// rankCount is one more than the highest rank that a member has.
func rankCount(groups []record.Group) int {
	count, position := 0, 0
	for _, group := range groups {
		for i := range group.Members {
			count = max(count, group.RankOf(i, position)+1)
			position++
		}
	}
	return count
}

// rankOf returns the rank of an allocation that was ranked by topology, or else -1.
func (g *Gang) rankOf(alloc *nomad.Alloc) int {
	if g.Record == nil {
		return -1
	}
	for _, group := range g.Record.Current.Groups {
		if group.Name == alloc.Group && group.Ranks != nil {
			if i := slices.IndexFunc(group.Members, func(m record.Member) bool { return m.Alloc == gate.ShortID(alloc.ID) }); i >= 0 {
				return group.Ranks[i]
			}
		}
	}
	return -1
}

// shareDisksByRank is shareDisks. A node's members take its disks in the order of the ranks, theirs and
// the former owners', so a gang that starts again on the same nodes finds each rank's data with that rank.
func (g *Gang) shareDisksByRank(members []Member, from int, disks map[int]*nomad.Alloc) (taken map[*nomad.Alloc]*nomad.Alloc, left []*nomad.Alloc) {
	// A larger attempt before the last may have left more disks. Those come last.
	age := func(disk *nomad.Alloc) int {
		if former := g.Record.PreviousRoom; former != nil && disk.CreateIndex <= former.Since {
			return 1
		}
		return 0
	}
	group, taken := g.SpecGroup(from), map[*nomad.Alloc]*nomad.Alloc{}
	// Members that growth added had the higher ranks, whatever their GPUs.
	addedAt := func(disk *nomad.Alloc) uint64 {
		if disk.Group == group.Name {
			return 0
		}
		return disk.CreateIndex
	}
	left = slices.SortedFunc(maps.Values(disks), func(a, b *nomad.Alloc) int {
		return cmp.Or(age(a)-age(b), cmp.Compare(addedAt(a), addedAt(b)), g.positionOf(from, a).GPU-g.positionOf(from, b).GPU, a.Number-b.Number)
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

// memberIndexes is record.Former.Indexes for the current attempt.
func (g *Gang) memberIndexes() map[string]record.BitSet {
	if !g.Spec().Options.RanksByTopology {
		return nil
	}
	indexes := map[string]record.BitSet{}
	for _, m := range g.Members() {
		if m.Alloc != nil {
			set := indexes[m.Group]
			set.Add(m.Alloc.Number)
			indexes[m.Group] = set
		}
	}
	return indexes
}

// A lower count makes Nomad stop a group's highest indexes, which under this order aren't its highest
// ranks. So such a group shrinks in three steps: the job is closed to new allocations, those that must go
// are stopped one by one, and the job opens again with the lower count.

// shrinkByRank returns the first two steps. wait says that the third isn't due.
func (g *Gang) shrinkByRank(surplus []*nomad.Alloc) (action *Action, wait bool) {
	if !slices.ContainsFunc(surplus, func(a *nomad.Alloc) bool { return g.keepsRankedMembers(a.Group) }) {
		return nil, false
	}
	if job := g.Job; job.Form == jobspec.Admitted && !job.Mark.PlacementBlocked {
		return &Action{Register: &JobVersion{Rewrite: BlockPlacement, From: job}}, true
	}
	return g.stop(surplus), true
}

func (g *Gang) keepsRankedMembers(name string) bool {
	return slices.ContainsFunc(g.Record.Current.Groups, func(group record.Group) bool {
		return group.Name == name && group.Ranks != nil && len(group.Members) > 0
	})
}

// failedInPlace counts the allocations of a service's group that have failed as they were let go. Nomad
// goes on counting those, and would stop a member in place of each.
func (g *Gang) failedInPlace(group string) int {
	if !g.Spec().Service() || !g.keepsRankedMembers(group) {
		return 0
	}
	count := 0
	for _, alloc := range g.outsiders() {
		if alloc.Group == group && alloc.Status == api.AllocClientStatusFailed && alloc.Why == "" {
			count++
		}
	}
	return count
}
