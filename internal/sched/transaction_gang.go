package sched

import "slices"

// This file has the operations that start, stop and hold up gangs.

// start admits a waiting gang. Its members must fit in reservations.roomFor.
func (tx *transaction) start(w *waiter, members []Member) {
	tx.endDoubt(w)
	o := newOccupant(w, members)
	tx.addMembers(o, members)
	tx.addOccupant(o)
}

func (tx *transaction) addOccupant(o *occupant) {
	save(tx, &tx.occupants.all)
	tx.occupants.all = append(tx.occupants.all, o)
}

// addMembers admits further members of a gang, which must fit in reservations.roomFor. They don't
// join the occupant's own members, which are those that this decision could stop.
func (tx *transaction) addMembers(o *occupant, members []Member) {
	tx.bookNow(o, members)
	save(tx, &tx.decision.Admissions)
	tx.decision.Admissions = append(tx.decision.Admissions, Admission{Gang: o.gang.ID, Members: members})
}

// bookNow takes room that is free now for some members, which must fit in reservations.roomFor.
func (tx *transaction) bookNow(o *occupant, members []Member) {
	tx.saveNodesOf(members)
	tenant := o.gang.asTenant()
	for i := range members {
		m := &members[i]
		tx.free.book(m, tenant)
		tx.soon.book(m, tenant)
		if unbooked := tx.restarts.unbooked[m.Node]; unbooked != nil {
			unbooked.book(m, tenant)
		}
		tx.reservations.useSpare(m, tenant, o.end)
	}
	tx.saveQueue(o.queue, o.gang)
	o.queue.charge(o.gang, members, 1, 1)
	o.queue.useSpare(o.gang, members, o.end)
}

// promise keeps room for a waiting gang, which starts in a later decision. Its members must fit in soon.
func (tx *transaction) promise(w *waiter, members []Member) {
	tx.keepRoom(w, members)
	save(tx, &w.promised)
	w.promised = true
	save(tx, &tx.decision)
	tx.decision.Reservations = append(tx.decision.Reservations, Reservation{Gang: w.ID, Members: members})
	if w.hasVictims {
		tx.decision.Promised = append(tx.decision.Promised, w.ID)
	}
}

// keepRoom takes room that is coming free for some members, which must fit in soon.
func (tx *transaction) keepRoom(w *waiter, members []Member) {
	tx.saveNodesOf(members)
	for i := range members {
		m := &members[i]
		tx.soon.book(m, w.asTenant())
		tx.free.limitNode(m.Node, &tx.soon.nodes[m.Node])
		tx.reservations.shrinkBackfillRooms(m.Node)
	}
	tx.saveQueue(w.queue, w.Gang)
	w.queue.charge(w.Gang, members, 0, 1)
	w.queue.useSpare(w.Gang, members, forever)
	tx.addOccupant(newOccupant(w, members))
}

// evict stops or shrinks gangs for a waiting one, which frees their room in soon. A victim whose
// room is only kept for its restart just loses that room, and evict returns those.
func (tx *transaction) evict(w *waiter, victims []*victim, reason func(*victim, *waiter) string) (displaced []*restartRoom) {
	var stopped []*occupant
	for _, v := range victims {
		o := v.occupant
		if o.restart != nil {
			tx.releaseRestartRoom(o.restart)
			displaced = append(displaced, o.restart)
			continue
		}
		tx.removeVictim(v)
		if o.stop == nil || o.stop.Kind == Shrink {
			o.stop = &Stop{Gang: o.gang.ID, Kind: v.stopKind(), For: w.ID, Reason: reason(v, w)}
		}
		stopped = append(stopped, o)
	}
	if len(stopped) == 0 {
		return displaced
	}
	save(tx, &w.hasVictims)
	w.hasVictims = true
	// Victims name members by their positions, so those stay as they are until all are removed.
	save(tx, &tx.occupants)
	for _, o := range stopped {
		tx.occupants.letRemovedMembersLeave(o)
	}
	return displaced
}

// removeVictim frees a victim's room in soon. Its occupant may then be changed.
func (tx *transaction) removeVictim(v *victim) {
	o := v.occupant
	tx.saveNodesOf(o.members)
	tx.saveQueue(o.queue, o.gang)
	save(tx, o)
	o.removals = slices.Clone(o.removals)
	v.remove(tx.soon)
}

// addBlocked notes that a gang goes on waiting, so that it gets a reason.
func (tx *transaction) addBlocked(w *waiter) {
	tx.onRollback(func() { tx.blocked, w.behind = tx.blocked[:len(tx.blocked)-1], nil })
	tx.blocked, w.behind = append(tx.blocked, w), w.queue.blockedBy()
}

// blockQueue keeps all later gangs in or below a queue from passing a waiting one.
func (tx *transaction) blockQueue(q *queue, w *waiter) {
	tx.saveQueue(q, w.Gang)
	q.blocker = w
}
