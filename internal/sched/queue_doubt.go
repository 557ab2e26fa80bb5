package sched

// chargeAdmissionsInDoubt counts the waiting gangs that may yet turn out to have started against their limits.
// Nomad would keep such a gang from room that another has taken meanwhile, but it knows nothing of limits.
func chargeAdmissionsInDoubt(c *cycle, gangs []*Gang) {
	for _, g := range gangs {
		if g.InDoubtUntil <= c.now || g.Phase != Waiting || c.restarts.byGang[g] != nil {
			continue
		}
		q, d := c.queues.named(g.Queue), c.catalog.demandOf(g)
		if q.counting == nil && q.lowestLimit().limit == unlimited {
			continue
		}
		if q.inDoubt == nil {
			q.inDoubt = map[string]*demand{}
		}
		q.inDoubt[g.ID] = d
		c.wakeAt(g.InDoubtUntil)
		q.chargeDoubt(g, d, 1)
	}
}

// chargeDoubt counts a demand against limits and not against quotas, like a member that downloads.
func (q *queue) chargeDoubt(g *Gang, d *demand, sign int64) {
	for _, c := range q.countersOf(g) {
		c.booked, c.downloading = c.booked+sign*c.mostOf(d), c.downloading+sign*c.mostOf(d)
	}
	for ; q != nil; q = q.parent {
		q.booked, q.downloading = q.booked+sign*d.milli, q.downloading+sign*d.milli
	}
}

// endDoubt is for a gang that is admitted again, and from then on counts for its members.
func (tx *transaction) endDoubt(w *waiter) {
	if d := w.queue.ownDoubt(w.Gang); d != nil {
		tx.saveQueue(w.queue, w.Gang)
		tx.onRollback(func() { w.queue.inDoubt[w.ID] = d })
		w.queue.chargeDoubt(w.Gang, d, -1)
		delete(w.queue.inDoubt, w.ID)
	}
}

// mostOf is leastOf, but takes all of the GPUs to be of the counter's model.
func (c *counter) mostOf(d *demand) int64 {
	if c.measure == modelGPUs {
		return d.milli
	}
	return c.leastOf(d)
}

// ownDoubt returns the demand with which a gang of the queue is charged while in doubt, or nil. That is no
// obstacle to the gang itself.
func (q *queue) ownDoubt(g *Gang) *demand {
	if q == nil || q.inDoubt == nil || g == nil {
		return nil
	}
	return q.inDoubt[g.ID]
}
