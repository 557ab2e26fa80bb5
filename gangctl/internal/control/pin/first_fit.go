package pin

import (
	"maps"
	"slices"
)

// This file stands in for pins to slices under Choice.NoSlicePins. Affinities make each share take the first
// of its GPUs that has room, and a contested node is filled one GPU at a time. A share then lands on its own
// GPU or on an earlier one, which already has all that was meant for it.

// useFirstFit gives such affinities to those of the groups that have one block, and reports whether none has
// more. A member with several shares belongs to no one GPU's stage, so it may still take another's room.
func useFirstFit(groups []*group) (certain bool) {
	for _, g := range groups {
		g.firstFit = len(g.blocks) == 1
	}
	return !slices.ContainsFunc(groups, func(g *group) bool { return len(g.blocks) > 1 })
}

// addFirstFitStages adds a stage for each GPU of a node on which a first-fit group has shares. It counts
// their members in placed.
func (p *Pins) addFirstFitStages(node int, placed []map[int]int) {
	for index := range p.choice.Nodes[node].GPUs {
		added := false
		for _, g := range p.groups {
			if !g.firstFit {
				continue
			}
			if shares := g.blocks[0].sharesByGPU[gpuRef{node, index}]; shares > 0 {
				placed[g.index][node] += shares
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
