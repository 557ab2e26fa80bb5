package sched

import (
	"cmp"
	"fmt"
	"slices"
)

const delayReason = "waits out the delay before its next attempt"

// entry is a gang in line.
type entry struct {
	*Gang
	ask   *ask
	queue *queue
	// end is that of its walltime, if it starts now.
	end Seconds
	// bids is whether it competes for GPU models by throughput, and model is the one it got, or "".
	bids  bool
	model string

	// evicted is whether others have been stopped for it, and promised whether it is to have room
	// that is being freed.
	evicted, promised bool
	// delayed is whether it waits out NotBefore. It is in line only to keep the room that others
	// were stopped for.
	delayed bool
	// awaitedDownload is a gang that it would preempt if that weren't downloading, or nil.
	awaitedDownload *Gang
	// impatient is whether it could preempt, but for the least run time of its victims.
	impatient bool
	// reserved is whether room is kept for it, and due whether the last decision gave it a start.
	reserved, due bool
	// seniority is above 0 if the last decision kept room for it or for a gang behind it in its
	// queue, and higher for an earlier reservation.
	seniority int
	// expected is its start, or 0.
	expected Seconds
	// behind is the gang that it may not pass, where the order is strict.
	behind *entry
}

func byAge(a, b *entry) int {
	if a.Submitted != b.Submitted {
		return cmp.Compare(a.Submitted, b.Submitted)
	}
	return cmp.Compare(a.ID, b.ID)
}

func byPriorityAndAge(a, b *entry) int {
	if a.Priority != b.Priority {
		return cmp.Compare(b.Priority, a.Priority)
	}
	return byAge(a, b)
}

// overdue reports whether a gang has waited for long enough that others may no longer delay it.
func (c *cycle) overdue(e *entry) bool { return c.overdueAt(e) <= c.snapshot.Now }

func (c *cycle) overdueAt(e *entry) Seconds { return e.Submitted + c.config.ReservationWait }

// lineUp puts the waiting gangs that are free to start into their queues.
func (c *cycle) lineUp() {
	entries := make([]entry, 0, len(c.snapshot.Gangs)-len(c.holders)+len(c.kept))
	c.waiting = make([]*entry, 0, cap(entries))
	dependencies := dependencies{gangs: c.snapshot.Gangs}
	for _, g := range c.snapshot.Gangs {
		if g.Phase != Waiting {
			continue
		}
		if q := c.queues.named(g.Queue); c.ready(g, q, &dependencies) {
			entries = append(entries, entry{
				Gang: g, queue: q, end: g.endIf(c.snapshot.Now), ask: c.cluster.ask(g), delayed: g.NotBefore > c.snapshot.Now,
			})
			c.waiting = append(c.waiting, &entries[len(entries)-1])
		}
	}
	slices.SortFunc(c.waiting, byPriorityAndAge)
	c.assignModels()
	c.enqueueAll()
}

func (c *cycle) enqueueAll() {
	c.markSeniors()
	promised, due := map[string]bool{}, map[string]bool{}
	for _, id := range c.snapshot.Promised {
		promised[id] = true
	}
	for _, r := range c.snapshot.Reservations {
		due[r.Gang] = r.At > 0
	}
	for _, e := range c.waiting {
		e.due = due[e.ID]
		if e.evicted = promised[e.ID]; e.evicted {
			c.queues.promised = append(c.queues.promised, e)
		} else {
			e.queue.enqueue(e)
		}
	}
}

func (c *cycle) markSeniors() {
	if !c.queues.several() || len(c.snapshot.Reservations) == 0 {
		return
	}
	ranks, behind := map[string]int{}, map[*queue]int{}
	for i, r := range c.snapshot.Reservations {
		ranks[r.Gang] = len(c.snapshot.Reservations) - i
	}
	for _, e := range slices.Backward(c.waiting) {
		if e.seniority = max(ranks[e.ID], behind[e.queue]); e.seniority > 0 {
			behind[e.queue] = e.seniority
		}
	}
}

// ready reports whether a gang may get in line. If not, it says why, or cancels the gang.
func (c *cycle) ready(g *Gang, q *queue, d *dependencies) bool {
	if reason := neverMet(g); reason != "" {
		c.decision.Stops = append(c.decision.Stops, Stop{Gang: g.ID, Kind: Cancel, Reason: reason})
		return false
	}
	reason := d.unmet(g)
	switch err := c.checkLevels(g); {
	case err != nil:
		reason = err.Error()
	case !q.open():
		reason = fmt.Sprintf("queue %q takes no gangs in the controller's config: move the job with gangctl update -queue", q.name)
	case reason == "" && g.NotBefore > c.snapshot.Now:
		c.wake(g.NotBefore)
		if !slices.Contains(c.snapshot.Promised, g.ID) {
			reason = delayReason
		}
	}
	if reason != "" {
		c.waits[g.ID] = Wait{Reason: reason + c.ownNote(g)}
	}
	return reason == ""
}

func (c *cycle) checkLevels(g *Gang) error {
	if err := c.checkTopology(g.Topology); err != nil {
		return err
	}
	for i := range g.Groups {
		if err := c.checkTopology(g.Groups[i].Topology); err != nil {
			return err
		}
	}
	return nil
}

// checkTopology lets a preferred level pass that a reload has removed.
func (c *cycle) checkTopology(t Topology) error {
	if t.Required == "" {
		return nil
	}
	return c.config.CheckLevel(t.Required)
}
