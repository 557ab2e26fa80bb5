// Package pin turns the scheduler's choice of nodes and GPUs into pins: constraints that make Nomad
// place a gang there.
//
// All members of a group share its constraints, so a pin can only name a set of nodes or GPUs, among
// which Nomad divides the members as it likes. A group always fits its sets on its own, but it can take
// room that was meant for another group. Where that could happen, the groups are placed in stages
// while the gate is closed, and where no order of stages is safe, shares are pinned to single slices.
// Shares that must be on different GPUs are pinned to slices too, if one GPU could hold two of them.
// An older Nomad gets no pins to slices: see first_fit.go.
package pin

import (
	"maps"
	"slices"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// Choice is where the scheduler has put the members of a gang.
type Choice struct {
	// Nodes has all nodes of the cluster. A node index refers to it.
	Nodes   []sched.Node
	Members []sched.Member
	// SliceMilli is the size of a slice, by group and then by variant.
	SliceMilli [][]int
	// Room has what is free before the gang is placed, by the index of each node that has a member.
	Room map[int]sched.NodeRoom
	// Distinct has the indexes of the groups whose shares are on different GPUs, and must stay so.
	Distinct map[int]bool
	// NoSlicePins says that Nomad may be older than SlicePinsSince. It then picks a GPU without regard to
	// pins to slices, and books only those slices of it that they allow, however few. So none are used.
	NoSlicePins bool
}

// SlicePinsSince is the first version of Nomad whose servers keep to pins to slices.
const SlicePinsSince = "1.11.1"

// Pins says how to make Nomad place a Choice. It is not safe for concurrent use.
type Pins struct {
	// Stages has versions of the job, each as a plan for every group. They are registered in order,
	// each once Nomad has placed the one before.
	Stages [][]jobspec.GroupPlan
	// SliceNodes has the indexes of the nodes on which shares are pinned to slices. If there are any,
	// the stages are complete only after UseSlices.
	SliceNodes []int
	// LeftToChance says that Nomad may fail to place the gang at one try and succeed at the next.
	LeftToChance bool

	choice Choice
	groups []*group
}

// Plan works out the pins of a choice.
func Plan(choice Choice) *Pins {
	p := &Pins{choice: choice, groups: groupsOf(choice)}
	p.pinDistinctShares()
	batches, unordered := p.safeOrder()
	switch {
	case len(unordered) == 0:
		// The order of the batches is enough.
	case choice.NoSlicePins:
		p.LeftToChance = !p.useFirstFit(unordered)
	default:
		p.pinSharedGPUsToSlices()
		batches, unordered = p.safeOrder()
	}
	p.SliceNodes = p.sliceNodes()

	// placed counts the members in the stages so far, by group and then by node.
	placed := make([]map[int]int, len(p.groups))
	for i := range placed {
		placed[i] = map[int]int{}
	}
	addStage := func(groups []*group, includes func(node int) bool) {
		added := false
		for _, g := range groups {
			for node, count := range g.membersByNode {
				if includes(node) && placed[g.index][node] < count {
					placed[g.index][node], added = count, true
				}
			}
		}
		if added {
			p.Stages = append(p.Stages, p.groupPlans(placed))
		}
	}
	batches = slices.Insert(batches, 0, unordered)
	// A first-fit group has no limit for a node, so each of its nodes gets the members of all groups before the next gets any.
	for _, filled := range p.firstFitNodes() {
		p.addFirstFitStages(filled, placed)
		for _, batch := range batches {
			addStage(batch, func(node int) bool { return node == filled })
		}
	}
	// Groups without a safe order fill their contested nodes one at a time. Once a node has all its
	// members, a later member that Nomad puts there takes nobody's room.
	for _, contested := range p.contestedNodes(unordered) {
		addStage(unordered, func(node int) bool { return node == contested })
	}
	for _, batch := range batches {
		addStage(batch, func(int) bool { return true })
	}
	return p
}

// NeedsNodesToItself reports whether nothing else may be admitted to the gang's nodes until Nomad has
// placed it. That is so if Nomad may divide the members differently from the choice, or if they need
// particular slices.
func (p *Pins) NeedsNodesToItself() bool {
	return len(p.SliceNodes) > 0 || len(p.firstFitNodes()) > 0 || slices.ContainsFunc(p.groups, p.mayBeDividedDifferently)
}

// groupPlans returns one stage, given how many members of each group it has on each node.
func (p *Pins) groupPlans(placed []map[int]int) []jobspec.GroupPlan {
	plans := make([]jobspec.GroupPlan, len(p.groups))
	for i, g := range p.groups {
		plan := jobspec.GroupPlan{Want: g.count}
		for _, node := range slices.Sorted(maps.Keys(placed[i])) {
			plan.Count += placed[i][node]
			plan.Nodes = append(plan.Nodes, p.choice.Nodes[node].ID)
		}
		// Nomad counts the members of earlier stages twice against this limit, so a node that is filled bit by bit can't have it.
		if len(g.membersByNode) > 1 && (!g.firstFit || g.maxPerNode == 1) {
			plan.PerNode = g.maxPerNode
		}
		for _, b := range g.blocks {
			share := jobspec.SharePlan{Milli: b.milli, SliceMilli: g.sliceMilli, GPUs: p.uuids(b.sortedGPUs())}
			var order [][]gpuRef
			if g.firstFit {
				order = b.gpusByIndex()
			} else if len(g.blocks) > 1 && g.maxPerNode > 1 {
				// This keeps each member's GPUs together.
				order = b.gpusByPosition
			}
			for _, gpus := range order {
				share.Order = append(share.Order, p.uuids(gpus))
			}
			plan.Shares = append(plan.Shares, share)
		}
		plans[i] = plan
	}
	return plans
}

func (p *Pins) uuids(gpus []gpuRef) []string {
	uuids := make([]string, len(gpus))
	for i, gpu := range gpus {
		uuids[i] = p.choice.Nodes[gpu.node].GPUs[gpu.index].UUID
	}
	return uuids
}
