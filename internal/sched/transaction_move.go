package sched

// This file has the operations that move gangs.

// vacate stops a whole gang, which frees its room in soon. Unless it gets a new place, it waits again.
func (tx *transaction) vacate(o *occupant, stop Stop) {
	v := victim{occupant: o}.wholeGang(tx.now)
	tx.removeVictim(&v)
	stop.Gang = o.gang.ID
	o.stop = &stop
	save(tx, &tx.occupants)
	tx.occupants.letRemovedMembersLeave(o)
}

// relocate gives a gang that has been vacated a new place for a demand, and reports whether there is
// one. It takes room that is free now if it can, where the placement policy chooses. Otherwise it
// takes room that is coming free, unless that is ruled out.
func (tx *transaction) relocate(m *movable, d *demand, mayWait bool) bool {
	w := m.asWaiter(tx.cycle)
	place := tx.reservations.roomFor(forever).plan(m.request(d))
	switch {
	case place != nil:
		o := newOccupant(w, place)
		tx.bookNow(o, place)
		tx.addOccupant(o)
	case !mayWait || m.gang.Endless:
		return false
	default:
		if place = tx.planInRoomSureToFree(m.request(d)); place == nil {
			return false
		}
		tx.keepRoom(w, place)
	}
	tx.setNewPlace(m.occupant, place)
	return true
}

// planInRoomSureToFree plans in soon, without the room of Endless gangs that are being moved. Those
// stay if their replacements fail.
func (c *cycle) planInRoomSureToFree(req planRequest) []Member {
	for _, l := range c.occupants.leaving {
		if l.gang.Endless && l.gang.Phase == Active {
			c.soon.book(l.member, l.gang.asTenant())
			defer c.soon.release(l.member, l.gang.asTenant())
		}
	}
	return c.soon.plan(req)
}

// dropKeptRoom undoes keepRoom as far as plans in soon go. It is for a try that is rolled back.
func (tx *transaction) dropKeptRoom(w *waiter, members []Member) {
	tx.saveNodesOf(members)
	tx.saveQueue(w.queue, w.Gang)
	tx.soon.releaseAll(members, w.asTenant())
	w.queue.charge(w.Gang, members, 0, -1)
}

func (tx *transaction) setNewPlace(o *occupant, place []Member) {
	save(tx, o.stop)
	o.stop.To = place
}

// extendReservation keeps some more free room from later gangs, with the latest reservation.
func (tx *transaction) extendReservation(members []Member, tenant tenants) {
	tx.saveNodesOf(members)
	r := tx.reservations.all[len(tx.reservations.all)-1]
	for i := range members {
		node := members[i].Node
		if r.spare[node] == nil {
			r.spare[node] = tx.free.nodes[node].clone()
			tx.onRollback(func() { delete(r.spare, node) })
			tx.soon.closeNode(node)
		}
		r.spare[node].book(&members[i], tenant)
		tx.reservations.shrinkBackfillRooms(node)
	}
}
