package sched

// wait leaves a gang waiting. If it is the first to wait for some nodes, or for a queue's limit, it
// gets a reservation.
func wait(tx *transaction, w *waiter) bool {
	if !w.delayed && !w.queue.blockedWithoutPromise() {
		reserve(tx, w)
	}
	leaveWaiting(tx, w)
	return true
}

// leaveWaiting ends the turn of a gang that doesn't start. Without backfill it holds up all later
// gangs or, if it waits for a limit, those under that limit.
func leaveWaiting(tx *transaction, w *waiter) {
	tx.addBlocked(w)
	tx.takePlaceInLine(w)
	if tx.config.Backfill || w.delayed && !w.promised || w.queue.blockedWithoutPromise() {
		return
	}
	if !tx.empty.fits(w) || !tx.reservableRoom().fits(w.demand, noLimits) || !w.promised && tx.shortLimitSoon(w).counter != nil {
		return
	}
	blocked := tx.queues.root
	for q := w.queue; q != nil && !w.promised; q = q.parent {
		if q.limit-q.committed < w.demand.milli {
			blocked = q
		}
	}
	tx.blockQueue(blocked, w)
}

func reserve(tx *transaction, w *waiter) {
	if waitForCounter(tx, w) {
		return
	}
	mayReserveNodes := tx.reservations.slotsUsed < maxReservations
	if left, q := w.queue.milliLeft(forever, false); left < w.demand.milli {
		// The gangs that were let pass may fill its limit for now, and that must not cost it its nodes.
		if w.hadExpectedStart && mayReserveNodes && reserveByWalltimes(tx, w) {
			tx.closeToLaterReservations(w)
		} else if q.reservedFor == nil && tx.empty.fits(w) {
			reserveOnlyLimit(tx, w, q)
		}
		return
	}
	if !mayReserveNodes || !w.awaitsMinRunTime && !tx.reservableRoom().fits(w.demand, w.budgetSoon()) {
		return
	}
	if w.awaitsMinRunTime || !reserveByWalltimes(tx, w) {
		reserveAsItFrees(tx, w)
	}
	tx.closeToLaterReservations(w)
}

// soonOnReservableNodes returns a copy of the room of soon, in which the nodes that earlier gangs
// wait for are closed.
func soonOnReservableNodes(tx *transaction) *room {
	future, reservable := tx.soon.clone(), tx.reservableRoom()
	for node := range future.nodes {
		future.nodes[node].closed = future.nodes[node].closed || reservable.nodes[node].closed
	}
	return future
}

// reserveByWalltimes reserves room for when the walltimes of its occupants end, and reports whether
// those are enough.
func reserveByWalltimes(tx *transaction, w *waiter) bool {
	future := timeline{room: soonOnReservableNodes(tx), now: tx.now, ending: tx.occupants.byEnd(), queue: w.queue, gang: w.Gang}
	if !future.advanceUntilFits(w.demand) {
		return false
	}
	d := tx.advanceToUnreservedRoom(&future, w)
	if d == nil {
		// It can't start before an advance reservation, so room that was kept for it would only lie idle.
		return true
	}
	if members := future.room.planSparingPresent(planRequest{demand: d, budget: future.budget()}); members != nil {
		tx.reserveRoom(w, members, future.room, future.now)
	}
	return true
}

// reserveAsItFrees reserves the room that is nearest to being free, once the gang may wait no longer.
func reserveAsItFrees(tx *transaction, w *waiter) {
	if !w.awaitsMinRunTime && !tx.overdue(w) {
		tx.wakeAt(tx.overdueAt(w))
		return
	}
	if !w.awaitsMinRunTime && reserveForMoves(tx, w) {
		return
	}
	// Any occupant may be the next to end, so none may be counted on to leave room for others.
	future := soonOnReservableNodes(tx)
	for _, o := range tx.occupants.all {
		mayBePreempted := w.awaitsMinRunTime && (o.gang.Priority < w.Priority || w.withinQuota()) && !o.gang.Protected
		if !o.neverEnds() || mayBePreempted {
			future.releaseAll(o.members, o.asTenant())
		}
	}
	for _, d := range tx.occupants.downloading {
		future.release(d.member, d.gang.asTenant())
	}
	if members := future.plan(w.requestSoon()); members != nil {
		tx.reserveRoom(w, members, tx.free, noBackfill)
	}
}

// reserveOnlyLimit reserves a part of a queue's limit, and no nodes, for a gang that waits for it.
func reserveOnlyLimit(tx *transaction, w *waiter, q *queue) {
	need, left := w.demand.milli, q.limit-q.committed
	for _, o := range tx.occupants.byEnd() {
		if !q.contains(o.queue) {
			continue
		}
		left += milliOf(o.members)
		if left >= need {
			tx.reserveLimit(q, w, need, o.end)
			tx.reserveCountersBelow(q, w, false, o.end)
			return
		}
	}
	for _, o := range tx.occupants.all {
		if o.end == forever && !o.neverEnds() && q.contains(o.queue) {
			left += milliOf(o.members)
		}
	}
	tx.wakeAt(tx.overdueAt(w))
	if left >= need && tx.overdue(w) {
		tx.reserveLimit(q, w, need, noBackfill)
		tx.reserveCountersBelow(q, w, false, noBackfill)
	}
}
