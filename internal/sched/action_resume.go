package sched

import "slices"

// resume is the whole turn of a gang that restarts, and for which its former room is kept. The gang
// gets that room whoever waits before it, and anything more on the same terms as they do.
func resume(tx *transaction, w *waiter) bool {
	kept := tx.restarts.byGang[w.Gang]
	if kept == nil {
		return false
	}
	own := tx.releaseRestartRoom(kept)
	withdraw := tx.addToSpare(w, own, kept.asTenant())
	admitted := admitInOwnRoom(tx, w, own) || admit(tx, w)
	withdraw()
	if admitted || tx.try(func() bool { return preempt(tx, w) }) {
		return true
	}
	wait(tx, w)
	tx.bookRestartRoom(kept, own, kept.placed)
	return true
}

// admitInOwnRoom starts a gang that a strict order or a reservation would hold up, if it needs no
// room but its own.
func admitInOwnRoom(tx *transaction, w *waiter, own []Member) bool {
	onReservedNode := func(m Member) bool { return tx.soon.nodes[m.Node].closed }
	if w.delayed || w.queue.blockedBy() == nil && !slices.ContainsFunc(own, onReservedNode) {
		return false
	}
	req := planRequest{demand: w.demand, budget: w.budget(), elastic: true, onlyFormerPlaces: true}
	members := tx.free.planOnFormerNodes(w.Former, req)
	if members == nil || !takeNoMoreThan(tx.planner.cluster, members, own) {
		return false
	}
	tx.start(w, preferDistinctGPUs(tx.cycle, w, members))
	return true
}

// takeNoMoreThan reports whether some members take no more of any node or GPU than former ones did.
func takeNoMoreThan(c *cluster, members, former []Member) bool {
	vacated := map[int]*nodeState{}
	on := func(node int) *nodeState {
		if vacated[node] == nil {
			vacated[node] = &nodeState{NodeRoom: NodeRoom{Milli: make([]int, len(c.gpus(node)))}, coreCPU: c.nodes[node].CoreCPU}
		}
		return vacated[node]
	}
	for i := range former {
		on(former[i].Node).release(&former[i], tenants{})
	}
	for i := range members {
		n := on(members[i].Node)
		n.book(&members[i], tenants{})
		if n.overbookedBy(&members[i]) {
			return false
		}
	}
	return true
}
