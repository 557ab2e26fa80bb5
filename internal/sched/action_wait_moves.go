package sched

import "slices"

// waitsBeforeKeepingGaps is a multiple of Config.ReservationWait. Keeping the gaps holds up nearly all
// later gangs: with a lower number the largest gangs start sooner, and the mean wait rises.
const waitsBeforeKeepingGaps = 5

// reserveForMoves reserves room in which only smaller, movable gangs stand, and reports whether there
// is any. After a longer wait it also keeps the gaps that they could move to, so that the waiting gang
// needs only enough free GPUs, wherever those are. Nobody is moved until all have a place.
func reserveForMoves(tx *transaction, w *waiter) bool {
	if w.NoPreempt {
		return false
	}
	var smaller []*movable
	largest := w.largestMember()
	for _, m := range tx.movables.list() {
		// A gang that finds no place must at least end.
		if m.hasMovesLeft(tx.cycle) && !m.neverEnds() && m.gang.largestMember() < largest {
			smaller = append(smaller, m)
		}
	}
	if len(smaller) == 0 {
		return false
	}
	future := soonOnReservableNodes(tx)
	for _, m := range smaller {
		future.releaseAll(m.members, m.asTenant())
	}
	members := future.plan(w.requestSoon())
	if members == nil {
		return false
	}
	tx.reserveRoom(w, members, tx.free, noBackfill)
	if from := w.Submitted + waitsBeforeKeepingGaps*tx.config.ReservationWait; from > tx.now {
		tx.wakeAt(from)
		return true
	}
	for _, m := range inTheWayOf(members, w, smaller, future) {
		d := m.asWaiter(tx.cycle).demand
		if place := tx.reservations.roomFor(forever).plan(planRequest{demand: d, budget: noLimits}); place != nil {
			tx.extendReservation(place, m.asTenant())
		}
	}
	return true
}

// inTheWayOf returns those of some gangs that can't stay beside a waiting gang's members, the largest
// first. It changes the room, from which the gangs have been released.
func inTheWayOf(members []Member, w *waiter, gangs []*movable, r *room) []*movable {
	r.bookAll(members, w.asTenant())
	reserved := map[int]bool{}
	for i := range members {
		reserved[members[i].Node] = true
	}
	gangs = slices.DeleteFunc(gangs, func(m *movable) bool {
		return !slices.ContainsFunc(m.members, func(member Member) bool { return reserved[member.Node] })
	})
	slices.SortFunc(gangs, func(a, b *movable) int { return largestFirst(a.gang, b.gang) })
	return slices.DeleteFunc(gangs, func(m *movable) bool {
		stays := r.hasRoomFor(m.members, m.gang.Exclusive)
		if stays {
			r.bookAll(m.members, m.asTenant())
		}
		return stays
	})
}
