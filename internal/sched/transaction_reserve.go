package sched

import "slices"

// This file has the operations on reservations.

// reserveRoom reserves the room of some members, and their part of the queues' limits. Gangs that end
// by backfillUntil may still use it. What else a base room has on their nodes is spare for any gang.
func (tx *transaction) reserveRoom(w *waiter, members []Member, base *room, backfillUntil Seconds) {
	tx.saveNodesOf(members)
	r := &reservation{waiter: w, backfillUntil: backfillUntil, spare: map[int]*nodeState{}}
	for i := range members {
		m := &members[i]
		if r.spare[m.Node] == nil {
			r.spare[m.Node] = base.nodes[m.Node].clone()
			tx.soon.closeNode(m.Node)
		}
		r.spare[m.Node].book(m, w.asTenant())
	}
	before := tx.reservations.all
	tx.onRollback(func() { tx.reservations.all, tx.reservations.backfillRooms = before, nil })
	tx.reservations.all = append(tx.reservations.all, r)

	save(tx, &w.reserved)
	save(tx, &w.expectedStart)
	w.reserved = true
	if backfillUntil != noBackfill {
		w.expectedStart = backfillUntil
	}
	save(tx, &tx.decision.Reservations)
	tx.decision.Reservations = append(tx.decision.Reservations, Reservation{Gang: w.ID, Members: members, At: w.expectedStart})

	tx.reserveCountersOfRoom(w, members, backfillUntil)
	milli := milliOf(members)
	for q := w.queue; q != nil; q = q.parent {
		if q.limit < unlimited && milli > 0 {
			tx.reserveLimit(q, w, milli, backfillUntil)
		}
	}
}

// reserveLimit reserves some milli of a queue's limit. Gangs that end by backfillUntil may still use them.
func (tx *transaction) reserveLimit(q *queue, w *waiter, milli int64, backfillUntil Seconds) {
	spare := q.limit - q.committed - milli
	for _, o := range tx.occupants.all {
		if o.end <= backfillUntil && q.contains(o.queue) {
			spare += milliOf(o.members)
		}
	}
	tx.saveQueue(q, w.Gang)
	if q.reservedFor == nil {
		q.reservedFor, q.backfillUntil, q.spare = w, backfillUntil, spare
	} else {
		q.backfillUntil, q.spare = min(q.backfillUntil, backfillUntil), min(q.spare-milli, spare)
	}
}

// reservableRoom returns the room that there would be with all gangs gone that can be expected to
// end. The nodes that earlier gangs wait for are closed in it. The first call makes it.
func (tx *transaction) reservableRoom() *room {
	if tx.reservations.reservable == nil {
		r := newHypotheticalRoom(tx.planner)
		r.bookOthers(tx.others)
		for _, o := range tx.occupants.all {
			if o.neverEnds() {
				r.bookAll(o.members, o.asTenant())
			}
		}
		save(tx, &tx.reservations.reservable)
		tx.reservations.reservable = r
	}
	return tx.reservations.reservable
}

// closeToLaterReservations uses up one of the maxReservations for a gang, and keeps later gangs from
// reserving any node that it can use.
func (tx *transaction) closeToLaterReservations(w *waiter) {
	save(tx, &tx.reservations.slotsUsed)
	tx.reservations.slotsUsed++
	if !tx.config.Backfill {
		return
	}
	r, budget := tx.reservableRoom(), w.queue.unreservedBudget(w.Gang)
	for _, alt := range w.demand.alternatives {
		for _, sh := range alt.shapes {
			nodes := r.fitCounts(sh).appendNodes(nil, nil)
			nodes = slices.DeleteFunc(nodes, func(node int) bool { return budget.barsNode(tx.planner.cluster, node, sh) })
			for _, node := range nodes {
				r.closeNode(node)
			}
			tx.onRollback(func() {
				for _, node := range nodes {
					r.reopenNode(node)
				}
			})
		}
	}
	if !slices.ContainsFunc(r.nodes, func(n nodeState) bool { return !n.closed }) {
		tx.reservations.slotsUsed = maxReservations
	}
}

// addToSpare lets a restarting gang use its own room in spite of the reservations of others, by
// adding that room to what they leave spare. The function that it returns takes it off again.
func (tx *transaction) addToSpare(w *waiter, own []Member, tenant tenants) (withdraw func()) {
	tx.saveNodesOf(own)
	tx.saveQueue(w.queue, w.Gang)
	// A reservation may have counted on more than there is. That must not eat into the gang's own room.
	tx.reservations.changeSpare(own, w.end, func(spare *nodeState, _ *Member) { spare.raiseToZero() })
	tx.reservations.changeSpare(own, w.end, func(spare *nodeState, m *Member) { spare.release(m, tenant) })
	w.queue.addToSpare(w.Gang, own, 1, w.end)
	return func() {
		tx.saveNodesOf(own)
		tx.saveQueue(w.queue, w.Gang)
		tx.reservations.changeSpare(own, w.end, func(spare *nodeState, m *Member) { spare.book(m, tenant) })
		w.queue.addToSpare(w.Gang, own, -1, w.end)
	}
}
