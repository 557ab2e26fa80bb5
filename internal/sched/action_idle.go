package sched

import (
	"cmp"
	"slices"
)

// idleRoom is the room of idle gangs that go only if a waiting gang then starts.
type idleRoom struct {
	occupants []idleOccupant
	// tooLittleFor has the gangs that wouldn't fit even without all of those.
	tooLittleFor map[idleSearch]bool
}

// idleSearch is all that decides whether a gang fits in some room.
type idleSearch struct {
	demand *demand
	queue  *queue
	owner  string
}

// takeIdleRoom requeues or stops idle gangs for a waiting one that then fits, whatever their priorities and quotas.
func takeIdleRoom(tx *transaction, w *waiter) bool {
	if len(tx.idle.occupants) == 0 || !w.mayStopOthers() {
		return false
	}
	defer tx.planAfterStops(w)()
	search := idleSearch{w.demand, w.queue, w.Owner}
	if tx.idle.tooLittleFor[search] || tx.fitsSoon(w) {
		return false
	}
	victims, stops := chooseIdleVictims(tx.cycle, w)
	if len(victims) == 0 {
		if tx.idle.tooLittleFor == nil {
			tx.idle.tooLittleFor = map[idleSearch]bool{}
		}
		tx.idle.tooLittleFor[search] = true
		return false
	}
	tx.evict(w, victims, func(*victim, *waiter) string { return "" })
	for i, v := range victims {
		stops[i].For = w.ID
		stops[i].Reason += "; " + w.nameFor(v.occupant.gang) + " needs its room"
		v.occupant.stop = &stops[i]
	}
	return promiseRoom(tx, w)
}

// chooseIdleVictims returns idle gangs without which a waiting one fits, with the stop of each. It needs every one of
// them, and those that became idle last are spared first. It leaves the cycle's state as it is.
func chooseIdleVictims(c *cycle, w *waiter) (victims []*victim, stops []Stop) {
	candidates := slices.DeleteFunc(slices.Clone(c.idle.occupants), func(o idleOccupant) bool { return o.occupant.stop != nil || len(o.members) == 0 })
	slices.SortFunc(candidates, func(a, b idleOccupant) int {
		return cmp.Or(cmp.Compare(a.since, b.since), cmp.Compare(a.gang.ID, b.gang.ID))
	})
	removed, stopOf := make([]*victim, len(candidates)), make(map[*victim]Stop, len(candidates))
	for i, o := range candidates {
		removed[i] = new(newVictim(o.occupant, w).wholeGang(c.now))
		removed[i].remove(c.soon)
		stopOf[removed[i]] = o.stop
	}
	enough := c.fitsSoon(w)
	victims = spareUnneeded(c.soon, removed, func(*victim) bool { return !enough || c.fitsSoon(w) })
	slices.Reverse(victims)
	for _, v := range victims {
		v.putBack(c.soon)
		stops = append(stops, stopOf[v])
	}
	return victims, stops
}
