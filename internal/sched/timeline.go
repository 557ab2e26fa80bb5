package sched

import (
	"slices"
	"sort"
)

// timeline moves a room into the future, as the walltimes of its holders end.
type timeline struct {
	room *room
	now  Seconds
	// ending is in the order of byEnd, and the room of the first ended has been given back.
	ending []*holder
	ended  int
	// queue, unless nil, is that of the gang to fit, whose limits then hold.
	queue *queue
}

// budget is that of the queue, with what the ended holders have given back.
func (t *timeline) budget() int64 {
	budget, _ := t.queue.headroom(forever, false, t.ending[:t.ended]...)
	return budget
}

func (t *timeline) seek(n int) {
	for ; t.ended < n; t.ended++ {
		t.room.giveAll(t.ending[t.ended].members, t.ending[t.ended].tenancy())
	}
	for ; t.ended > n; t.ended-- {
		t.room.takeAll(t.ending[t.ended-1].members, t.ending[t.ended-1].tenancy())
	}
}

// advance goes on to the first moment at which a gang fits, and reports whether there is one.
func (t *timeline) advance(a *ask) bool {
	from := t.ended
	n, ok := leastPrefix(len(t.ending)-from, func(n int) bool {
		t.seek(from + n)
		return t.room.fits(a, t.budget())
	})
	if ok && n > 0 {
		t.now = t.ending[from+n-1].end
	}
	t.seek(t.endedBy(t.now))
	return ok
}

// start books a gang at the timeline's moment.
func (t *timeline) start(e *entry) {
	h := &holder{gang: e.Gang, members: t.room.plan(order{ask: e.ask, budget: unlimited}), end: e.endIf(t.now)}
	t.room.takeAll(h.members, e.tenancy())
	if h.end < forever {
		t.ending = slices.Insert(t.ending, t.endedBy(h.end), h)
	}
}

func (t *timeline) endedBy(moment Seconds) int {
	return sort.Search(len(t.ending), func(i int) bool { return t.ending[i].end > moment })
}

// leastPrefix returns the least n from 0 to most that is enough. It tries small ones first.
func leastPrefix(most int, enough func(n int) bool) (int, bool) {
	low, high := 0, 0
	for !enough(high) {
		if high == most {
			return 0, false
		}
		low, high = high+1, min(2*high+1, most)
	}
	return low + sort.Search(high-low, func(i int) bool { return enough(low + i) }), true
}
