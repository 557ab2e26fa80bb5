package sched

import (
	"slices"
	"sort"
)

// timeline moves a room into the future, as the walltimes of its occupants end.
type timeline struct {
	room *room
	now  Seconds
	// ending is ordered by end. The first ended of them have released their room.
	ending []*occupant
	ended  int
	// queue is that of the gang to fit, whose limits then hold. With nil there are no limits.
	queue *queue
	gang  *Gang
}

// budget is that of the queue, with what the ended occupants have released.
func (t *timeline) budget() budget {
	return t.queue.budgetAt(t.gang, forever, false, t.ending[:t.ended]...)
}

// setEnded moves the room, forward or back, to when exactly n occupants have ended.
func (t *timeline) setEnded(n int) {
	for ; t.ended < n; t.ended++ {
		t.room.releaseAll(t.ending[t.ended].members, t.ending[t.ended].asTenant())
	}
	for ; t.ended > n; t.ended-- {
		t.room.bookAll(t.ending[t.ended-1].members, t.ending[t.ended-1].asTenant())
	}
}

// advanceUntilFits goes on to the first moment at which a gang fits, and reports whether there is one.
func (t *timeline) advanceUntilFits(d *demand) bool {
	from := t.ended
	n, ok := smallestEnough(len(t.ending)-from, func(n int) bool {
		t.setEnded(from + n)
		return t.room.fits(d, t.budget())
	})
	if ok && n > 0 {
		t.now = t.ending[from+n-1].end
	}
	t.setEnded(t.countEndedBy(t.now))
	return ok
}

// start books a gang at the timeline's moment.
func (t *timeline) start(w *waiter) {
	o := &occupant{gang: w.Gang, members: t.room.plan(planRequest{demand: w.demand, budget: noLimits}), end: w.endIfStarted(t.now)}
	t.room.bookAll(o.members, w.asTenant())
	if o.end < forever {
		t.ending = slices.Insert(t.ending, t.countEndedBy(o.end), o)
	}
}

func (t *timeline) countEndedBy(moment Seconds) int {
	return sort.Search(len(t.ending), func(i int) bool { return t.ending[i].end > moment })
}

// smallestEnough returns the smallest n from 0 to most that is enough, or 0 and false. It doubles n
// before it bisects, since the answer is usually small.
func smallestEnough(most int, enough func(n int) bool) (int, bool) {
	low, high := 0, 0
	for !enough(high) {
		if high == most {
			return 0, false
		}
		low, high = high+1, min(2*high+1, most)
	}
	return low + sort.Search(high-low, func(i int) bool { return enough(low + i) }), true
}
