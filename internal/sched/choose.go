package sched

import (
	"cmp"
	"slices"
)

// maxReplans is the most victims for each of which a gang is planned anew, to spare it.
const maxReplans = 32

// choose returns the best set of victims that any of three greedy orders finds, or nil.
func (c *cycle) choose(e *entry, victims []*victim) []*victim {
	if len(victims) == 0 {
		return nil
	}
	c.effort -= len(victims)
	if !c.fitsWithout(e, victims) {
		return nil
	}
	priceNodes(victims)
	var best []*victim
	for _, by := range []func(a, b *victim) int{byLoss, byRate, byNode} {
		slices.SortFunc(victims, func(a, b *victim) int {
			if order := cmp.Or(byRank(a, b), by(a, b)); order != 0 {
				return order
			}
			return byLoss(a, b)
		})
		if set := c.enough(e, permitted(e, victims)); len(set) > 0 && (best == nil || cheaper(set, best)) {
			best = set
		}
	}
	return best
}

// fitsWithout is a quick check that the gang may fit with all victims gone.
func (c *cycle) fitsWithout(e *entry, victims []*victim) bool {
	soon := c.soon()
	for _, v := range victims {
		v.evict(soon)
	}
	fits := soon.mayFit(e.ask, e.queue.budgetSoon())
	for _, v := range victims {
		v.spare(soon)
	}
	return fits
}

// cheaper compares sets by their highest rank, and then by the work that they lose.
func cheaper(a, b []*victim) bool {
	loss := func(set []*victim) (sum float64) {
		for _, v := range set {
			sum += v.loss
		}
		return sum
	}
	return cmp.Or(byRank(slices.MaxFunc(a, byRank), slices.MaxFunc(b, byRank)), cmp.Compare(loss(a), loss(b))) < 0
}

// permitted returns the victims that the quotas let go, if they go in their order.
func permitted(e *entry, victims []*victim) []*victim {
	var gone []*victim
	for _, v := range victims {
		if v.allowed(e) {
			v.evict(nil)
			gone = append(gone, v)
		}
	}
	for _, v := range gone {
		v.spare(nil)
	}
	return gone
}

// enough takes victims in their order until the gang fits, and then spares those that it can.
func (c *cycle) enough(e *entry, victims []*victim) []*victim {
	soon, gone := c.soon(), 0
	seek := func(n int) {
		for ; gone < n; gone++ {
			victims[gone].evict(soon)
		}
		for ; gone > n; gone-- {
			victims[gone-1].spare(soon)
		}
	}
	n, _ := leastPrefix(len(victims), func(n int) bool {
		seek(n)
		return c.fitsSoon(e)
	})
	seek(n)
	set := victims[:n]
	if n > maxReplans && !e.ask.simple {
		set = c.pruneAroundPlan(e, set)
	}
	if len(set) <= maxReplans || e.ask.simple {
		set = prune(soon, set, func(*victim) bool { return c.fitsSoon(e) })
	}
	for _, v := range set {
		v.spare(soon)
	}
	return set
}

// prune spares each evicted victim that can stay, the last first, and returns the others.
func prune(r *room, evicted []*victim, canStay func(*victim) bool) []*victim {
	var needed []*victim
	for _, v := range slices.Backward(evicted) {
		if v.spare(r); !canStay(v) {
			v.evict(r)
			needed = append(needed, v)
		}
	}
	slices.Reverse(needed)
	return needed
}

// pruneAroundPlan plans the gang once, and spares the victims that are not in that plan's way.
func (c *cycle) pruneAroundPlan(e *entry, evicted []*victim) []*victim {
	soon := c.soon()
	members := soon.plan(order{ask: e.ask, budget: e.queue.budgetSoon()})
	if members == nil {
		return evicted
	}
	onNode, milli := map[int][]Member{}, milliOf(members)
	for _, m := range members {
		onNode[m.Node] = append(onNode[m.Node], m)
	}
	return prune(soon, evicted, func(v *victim) bool {
		return milli <= e.queue.budgetSoon() && !slices.ContainsFunc(v.members, func(i int) bool {
			node := v.holder.members[i].Node
			return !soon.takes(node, onNode[node], e.Exclusive)
		})
	})
}

// takes reports whether a node has room for some members, on the very GPUs that they name.
func (r *room) takes(node int, members []Member, exclusive bool) bool {
	s := r.spaces[node].copy()
	for i := range members {
		m := &members[i]
		if sh := (shape{claims: m.Claims, exclusive: exclusive}); !sh.tolerates(s) || sh.clash(s) != "" {
			return false
		}
		s.add(m, tenancy{}, r.cluster.nodes[node].CoreCPU, -1)
		if s.overbooked(m) {
			return false
		}
	}
	return true
}
