package life

import (
	"cmp"
	"math"
	"slices"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
)

// This file is about gang_rank_order = "topology". Ranks are chosen once, when the members are recorded. From
// then on only the record counts, so no later change to nodes, allocations or the config moves a rank.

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
	masterOrder := func(p Position) int {
		if !spec.Groups[p.Group].Ranked {
			return math.MaxInt
		}
		return p.Group
	}
	first := slices.MinFunc(order, func(i, j int) int {
		a, b := positions[i], positions[j]
		return cmp.Or(cmp.Compare(masterOrder(a), masterOrder(b)), slices.Compare(a.Path, b.Path), cmp.Compare(a.GPU, b.GPU))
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

func (g *Gang) positionOf(specIndex int, alloc *nomad.Alloc) Position {
	node := g.Nodes[alloc.NodeID]
	if node == nil {
		return Position{Group: specIndex, Path: []string{alloc.NodeID}}
	}
	var gpus []string
	for _, b := range alloc.Holdings.GPUs {
		gpus = append(gpus, b.UUID)
	}
	return PositionOf(specIndex, node, g.Levels, gpus)
}

// assignRanks puts the members of groups that are about to join a record into rank order. It removes the
// vacant ranks that it gives out from the record's groups.
func (g *Gang) assignRanks(r *record.Record, groups []record.Group) []record.Group {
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
		group.Members = append(group.Members, members[i])
		group.Ranks = append(group.Ranks, free.take(group.SpecIndex))
	}
	// What is still vacant stays on record.
	for i := range r.Current.Groups {
		group := &r.Current.Groups[i]
		group.Ranks = append(group.Ranks, free.vacant[group.SpecIndex]...)
		delete(free.vacant, group.SpecIndex)
	}
	return groups
}

// freeRanks holds the ranks that new members can have.
type freeRanks struct {
	// vacant has the ranks below next that members have left, in order, by their group in the jobspec.
	// Only that group gets them again, or the RANK of others would change with who is ranked.
	vacant map[int][]int
	next   int
}

// takeFreeRanks removes the vacant ranks from some groups, and returns them.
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

func (f *freeRanks) take(specIndex int) int {
	if vacant := f.vacant[specIndex]; len(vacant) > 0 {
		f.vacant[specIndex] = vacant[1:]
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
