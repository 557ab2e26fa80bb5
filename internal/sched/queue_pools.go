package sched

// This file has the quotas for GPU models, each of which is about a pool of the modelTable. Where no model
// has a quota there are no pools, and the queues' own accounts are compared with their quotas.

// These stand in place of a pool in waiter.pool.
const (
	// everyPool lets a gang count on any of its queue's quotas.
	everyPool = -1
	// noPool lets it count on none, and so use any GPU.
	noPool = -2
)

// setPoolQuotas must be called for a queue's children before it is for the queue.
func (q *queue) setPoolQuotas() {
	table := q.counting.models
	for pool, c := range q.pools {
		if pool == 0 {
			c.quota = q.quota
			continue
		}
		var below int64
		for _, child := range q.children {
			below += child.pools[pool].quota
		}
		c.quota = max(toMilli(q.policy.modelQuota(table.names[table.pools[pool]])), below)
	}
}

// poolsThatSuit returns the pools in each of which a gang could run whole, with bit i set for pool i.
func poolsThatSuit(c *cycle, w *waiter) (pools uint32) {
	for pool := range w.queue.pools {
		if c.empty.room().fits(w.demand, w.queue.wholeBudget(w.Gang).onlyPool(w.queue.counting.models, pool)) {
			pools |= 1 << pool
		}
	}
	return pools
}

func (b budget) onlyPool(table *modelTable, pool int) budget {
	models := table.noLimits()
	if b.models != nil {
		models = *b.models
	}
	models.pool = pool
	b.models = table.shared(models)
	return b
}

// inPool keeps a gang that takes back a quota to the GPUs that this quota is about.
func (b budget) inPool(w *waiter) budget {
	if w.pool < 0 {
		return b
	}
	return b.onlyPool(w.queue.counting.models, w.pool)
}

// poolCovers reports whether the queue's quota in a pool has room for a gang that could run there.
func (q *queue) poolCovers(pool int, w *waiter) bool {
	c := q.pools[pool]
	return w.suitablePools>>pool&1 != 0 && c.committed+w.demand.milli <= c.quota
}

// anyPoolCovers is poolCovers for the pools that the gang may count on.
func (q *queue) anyPoolCovers(w *waiter) bool {
	for pool := range q.pools {
		if (w.pool == everyPool || w.pool == pool) && q.poolCovers(pool, w) {
			return true
		}
	}
	return false
}

// borrows reports whether the queue holds more than the quota that a gang would take back.
func (q *queue) borrows(w *waiter) bool {
	if q.pools == nil {
		return q.committed > q.quota
	}
	return w.pool >= 0 && q.pools[w.pool].committed > q.pools[w.pool].quota
}

// poolQuotasAllow is quotasAllow where there are pools.
func (v *victim) poolQuotasAllow(w *waiter) bool {
	o := v.occupant
	var members []Member
	for _, i := range v.members {
		if o.removals[i] == 0 {
			members = append(members, o.members[i])
		}
	}
	reclaims, outranks := v.borrowed && o.queue.pools[w.pool].amountOf(members) > 0, v.priority < w.Priority
	for q := o.queue; q != v.commonQueue; q = q.parent {
		reclaims = reclaims && q.borrows(w)
		for _, c := range q.pools {
			milli := c.amountOf(members)
			outranks = outranks && (milli == 0 || c.committed-milli >= c.quota)
		}
	}
	return reclaims || outranks
}

// findInPools is find for a gang of a queue with pools. It tries each quota that covers the gang, and
// then its priority alone. It leaves the pool of the victims in the waiter.
func (f *victimFinder) findInPools(w *waiter) []*victim {
	awaitsMinRunTime := false
	for pool := range w.queue.pools {
		w.pool = pool
		if !w.withinQuota() {
			continue
		}
		if victims := f.findInPool(w); len(victims) > 0 {
			return victims
		}
		awaitsMinRunTime = awaitsMinRunTime || w.awaitsMinRunTime
	}
	w.pool = noPool
	victims := f.findInPool(w)
	w.awaitsMinRunTime = len(victims) == 0 && (w.awaitsMinRunTime || awaitsMinRunTime)
	return victims
}

// planWithinQuota plans a gang on GPUs that its queue is guaranteed, from which nobody can take them
// back. It returns nil for a gang that gives its speeds, since that one takes the fastest model.
func planWithinQuota(r *room, w *waiter, req planRequest) []Member {
	if w.pool != everyPool || len(w.Throughput) > 0 {
		return nil
	}
	defer func() { w.pool = everyPool }()
	for pool := range w.queue.pools {
		w.pool = pool
		if !w.withinQuota() {
			continue
		}
		inPool := req
		inPool.budget = req.budget.inPool(w)
		if members := r.plan(inPool); members != nil {
			return members
		}
	}
	return nil
}
