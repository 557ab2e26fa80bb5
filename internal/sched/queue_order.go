package sched

import "cmp"

// turns is the part of a queue that says which of its gangs goes next.
type turns struct {
	// waiting has the gangs that have yet to have their turn, in order.
	waiting []*waiter
	// next is the first gang in or below the queue, or nil. nextWithinQuota is whether it fits in the
	// quota of this queue, or of one on the way down to it. Both are valid only if nextKnown.
	next            *waiter
	nextWithinQuota bool
	nextKnown       bool
	// projected is the milli of the waiting gangs that projectedOrder has taken to start.
	projected int64
}

// next takes the gang whose turn it is out of its queue, or returns nil. The order depends on what
// has been admitted so far.
func (t *queueTree) next() *waiter {
	if len(t.promised) > 0 {
		w := t.promised[0]
		t.promised = t.promised[1:]
		return w
	}
	w := t.findNext(t.root)
	if w != nil {
		line := w.line()
		*line = (*line)[1:]
		w.queue.invalidateOrder()
	}
	return w
}

func (q *queue) enqueue(w *waiter) {
	line := w.line()
	*line = append(*line, w)
	q.invalidateOrder()
}

// invalidateOrder makes the queue and those above it look for their next gangs again.
func (q *queue) invalidateOrder() {
	for ; q != nil; q = q.parent {
		q.nextKnown = false
	}
}

func (t *queueTree) findNext(q *queue) *waiter {
	if q.nextKnown {
		return q.next
	}
	q.next, q.nextWithinQuota, q.nextKnown = nil, false, true
	if len(q.waiting) > 0 {
		q.next = q.waiting[0]
	} else if q.fairToUsers {
		q.next = t.nextOfUsers(q)
	}
	var best *queue
	for _, child := range q.children {
		if t.findNext(child) != nil && (best == nil || t.compare(child, best) < 0) {
			best = child
		}
	}
	if best != nil {
		q.next, q.nextWithinQuota = best.next, best.nextWithinQuota
	}
	if q.next != nil && q.quotaCovers(q.next) {
		q.nextWithinQuota = true
	}
	return q.next
}

// compare orders sibling queues by their next gangs: within quota, then by priority, then by fair
// share. A gang thus comes before any that it may preempt.
//
// A gang that has had a reservation stays ahead of its equals. Otherwise the small gangs of its own
// queue would use up the queue's share, and it would lose that reservation again and again.
func (t *queueTree) compare(a, b *queue) int {
	switch {
	case a.nextWithinQuota != b.nextWithinQuota:
		return trueFirst(a.nextWithinQuota, b.nextWithinQuota)
	case a.next.Priority != b.next.Priority:
		return cmp.Compare(b.next.Priority, a.next.Priority)
	case a.next.seniority != b.next.seniority:
		return cmp.Compare(b.next.seniority, a.next.seniority)
	}
	if order := cmp.Compare(t.weightedUsage(a), t.weightedUsage(b)); order != 0 {
		return order
	}
	return byPriorityAndAge(a.next.Gang, b.next.Gang)
}

// weightedUsage is lower for a queue that has had less of its fair share.
func (t *queueTree) weightedUsage(q *queue) float64 {
	return (q.usage + toGPUs(q.committed+q.projected)*t.assumedRunTime) / q.weight
}

// byPriorityAndAge is the order of gangs within a queue.
func byPriorityAndAge(a, b *Gang) int {
	switch {
	case a.Priority != b.Priority:
		return cmp.Compare(b.Priority, a.Priority)
	case a.Submitted != b.Submitted:
		return cmp.Compare(a.Submitted, b.Submitted)
	}
	return cmp.Compare(a.ID, b.ID)
}

// blockedBy returns the gang that the queue's next gangs may not pass, or nil. It returns one with a
// promise only if there is no other.
func (q *queue) blockedBy() (found *waiter) {
	for ; q != nil; q = q.parent {
		if q.blocker != nil && (found == nil || found.promised) {
			found = q.blocker
		}
	}
	return found
}

// blockedWithoutPromise reports whether the queue's next gangs are behind one that has no room yet,
// and so may not even be promised any.
func (q *queue) blockedWithoutPromise() bool {
	blocker := q.blockedBy()
	return blocker != nil && !blocker.promised
}
