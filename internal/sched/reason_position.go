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
	if c.queues.leaves <= 1 && !slices.ContainsFunc(c.config.Queues, func(q Queue) bool { return q.UserFairShare }) {
		return c.blocked
	}
	order, fixed := make([]*waiter, 0, len(c.blocked)), fixedTurns(c.blocked)
	for i, w := range c.blocked {
		switch {
		case w.promised || w.outOfLine != nil || !c.empty.mayFit(w):
			order = append(order, w)
		case fixed[i]:
			order = append(order, w)
			w.project()
		default:
			w.queue.enqueue(w)
		}
	}
	for w := c.queues.next(); w != nil; w = c.queues.next() {
		order = append(order, w)
		w.project()
	}
	return order
}

// project counts the gang toward the fair share of its owner, its queue and those above that.
func (w *waiter) project() {
	if w.user != nil {
		w.user.projected += w.demand.milli
	}
	for q := w.queue; q != nil; q = q.parent {
		q.projected += w.demand.milli
		q.nextKnown = false
	}
}

// fixedTurns says for each blocked gang whether its turn doesn't depend on fair share. That holds for
// one with a reservation, and for those that go before such a gang by priority or in its line.
func fixedTurns(blocked []*waiter) []bool {
	fixed, lineHasFixed, lowestPriority := make([]bool, len(blocked)), map[*[]*waiter]bool{}, math.MaxInt
	for i, w := range slices.Backward(blocked) {
		fixed[i] = w.reserved || lineHasFixed[w.line()] || w.Priority > lowestPriority
		if fixed[i] {
			lineHasFixed[w.line()], lowestPriority = true, min(lowestPriority, w.Priority)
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
		waitsForLimit := !w.budgetSoon().mayCover(w.demand) || c.shortLimitSoon(w).counter != nil
		if w.promised || w.outOfLine != nil || !c.empty.fits(w) || waitsForLimit && !w.reserved {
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
