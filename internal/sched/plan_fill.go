package sched

import (
	"math"
	"slices"

	"caravan/internal/names"
)

// strategy is how the node and the GPUs of a member are chosen.
type strategy int

const (
	// byPolicy asks the placement policy.
	byPolicy strategy = iota
	// packed takes the fullest node and GPUs, and spread the emptiest.
	packed
	spread
	// mostFreeNow and leastFreeNow are for a room of the future. They take the place of which the
	// most, or the least, is free in the present.
	mostFreeNow
	leastFreeNow
)

// strategy returns the one that plans in this room try first.
func (r *room) strategy() strategy {
	switch {
	case r.sparesPresent:
		return leastFreeNow
	case r.present != nil:
		return mostFreeNow
	case r.hypothetical:
		return packed
	}
	return byPolicy
}

// fill places up to n members of a group within a scope, and returns how many it placed.
func (p *draft) fill(group, n int, scope []int, how strategy) int {
	if n <= 0 || p.fitCounts(group).total == 0 {
		return 0
	}
	if how != byPolicy {
		return p.fillByRank(group, n, scope, how)
	}
	for placed := range n {
		node, gpus, ok := p.askPolicy(group, scope)
		if !ok {
			return placed
		}
		p.add(group, node, gpus)
	}
	return n
}

// askPolicy returns the placement policy's choice for a group's next member.
func (p *draft) askPolicy(group int, scope []int) (node int, gpus []BookedShare, ok bool) {
	counts, request := p.fitCounts(group), p.shape(group).request
	request.Nodes, request.Barred = scope, p.barredByNode(p.shape(group))
	request.Allow = func(node int) bool { return counts.on(node) > 0 && p.allows(group, node) }
	if g := &p.demand.gang.Groups[group]; g.Preference != nil || len(g.Spreads) > 0 {
		request.Prefer = func(node int) float64 { return p.preference(group, node) }
	}
	choice, ok := p.room.policyCluster().Place(request)
	return choice.Node, choice.GPUs, ok
}

// fillByRank is fill without the placement policy. It ranks all nodes once, and after that only the
// node that took the last member.
func (p *draft) fillByRank(group, n int, scope []int, how strategy) int {
	buffers := p.room.planner
	nodes, ranks := p.fitCounts(group).appendNodes(buffers.nodes[:0], scope), buffers.ranks[:0]
	for _, node := range nodes {
		ranks = append(ranks, p.rank(group, node, how))
	}
	buffers.nodes, buffers.ranks = nodes, ranks
	placed := 0
	for placed < n {
		best := indexOfLowest(ranks)
		if best < 0 {
			break
		}
		node := nodes[best]
		ranks[best] = math.Inf(1)
		gpus, ok := p.firstLayout(group, node, how)
		if !ok || !p.allows(group, node) {
			continue
		}
		p.add(group, node, slices.Clone(gpus))
		placed++
		if p.room.fitOnNode(node, p.shape(group)) > 0 {
			ranks[best] = p.rank(group, node, how)
		}
	}
	return placed
}

// indexOfLowest returns the first position of the lowest finite number, or -1.
func indexOfLowest(numbers []float64) int {
	best, lowest := -1, math.Inf(1)
	for i, number := range numbers {
		if number < lowest {
			best, lowest = i, number
		}
	}
	return best
}

// rank rates a node for a group's next member. Lower is better, and infinity rules it out.
func (p *draft) rank(group, node int, how strategy) float64 {
	if !p.allows(group, node) {
		return math.Inf(1)
	}
	if how == mostFreeNow || how == leastFreeNow {
		gpus, ok := p.firstLayout(group, node, how)
		if !ok {
			return math.Inf(1)
		}
		return p.room.distance(node, p.shape(group), gpus)
	}
	n, capacity := &p.room.nodes[node], &p.room.planner.cluster.nodes[node].Capacity
	free := float64(n.totalMilli())/names.WholeGPU + ratio(n.CPU, capacity.CPU) + ratio(n.Memory, capacity.Memory)
	if how == spread {
		return -free
	}
	return free
}

// distance rates a member's place in a room of the future, lower being better.
func (r *room) distance(node int, sh *shape, gpus []BookedShare) float64 {
	if r.sparesPresent {
		return -r.present.shortfall(node, sh, gpus)
	}
	return r.present.shortfall(node, sh, gpus)
}

// shortfall measures how much of a member's place is not free. A GPU counts 1. So does a whole
// node's worth of any other resource, a taken claim, and each tenant that it can't share a node with.
func (r *room) shortfall(node int, sh *shape, gpus []BookedShare) float64 {
	n, capacity := &r.nodes[node], &r.planner.cluster.nodes[node].Capacity
	short := func(need, free, capacity int64) float64 {
		if need <= free {
			return 0
		}
		return ratio(need-max(free, 0), capacity)
	}
	need := sh.resourcesOn(n)
	sum := short(need.CPU, n.CPU, capacity.CPU) + short(need.Memory, n.Memory, capacity.Memory) +
		short(need.Disk, n.Disk, capacity.Disk) + short(need.Cores, n.Cores, capacity.Cores)
	for _, b := range gpus {
		sum += short(int64(b.Milli), int64(n.Milli[b.GPU]), names.WholeGPU)
	}
	if n.takenClaim(sh.claims) != "" {
		sum++
	}
	if !n.acceptsTenant(sh.exclusive) {
		sum += float64(n.tenants.all)
	}
	return sum
}

// ratio returns an amount relative to a whole. It is never negative, and never divides by 0.
func ratio(amount, whole int64) float64 { return float64(max(amount, 0)) / float64(max(whole, 1)) }
