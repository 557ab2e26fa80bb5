package sched

import (
	"cmp"
	"slices"
)

// maxReplans is the most victims for each of which a gang is planned anew, to see if it can be spared.
const maxReplans = 32

// choose returns the best set of victims that any of three greedy orders finds, or nil. It reorders
// the candidates.
func (f *victimFinder) choose(w *waiter, candidates []*victim) []*victim {
	if len(candidates) == 0 {
		return nil
	}
	f.effortLeft -= len(candidates)
	if !f.mayFitWithout(w, candidates) {
		return nil
	}
	f.findCheapestNodes(candidates)
	var best []*victim
	for _, compare := range []func(a, b *victim) int{byLoss, byLossPerMilli, byCheapestNode} {
		slices.SortFunc(candidates, func(a, b *victim) int {
			if order := byRank(a, b); order != 0 {
				return order
			}
			if order := compare(a, b); order != 0 {
				return order
			}
			return byLoss(a, b)
		})
		if set := f.takeEnough(w, allowedByQuotas(w, candidates)); len(set) > 0 && (best == nil || cheaper(set, best)) {
			best = set
		}
	}
	return best
}

// mayFitWithout is a quick check that the gang may fit with all candidates gone.
func (f *victimFinder) mayFitWithout(w *waiter, candidates []*victim) bool {
	soon := f.cycle.soon
	for _, v := range candidates {
		v.remove(soon)
	}
	fits := soon.mayFit(w.demand, w.budgetSoon())
	for _, v := range candidates {
		v.putBack(soon)
	}
	return fits
}

// findCheapestNodes sets what byCheapestNode compares.
func (f *victimFinder) findCheapestNodes(victims []*victim) {
	if f.lossByNode == nil {
		f.lossByNode = make([]float64, len(f.cycle.free.nodes))
	}
	clear(f.lossByNode)
	for _, v := range victims {
		for _, i := range v.members {
			f.lossByNode[v.occupant.members[i].Node] += v.loss
		}
	}
	for _, v := range victims {
		v.nodeLoss = forever
		for _, i := range v.members {
			if node := v.occupant.members[i].Node; f.lossByNode[node] < v.nodeLoss {
				v.nodeLoss, v.cheapestNode = f.lossByNode[node], node
			}
		}
	}
}

// cheaper compares sets of victims by their highest rank, and then by the work that they lose.
func cheaper(a, b []*victim) bool {
	loss := func(set []*victim) (sum float64) {
		for _, v := range set {
			sum += v.loss
		}
		return sum
	}
	return cmp.Or(byRank(slices.MaxFunc(a, byRank), slices.MaxFunc(b, byRank)), cmp.Compare(loss(a), loss(b))) < 0
}

// allowedByQuotas returns the candidates that the quotas let go, if they go in their order.
func allowedByQuotas(w *waiter, candidates []*victim) []*victim {
	allowed := make([]*victim, 0, len(candidates))
	for _, v := range candidates {
		if v.quotasAllow(w) {
			v.remove(nil)
			allowed = append(allowed, v)
		}
	}
	for _, v := range allowed {
		v.putBack(nil)
	}
	return allowed
}

// takeEnough takes candidates in their order until the gang fits, and then spares those that it can.
func (f *victimFinder) takeEnough(w *waiter, candidates []*victim) []*victim {
	c, removed := f.cycle, 0
	setRemoved := func(n int) {
		for ; removed < n; removed++ {
			candidates[removed].remove(c.soon)
		}
		for ; removed > n; removed-- {
			candidates[removed-1].putBack(c.soon)
		}
	}
	n, _ := smallestEnough(len(candidates), func(n int) bool {
		setRemoved(n)
		return c.fitsSoon(w)
	})
	setRemoved(n)
	set := candidates[:n]
	if n > maxReplans && !w.demand.fitsByCount {
		set = f.spareAroundOnePlan(w, set)
	}
	if len(set) <= maxReplans || w.demand.fitsByCount {
		set = spareUnneeded(c.soon, set, func(*victim) bool { return c.fitsSoon(w) })
	}
	for _, v := range set {
		v.putBack(c.soon)
	}
	return set
}

// spareUnneeded puts back each removed victim that can stay, the last first. It returns the others,
// which are still removed.
func spareUnneeded(r *room, removed []*victim, canStay func(*victim) bool) []*victim {
	var needed []*victim
	for _, v := range slices.Backward(removed) {
		v.putBack(r)
		if !canStay(v) {
			v.remove(r)
			needed = append(needed, v)
		}
	}
	slices.Reverse(needed)
	return needed
}

// spareAroundOnePlan plans the gang once, and spares the victims that are not in that plan's way.
func (f *victimFinder) spareAroundOnePlan(w *waiter, removed []*victim) []*victim {
	soon := f.cycle.soon
	members := soon.plan(w.requestSoon())
	if members == nil {
		return removed
	}
	byNode := map[int][]Member{}
	for _, m := range members {
		byNode[m.Node] = append(byNode[m.Node], m)
	}
	return spareUnneeded(soon, removed, func(v *victim) bool {
		return w.budgetSoon().allows(soon.planner.cluster, members...) && !slices.ContainsFunc(v.members, func(i int) bool {
			node := v.occupant.members[i].Node
			return !soon.hasRoomFor(byNode[node], w.Exclusive)
		})
	})
}
