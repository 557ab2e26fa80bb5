package pin

import (
	"maps"
	"slices"
)

// This file stands in for pins to slices under Choice.NoSlicePins. Affinities make each share take the first
// of its GPUs that has room, and a node is filled one GPU at a time. A share then lands on its own GPU or on
// an earlier one, which already has all that was meant for it.

// useFirstFit gives such affinities to those of the groups that share a GPU with another block. It does
// nothing, and returns false, if one of their members lies on several GPUs. That member belongs to no one
// GPU's stage, and an order that spoils the choice would do so at every try.
func (p *Pins) useFirstFit(groups []*group) bool {
	sharesAGPU := p.blocksSharingAGPU()
	groups = slices.DeleteFunc(slices.Clone(groups), func(g *group) bool {
		return !slices.ContainsFunc(g.blocks, func(b *block) bool { return sharesAGPU[b] })
	})
	if slices.ContainsFunc(groups, func(g *group) bool { return g.spansGPUs }) {
		return false
	}
	for _, g := range groups {
		g.firstFit = true
	}
	return true
}

// firstFitNodes returns the nodes that have members of a first-fit group, sorted.
func (p *Pins) firstFitNodes() []int {
	return p.nodesOfGroups(func(g *group) bool { return g.firstFit })
}

// addFirstFitStages adds a stage for each GPU of a node on which a first-fit group has members. It counts
// them in placed.
func (p *Pins) addFirstFitStages(node int, placed []map[int]int) {
	for index := range p.choice.Nodes[node].GPUs {
		added := false
		for _, g := range p.groups {
			if !g.firstFit {
				continue
			}
			if members := g.blocks[0].sharesByGPU[gpuRef{node, index}]; members > 0 {
				placed[g.index][node] += members
				added = true
			}
		}
		if added {
			p.Stages = append(p.Stages, p.groupPlans(placed))
		}
	}
}

// gpusByIndex returns the block's GPUs in sets that have the same index on their nodes, the lowest first.
func (b *block) gpusByIndex() (sets [][]gpuRef) {
	byIndex := map[int][]gpuRef{}
	for _, gpu := range b.sortedGPUs() {
		byIndex[gpu.index] = append(byIndex[gpu.index], gpu)
	}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		sets = append(sets, byIndex[index])
	}
	return sets
}
