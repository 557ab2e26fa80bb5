package sched

// admitInReservation starts a gang in the room of the advance reservations that are now for it, so that it
// leaves the rest of the cluster to others. No gang that can't use that room holds it up, even where the order
// is strict.
func admitInReservation(tx *transaction, w *waiter) bool {
	if len(tx.advance.all) == 0 || w.delayed || w.Sticky && len(w.Former) > 0 {
		return false
	}
	inside := tx.demandInOwnReservations(w)
	if inside == nil || tx.behindOneWithTheSameReservation(w) {
		return false
	}
	// An elastic gang that can have more members with other room too is left to admit.
	mostMembers := 0
	if inside.elastic && w.queue.blockedBy() == nil {
		mostMembers = len(planStart(tx.cycle, w, w.demand))
	}
	// It meets admit as a gang that asks for that room alone, and that nobody is ahead of.
	defer replace(tx, &w.demand, inside)()
	for q := w.queue; q != nil; q = q.parent {
		defer replace(tx, &q.blocker, nil)()
	}
	return admit(tx, w) && len(tx.decision.Admissions[len(tx.decision.Admissions)-1].Members) >= mostMembers
}

// planAfterStops is for an action that is about to stop gangs for a waiting one. Until restore is called, that one
// does without the room that an advance reservation could close to it before they have exited.
func (tx *transaction) planAfterStops(w *waiter) (restore func()) {
	if len(tx.advance.all) == 0 {
		return func() {}
	}
	return replace(tx, &w.demand, tx.demandAfterStops(w.Gang))
}

// replace gives a variable another value until restore is called.
func replace[T any](tx *transaction, variable *T, value T) (restore func()) {
	save(tx, variable)
	before := *variable
	*variable = value
	return func() { *variable = before }
}

// behindOneWithTheSameReservation reports whether a strict order keeps a gang behind one that may use its
// reservations too.
func (c *cycle) behindOneWithTheSameReservation(w *waiter) bool {
	ahead := w.queue.blockedBy()
	for i := range c.advance.all {
		if r := &c.advance.all[i]; ahead != nil && r.active(c.now) && c.advance.isFor(r, w.Gang) && c.advance.isFor(r, ahead.Gang) {
			return true
		}
	}
	return false
}
