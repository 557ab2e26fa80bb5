// Package pin turns the scheduler's choice of nodes and GPUs into constraints for Nomad.
//
// All members of a group share its constraints, so those can only name sets, which Nomad may
// divide as it likes. A group alone always fits its sets, but it can take room that was meant
// for another. Where that could happen, the groups are placed in stages behind the closed gate,
// and where no order is safe, shares are pinned to slices. So are shares that must be on different
// GPUs, if one GPU could hold two of them.
package pin

import (
	"maps"
	"slices"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// Choice is the scheduler's choice for a gang.
type Choice struct {
	Nodes   []sched.Node
	Members []sched.Member
	// SliceMilli is the slice size of each variant of each group.
	SliceMilli [][]int
	// Room has what is free before the gang is placed, for each node with a member.
	Room map[int]sched.NodeRoom
	// Distinct has the groups whose shares are on different GPUs, and are to stay so.
	Distinct map[int]bool
}

// Pins is how to get a Choice placed.
type Pins struct {
	// Stages are registered in order, each once the one before is placed.
	Stages [][]jobspec.GroupPlan
	// SliceNodes are the nodes whose slices must be given to UseSlices.
	SliceNodes []int

	choice Choice
	groups []*group
}

// Plan works out the pins of a choice.
func Plan(choice Choice) *Pins {
	p := &Pins{choice: choice, groups: tally(choice)}
	p.keepDistinct()
	layers, stuck := p.layers()
	if len(stuck) > 0 {
		p.pinSharedGPUs()
		layers, stuck = p.layers()
	}
	p.SliceNodes = p.sliceNodes()
	placed := make([]map[int]int, len(p.groups))
	for i := range placed {
		placed[i] = map[int]int{}
	}
	stage := func(groups []*group, on func(node int) bool) {
		for _, g := range groups {
			for node, count := range g.members {
				if on(node) {
					placed[g.index][node] = count
				}
			}
		}
		p.Stages = append(p.Stages, p.stage(placed))
	}
	// Once a node has all its members, a later one that strays there takes nobody's room.
	for _, contested := range p.contested(stuck) {
		stage(stuck, func(node int) bool { return node == contested })
	}
	for _, layer := range slices.Insert(layers, 0, stuck) {
		if slices.ContainsFunc(layer, func(g *group) bool { return len(placed[g.index]) < len(g.members) }) {
			stage(layer, func(int) bool { return true })
		}
	}
	return p
}

// NeedsNodesToItself reports whether nothing else may be placed on the gang's nodes meanwhile: Nomad may
// divide the members otherwise than chosen, or they need particular slices.
func (p *Pins) NeedsNodesToItself() bool {
	return len(p.SliceNodes) > 0 || slices.ContainsFunc(p.groups, p.loose)
}

// stage returns the plan that has the given members placed.
func (p *Pins) stage(placed []map[int]int) []jobspec.GroupPlan {
	plans := make([]jobspec.GroupPlan, len(p.groups))
	for i, g := range p.groups {
		plan := jobspec.GroupPlan{Want: g.count}
		for _, node := range slices.Sorted(maps.Keys(placed[i])) {
			plan.Count += placed[i][node]
			plan.Nodes = append(plan.Nodes, p.choice.Nodes[node].ID)
		}
		if len(g.members) > 1 {
			plan.PerNode = g.perNode
		}
		for _, b := range g.blocks {
			share := jobspec.SharePlan{Milli: b.milli, SliceMilli: g.sliceMilli, GPUs: p.uuids(b.sortedGPUs())}
			if len(g.blocks) > 1 && g.perNode > 1 {
				for _, set := range b.order {
					share.Order = append(share.Order, p.uuids(set))
				}
			}
			plan.Shares = append(plan.Shares, share)
		}
		plans[i] = plan
	}
	return plans
}

func (p *Pins) uuids(gpus []gpu) []string {
	uuids := make([]string, len(gpus))
	for i, g := range gpus {
		uuids[i] = p.choice.Nodes[g.node].GPUs[g.index].UUID
	}
	return uuids
}
