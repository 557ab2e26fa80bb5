package sched

import (
	"math"
	"slices"
)

// maxForecast is how many of the first waiting gangs get an expected start.
const maxForecast = 32

// projectedOrder returns the blocked gangs in the order in which they would start: the queues take
// turns as if each gang started when its turn came.
func projectedOrder(c *cycle) []*waiter {
	if c.queues.leaves <= 1 {
		return c.blocked
	}
	order, fixed := make([]*waiter, 0, len(c.blocked)), fixedTurns(c.blocked)
	for i, w := range c.blocked {
		switch {
		case w.promised || !c.empty.mayFit(w):
			order = append(order, w)
		case fixed[i]:
			order = append(order, w)
			w.queue.project(w.demand.milli)
		default:
			w.queue.enqueue(w)
		}
	}
	for w := c.queues.next(); w != nil; w = c.queues.next() {
		order = append(order, w)
		w.queue.project(w.demand.milli)
	}
	return order
}

// project counts some milli toward the fair share of the queue, and of those above it.
func (q *queue) project(milli int64) {
	for ; q != nil; q = q.parent {
		q.projected += milli
		q.nextKnown = false
	}
}

// fixedTurns says for each blocked gang whether its turn doesn't depend on fair share. That holds for
// one with a reservation, and for those that go before such a gang by priority or in its queue.
func fixedTurns(blocked []*waiter) []bool {
	fixed, queueHasFixed, lowestPriority := make([]bool, len(blocked)), map[*queue]bool{}, math.MaxInt
	for i, w := range slices.Backward(blocked) {
		fixed[i] = w.reserved || queueHasFixed[w.queue] || w.Priority > lowestPriority
		if fixed[i] {
			queueHasFixed[w.queue], lowestPriority = true, min(lowestPriority, w.Priority)
		}
	}
	return fixed
}

// forecastStarts sets the expected starts of the first gangs of an order, as if each gang ran to the
// end of its walltime and none passed another. It stops at the first start that walltimes don't tell.
func forecastStarts(c *cycle, order []*waiter) {
	if len(order) == 0 {
		return
	}
	future := timeline{now: c.now, ending: c.occupants.byEnd()}
	if len(future.ending) == 0 {
		return
	}
	future.room = c.soon.clone()
	future.room.present = nil
	for node := range future.room.nodes {
		future.room.reopenNode(node)
	}
	for _, w := range order[:min(len(order), maxForecast)] {
		if w.promised || !c.empty.fits(w) || w.queue.budgetSoon() < w.demand.milli && !w.reserved {
			continue
		}
		if w.awaitsMinRunTime || !future.advanceUntilFits(w.demand) {
			return
		}
		if !w.reserved && future.now > c.now {
			w.expectedStart = future.now
		}
		future.start(w)
	}
}
