package sched

// admit starts a gang if it fits in the free room that it may use.
func admit(tx *transaction, w *waiter) bool {
	if w.delayed || w.queue.blockedBy() != nil || !w.budget().mayCover(w.demand) {
		return false
	}
	members := planStart(tx.cycle, w, w.demand)
	if members == nil {
		return false
	}
	tx.start(w, preferDistinctGPUs(tx.cycle, w, members))
	return true
}

// planStart plans a demand of a gang in the room that the gang may use, on its former nodes if it can.
func planStart(c *cycle, w *waiter, d *demand) []Member {
	r := c.reservations.roomFor(w.end)
	req := planRequest{demand: d, model: w.model, budget: w.budget(), elastic: true}
	if members := r.planOnFormerNodes(w.Former, req); members != nil {
		return members
	}
	if members := planWithinQuota(r, w, req); members != nil {
		return members
	}
	return r.plan(req)
}

// preferDistinctGPUs returns the members that a gang is about to start with or, if it would rather
// have different GPUs and can have them now, members on those.
func preferDistinctGPUs(c *cycle, w *waiter, members []Member) []Member {
	if !w.DistinctOptional || w.OnDistinctGPUs(members) || w.queue.blockedBy() != nil {
		return members
	}
	distinct := planStart(c, w, c.catalog.requiringDistinctGPUs(w.demand))
	if distinct == nil || w.Sticky && countOnFormerNodes(distinct, w.Former) < countOnFormerNodes(members, w.Former) {
		return members
	}
	return distinct
}

// countOnFormerNodes counts the members that each take the place of a former one on its node.
func countOnFormerNodes(members, former []Member) int {
	places, count := map[int]int{}, 0
	for _, m := range former {
		places[m.Node]++
	}
	for _, m := range members {
		if places[m.Node] > 0 {
			places[m.Node]--
			count++
		}
	}
	return count
}
