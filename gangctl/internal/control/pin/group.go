package pin

import (
	"cmp"
	"maps"
	"slices"

	"caravan/internal/sched"
)

// gpuRef is a GPU, by the index of its node and its index on that node.
type gpuRef struct{ node, index int }

// group is what a Choice has of one group.
type group struct {
	// index is the group's place in the job, and count the number of its members.
	index, count int
	// resources is what one member takes of its node.
	resources     sched.Resources
	membersByNode map[int]int
	// maxPerNode is the largest count in membersByNode.
	maxPerNode int
	sliceMilli int
	blocks     []*block
	// spansGPUs says that some member has shares on several GPUs.
	spansGPUs bool
	// firstFit says that each share takes the first of its block's GPUs that has room.
	firstFit bool
}

// block is one device block of the admitted job. Every member of the group has one share through it.
type block struct {
	// milli is the size of each share.
	milli       int
	sharesByGPU map[gpuRef]int
	// gpusByPosition has the GPUs of each node's first member, then those of each node's second, and so on.
	gpusByPosition [][]gpuRef
	// listsSlices says that the block may have only the slices that its pin lists.
	listsSlices bool
	// excludesOneSlice says that the block's shares are half a GPU, and that its pin rules out one slice
	// of each GPU, so that no second share fits there.
	excludesOneSlice bool
}

// pinnedToSlices reports whether Nomad can put no more of the block's shares on a GPU than were chosen.
func (b *block) pinnedToSlices() bool { return b.listsSlices || b.excludesOneSlice }

func (b *block) sortedGPUs() []gpuRef {
	return slices.SortedFunc(maps.Keys(b.sharesByGPU), func(a, b gpuRef) int { return cmp.Or(a.node-b.node, a.index-b.index) })
}

// nodesOfGroups returns the nodes that have members of the groups that meet a condition, sorted.
func (p *Pins) nodesOfGroups(condition func(*group) bool) []int {
	var nodes []int
	for _, g := range p.groups {
		if condition(g) {
			nodes = slices.AppendSeq(nodes, maps.Keys(g.membersByNode))
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// groupsOf returns every group of the job, including those that have no member in the choice.
func groupsOf(choice Choice) []*group {
	groups := make([]*group, len(choice.SliceMilli))
	for i := range groups {
		groups[i] = &group{index: i, membersByNode: map[int]int{}}
	}
	for _, m := range choice.Members {
		g := groups[m.Group]
		position := g.membersByNode[m.Node]
		g.membersByNode[m.Node]++
		g.count++
		g.maxPerNode = max(g.maxPerNode, position+1)
		g.resources = m.Resources
		for i, share := range m.GPUs {
			if i == len(g.blocks) {
				g.sliceMilli = choice.SliceMilli[m.Group][m.Variant]
				g.blocks = append(g.blocks, &block{milli: share.Milli, sharesByGPU: map[gpuRef]int{}})
			}
			b, gpu := g.blocks[i], gpuRef{m.Node, share.GPU}
			if position == len(b.gpusByPosition) {
				b.gpusByPosition = append(b.gpusByPosition, nil)
			}
			g.spansGPUs = g.spansGPUs || share.GPU != m.GPUs[0].GPU
			b.sharesByGPU[gpu]++
			b.gpusByPosition[position] = append(b.gpusByPosition[position], gpu)
		}
	}
	return groups
}
