package sched

const (
	// maxReservations bounds the gangs that may reserve nodes in one decision.
	maxReservations = 8
	// noBackfill is a deadline that no gang can meet.
	noBackfill = -forever
)

// reservation is the room that is kept for a waiting gang. No two have a node in common.
type reservation struct {
	waiter *waiter
	// Gangs that end by backfillUntil may use its nodes freely. The others may take only what is spare.
	backfillUntil Seconds
	// spare has an entry for each of its nodes.
	spare map[int]*nodeState
}

// binds reports whether a gang whose walltime has some end must keep to the spare room.
func (r *reservation) binds(end Seconds) bool { return end > r.backfillUntil }

// reservations is all reservations of a decision, and the room that they leave to other gangs.
type reservations struct {
	all []*reservation
	// slotsUsed counts the gangs that were the first to wait for some nodes, whether or not they have
	// waited for long enough to reserve them.
	slotsUsed int
	// reservable is nil until transaction.reservableRoom makes it.
	reservable *room

	// free is state.free.
	free *room
	// backfillRooms caches the results of roomFor, by the reservations that bind: bit i stands for all[i].
	backfillRooms map[uint]*room
}

// roomFor returns the free room that a gang may use, given the end of its walltime.
func (rs *reservations) roomFor(end Seconds) *room {
	var binding uint
	for i, r := range rs.all {
		if r.binds(end) {
			binding |= 1 << i
		}
	}
	if binding == 0 {
		return rs.free
	}
	backfill := rs.backfillRooms[binding]
	if backfill != nil {
		return backfill
	}
	backfill = rs.free.clone()
	for _, r := range rs.all {
		if r.binds(end) {
			for node, spare := range r.spare {
				backfill.limitNode(node, spare)
			}
		}
	}
	if rs.backfillRooms == nil {
		rs.backfillRooms = map[uint]*room{}
	}
	rs.backfillRooms[binding] = backfill
	return backfill
}

// useSpare takes a member that has been booked in the free room out of the spare room too.
func (rs *reservations) useSpare(m *Member, tenant tenants, end Seconds) {
	for _, r := range rs.all {
		if spare := r.spare[m.Node]; spare != nil && r.binds(end) {
			spare.book(m, tenant)
		}
	}
	rs.shrinkBackfillRooms(m.Node)
}

// changeSpare changes the spare room on the node of each member, in the reservations that bind a gang
// with some end.
func (rs *reservations) changeSpare(members []Member, end Seconds, change func(spare *nodeState, m *Member)) {
	for _, r := range rs.all {
		for i := range members {
			if spare := r.spare[members[i].Node]; spare != nil && r.binds(end) {
				change(spare, &members[i])
				rs.rebuildBackfillRooms(members[i].Node)
			}
		}
	}
}

// shrinkBackfillRooms follows a node on which the free or the spare room has become less.
func (rs *reservations) shrinkBackfillRooms(node int) {
	for binding, backfill := range rs.backfillRooms {
		backfill.limitNode(node, &rs.free.nodes[node])
		rs.limitToSpare(backfill, binding, node)
	}
}

// rebuildBackfillRooms follows a node that has changed in any way.
func (rs *reservations) rebuildBackfillRooms(node int) {
	for binding, backfill := range rs.backfillRooms {
		backfill.setNode(node, &rs.free.nodes[node])
		rs.limitToSpare(backfill, binding, node)
	}
}

func (rs *reservations) limitToSpare(backfill *room, binding uint, node int) {
	for i, r := range rs.all {
		if spare := r.spare[node]; spare != nil && binding>>i&1 != 0 {
			backfill.limitNode(node, spare)
		}
	}
}
