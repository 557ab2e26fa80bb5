package sched

import "slices"

const (
	// maxHeads bounds the gangs that are first in line, each for nodes that no earlier one can use.
	maxHeads = 8
	// atOnce is the until of room that nobody may use, however briefly.
	atOnce = -forever
)

// reservation is the room kept for a gang. No two have a node in common.
type reservation struct {
	entry *entry
	// Gangs that end by until may use its nodes freely. The others may take only what is spare.
	until Seconds
	spare map[int]*space
}

// reserve keeps room for a gang if it is first in line for that room.
func (c *cycle) reserve(e *entry) {
	if e.delayed || e.queue.barred() {
		return
	}
	if budget, q := e.queue.headroom(forever, false); budget < e.ask.milli {
		// The gangs that were let pass may hold its limit for now, and that must not cost it its room.
		if e.due && c.heads < maxHeads && c.reserveByWalltimes(e) {
			c.contest(e.ask)
		} else if q.keeper == nil && !c.hopeless(e) {
			c.reserveLimit(e, q)
		}
		return
	}
	if c.heads == maxHeads || !e.impatient && !c.uncontested().fits(e.ask, e.queue.budgetSoon()) {
		return
	}
	if e.impatient || !c.reserveByWalltimes(e) {
		c.reserveAsItFrees(e)
	}
	c.contest(e.ask)
}

// uncontested is the room that there would be with all gangs gone that can be expected to end, on
// the nodes that no gang at the head of the line can use.
func (c *cycle) uncontested() *room {
	if c.uncontestedRoom == nil {
		c.uncontestedRoom = newRoom(c.cluster)
		c.uncontestedRoom.imagined = true
		c.bookOthers(c.uncontestedRoom)
		for _, h := range c.holders {
			if h.stays() {
				c.uncontestedRoom.takeAll(h.members, h.tenancy())
			}
		}
	}
	return c.uncontestedRoom
}

// contest keeps later gangs from reserving the nodes that a gang can use.
func (c *cycle) contest(a *ask) {
	c.heads++
	if !c.config.Backfill {
		return
	}
	r := c.uncontested()
	for _, f := range a.flavors {
		for _, sh := range f.shapes {
			for node := range r.census(sh).nodes() {
				r.close(node)
			}
		}
	}
	if !slices.ContainsFunc(r.spaces, func(s space) bool { return !s.closed }) {
		c.heads = maxHeads
	}
}

// reservable returns a copy of the room of soon, with the nodes closed that earlier gangs contest.
func (c *cycle) reservable() *room {
	future := c.soon().clone()
	for node := range future.spaces {
		future.spaces[node].closed = future.spaces[node].closed || c.uncontested().spaces[node].closed
	}
	return future
}

// reserveByWalltimes keeps room for when the walltimes of its holders end, if that is enough.
func (c *cycle) reserveByWalltimes(e *entry) bool {
	line := timeline{room: c.reservable(), now: c.snapshot.Now, ending: c.ending(), queue: e.queue}
	if !line.advance(e.ask) {
		return false
	}
	if members := line.room.planPatiently(order{ask: e.ask, budget: line.budget()}); members != nil {
		e.expected = line.now
		c.keep(e, members, line.room, line.now)
	}
	return true
}

// reserveAsItFrees keeps the room that is nearest to being free, once the gang may wait no longer.
func (c *cycle) reserveAsItFrees(e *entry) {
	if !e.impatient && !c.overdue(e) {
		c.wake(c.overdueAt(e))
		return
	}
	// Any holder may be the next to end, so none may be counted on to leave room for others.
	future := c.reservable()
	for _, h := range c.holders {
		if !h.stays() || e.impatient && (h.gang.Priority < e.Priority || e.entitled()) && !h.gang.Protected {
			future.giveAll(h.members, h.tenancy())
		}
	}
	for _, s := range c.stuck {
		future.give(s.member, s.gang.tenancy())
	}
	if members := future.plan(order{ask: e.ask, budget: e.queue.budgetSoon()}); members != nil {
		c.keep(e, members, c.now, atOnce)
	}
}

// planPatiently leaves as much as it can of the present to others. A gang that is hard to place
// may only be found to fit the other way.
func (r *room) planPatiently(o order) []Member {
	r.patient = true
	members := r.plan(o)
	if r.patient, r.failed = false, nil; members == nil {
		return r.plan(o)
	}
	return members
}

// keep reserves the room of some members. What else a room has on their nodes is spare.
func (c *cycle) keep(e *entry, members []Member, base *room, until Seconds) {
	r := &reservation{entry: e, until: until, spare: map[int]*space{}}
	for i := range members {
		m := &members[i]
		if r.spare[m.Node] == nil {
			r.spare[m.Node] = base.spaces[m.Node].copy()
			c.soon().close(m.Node)
		}
		r.spare[m.Node].add(m, e.tenancy(), c.snapshot.Nodes[m.Node].CoreCPU, -1)
	}
	e.reserved = true
	c.reservations = append(c.reservations, r)
	c.decision.Reservations = append(c.decision.Reservations, Reservation{Gang: e.ID, Members: members, At: e.expected})
	c.keepLimits(e, milliOf(members), until)
}

// reserveLimit keeps a part of a queue's limit for a gang that waits for it.
func (c *cycle) reserveLimit(e *entry, q *queue) {
	left := q.limit - q.settled
	for _, h := range c.ending() {
		if !q.contains(h.queue) {
			continue
		}
		if left += milliOf(h.members); left >= e.ask.milli {
			c.keepLimit(q, e, e.ask.milli, h.end)
			return
		}
	}
	for _, h := range c.holders {
		if h.end == forever && !h.stays() && q.contains(h.queue) {
			left += milliOf(h.members)
		}
	}
	if c.wake(c.overdueAt(e)); left >= e.ask.milli && c.overdue(e) {
		c.keepLimit(q, e, e.ask.milli, atOnce)
	}
}

func (c *cycle) keepLimits(e *entry, milli int64, until Seconds) {
	for q := e.queue; q != nil; q = q.parent {
		if q.limit < unlimited && milli > 0 {
			c.keepLimit(q, e, milli, until)
		}
	}
}

func (c *cycle) keepLimit(q *queue, e *entry, milli int64, until Seconds) {
	spare := q.limit - q.settled - milli
	for _, h := range c.holders {
		if h.end <= until && q.contains(h.queue) {
			spare += milliOf(h.members)
		}
	}
	if q.keeper == nil {
		q.keeper, q.until, q.spare = e, until, spare
	} else {
		q.until, q.spare = min(q.until, until), min(q.spare-milli, spare)
	}
}
