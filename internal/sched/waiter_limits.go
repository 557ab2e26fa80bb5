package sched

// This file has what a gang that waits for a counter's limit may keep from others: a part of that limit,
// and nothing that concerns a gang which isn't under it.

// shortLimit is a counter that leaves a gang less than it needs. The zero value stands for none.
type shortLimit struct {
	*counter
	need int64
}

// firstShortLimit returns the limit that keeps a gang from starting, given what each counter leaves it. A
// limit on a model does so only if the gang couldn't start on other models even on the empty cluster.
func (c *cycle) firstShortLimit(w *waiter, leftOf func(*counter) int64) shortLimit {
	if w.queue.counting == nil {
		return shortLimit{}
	}
	for _, each := range w.queue.countersOf(w.Gang) {
		if need := each.leastOf(w.demand); need > 0 && each.limit < unlimited && leftOf(each) < need {
			return shortLimit{each, need}
		}
	}
	return shortModel(c.empty.room(), (*room).mayFit, w, w.queue.wholeBudget(w.Gang), leftOf)
}

// shortModel returns a limit on a model that keeps a gang out of a room, in which it may fit within a wider
// budget. fits is room.fits, or the quicker room.mayFit.
func shortModel(r *room, fits func(*room, *demand, budget) bool, w *waiter, wider budget, leftOf func(*counter) int64) shortLimit {
	narrow := wider
	narrow.models = w.queue.budgetOf(w.Gang, unlimited, leftOf).models
	if narrow == wider || fits(r, w.demand, narrow) || !fits(r, w.demand, wider) {
		return shortLimit{}
	}
	var lowest shortLimit
	for _, each := range w.queue.counters {
		if each.measure != modelGPUs || !r.couldUseModel(w.demand, each) {
			continue
		}
		need := min(w.demand.milli, each.limit)
		if max(leftOf(each), 0) < need {
			return shortLimit{each, need}
		}
		// Otherwise the limit itself is too low.
		if lowest.counter == nil || each.limit < lowest.limit {
			lowest = shortLimit{each, need}
		}
	}
	return lowest
}

// shortLimitSoon is firstShortLimit for when the members that are leaving have exited.
func (c *cycle) shortLimitSoon(w *waiter) shortLimit {
	return c.firstShortLimit(w, func(each *counter) int64 { return each.left(w.queue, w.Gang, forever, false, nil) })
}

// waitForCounter is reserve for a gang that a counter's limit holds up. It reports whether one does.
func waitForCounter(tx *transaction, w *waiter) bool {
	short := tx.shortLimitSoon(w)
	switch {
	case short.counter == nil:
		return false
	case short.user == nil && w.hadExpectedStart && tx.reservations.slotsUsed < maxReservations && reserveByWalltimes(tx, w):
		// As under the queue's limit of GPUs, those that were let pass must not cost it its nodes.
		tx.closeToLaterReservations(w)
	case short.reservedFor == nil && tx.empty.fits(w):
		if until, ok := whenLimitAllows(tx, w, short); ok {
			tx.reserveShortLimit(w, short, until)
		}
	}
	return true
}

// whenLimitAllows returns until when others may use the part of a limit that a gang waits for, as
// reserveOnlyLimit works it out. It returns false if none of it is to be kept yet.
func whenLimitAllows(tx *transaction, w *waiter, short shortLimit) (backfillUntil Seconds, ok bool) {
	left := short.limit - short.committed
	for _, o := range tx.occupants.byEnd() {
		if !short.includes(o) {
			continue
		}
		left += short.amountOf(o.members)
		if left >= short.need && tx.config.Backfill {
			return o.end, true
		}
	}
	for _, o := range tx.occupants.all {
		if o.end == forever && !o.neverEnds() && short.includes(o) {
			left += short.amountOf(o.members)
		}
	}
	tx.wakeAt(tx.overdueAt(w))
	return noBackfill, left >= short.need && (tx.overdue(w) || !tx.config.Backfill)
}

// reserveShortLimit reserves what a gang waits for. So that it doesn't wait for one limit after another, it
// also gets its part of those that bind only gangs which are under that one anyway.
func (tx *transaction) reserveShortLimit(w *waiter, short shortLimit, backfillUntil Seconds) {
	if short.measure == modelGPUs {
		tx.reserveCounter(short.counter, w, short.need, backfillUntil)
		return
	}
	tx.reserveCountersBelow(short.queue, w, short.user != nil, backfillUntil)
	for q := w.queue; short.user == nil && short.queue.contains(q); q = q.parent {
		if q.limit < unlimited && w.demand.milli > 0 {
			tx.reserveLimit(q, w, w.demand.milli, backfillUntil)
		}
	}
}

// reserveCountersBelow reserves the least that a gang needs of its counters in and below a queue.
func (tx *transaction) reserveCountersBelow(q *queue, w *waiter, onlyOwners bool, backfillUntil Seconds) {
	for _, c := range w.queue.countersOf(w.Gang) {
		if q.contains(c.queue) && (c.user != nil || !onlyOwners) {
			tx.reserveCounter(c, w, c.leastOf(w.demand), backfillUntil)
		}
	}
}

// reserveCountersOfRoom reserves what some reserved members count for. Nobody may backfill into the owner's
// part: a gang that its owner's limit holds up has no reservation of room, so it would lose that.
func (tx *transaction) reserveCountersOfRoom(w *waiter, members []Member, backfillUntil Seconds) {
	for _, c := range w.queue.countersOf(w.Gang) {
		if c.user != nil {
			tx.reserveCounter(c, w, c.amountOf(members), noBackfill)
		} else {
			tx.reserveCounter(c, w, c.amountOf(members), backfillUntil)
		}
	}
}

// reserveCounter is reserveLimit for a counter.
func (tx *transaction) reserveCounter(c *counter, w *waiter, amount int64, backfillUntil Seconds) {
	if c.limit == unlimited || amount == 0 {
		return
	}
	spare := c.limit - c.committed - amount
	for _, o := range tx.occupants.all {
		if o.end <= backfillUntil && c.includes(o) {
			spare += c.amountOf(o.members)
		}
	}
	save(tx, &c.counts)
	if c.reservedFor == nil {
		c.reservedFor, c.backfillUntil, c.spare = w, backfillUntil, spare
	} else {
		c.backfillUntil, c.spare = min(c.backfillUntil, backfillUntil), min(c.spare-amount, spare)
	}
}

// underShortCounter reports whether an occupant counts against a limit that may be what a gang waits for.
func underShortCounter(o *occupant, w *waiter) bool {
	for _, c := range w.queue.countersOf(w.Gang) {
		if c.limit-c.committed-c.downloading < c.mostOf(w.demand) && c.includes(o) {
			return true
		}
	}
	return false
}
