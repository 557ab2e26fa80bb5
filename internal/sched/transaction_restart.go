package sched

// This file has the operations on the room that is kept for gangs that restart.

// bookRestartRoom keeps the room of some former members, of which only the first placed have any on
// their nodes. The room must not be booked already.
func (tx *transaction) bookRestartRoom(k *restartRoom, members []Member, placed int) {
	tx.saveRestartRoom(k)
	k.members, k.removals, k.placed = members, nil, placed
	k.queue.charge(k.gang, members, 0, 1)
	for m := range k.exited(members) {
		k.queue.charge(k.gang, []Member{*m}, 1, 0)
		tx.restarts.unbooked[m.Node].book(m, k.asTenant())
	}
	tx.soon.bookAll(members, k.asTenant())
	tx.updateFreeRoom(k)
}

// releaseRestartRoom gives the room back, and returns the members that had it.
func (tx *transaction) releaseRestartRoom(k *restartRoom) []Member {
	tx.saveRestartRoom(k)
	members := k.members
	k.members, k.removals = nil, nil
	k.queue.charge(k.gang, members, 0, -1)
	for m := range k.exited(members) {
		k.queue.charge(k.gang, []Member{*m}, -1, 0)
		tx.restarts.unbooked[m.Node].release(m, k.asTenant())
	}
	tx.soon.releaseAll(members, k.asTenant())
	tx.updateFreeRoom(k)
	return members
}

func (tx *transaction) saveRestartRoom(k *restartRoom) {
	save(tx, k.occupant)
	save(tx, &k.placed)
	tx.saveQueue(k.queue, k.gang)
	tx.saveNodesOf(k.gang.keptPlace())
}

// updateFreeRoom works out what is free now on a gang's former nodes: that which is neither booked,
// nor kept or promised for later.
func (tx *transaction) updateFreeRoom(k *restartRoom) {
	for _, m := range k.gang.keptPlace() {
		tx.free.setNode(m.Node, tx.restarts.unbooked[m.Node])
		tx.free.limitNode(m.Node, &tx.soon.nodes[m.Node])
		tx.reservations.rebuildBackfillRooms(m.Node)
	}
}
