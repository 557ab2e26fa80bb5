package sched

// soon is the room that there will be when those that leave have left, less what is promised.
// Reserved nodes are closed in it.
func (c *cycle) soon() *room {
	if c.soonRoom == nil {
		c.soonRoom = c.now.clone()
		c.soonRoom.imagined, c.soonRoom.present = true, c.now
		for _, l := range c.leaving {
			c.soonRoom.give(l.member, l.gang.tenancy())
		}
	}
	return c.soonRoom
}

// makeRoom gives a gang room that is being freed. If that is not enough it preempts, provided
// that the gang then fits. It reports whether the gang is admitted, or waits with a promise.
func (c *cycle) makeRoom(e *entry) bool {
	if e.queue.barred() {
		return false
	}
	var victims []*victim
	if len(c.leaving) == 0 && !e.delayed || !c.fitsSoon(e) {
		if victims = c.preempt(e); len(victims) == 0 {
			return false
		}
	}
	overruled := c.evict(e, victims)
	defer func() {
		for _, k := range overruled {
			c.keepWhatIsLeft(k)
		}
	}()
	// Room that was only kept may be free at once.
	if len(victims) > 0 && len(overruled) == len(victims) && c.admit(e) {
		return true
	}
	if !c.promise(e) {
		return false
	}
	c.block(e)
	return true
}

// promise books a gang in the room of soon.
func (c *cycle) promise(e *entry) bool {
	soon := c.soon()
	members := soon.plan(order{ask: e.ask, budget: e.queue.budgetSoon()})
	if members == nil {
		return false
	}
	for i := range members {
		m := &members[i]
		soon.take(m, e.tenancy())
		c.now.clamp(m.Node, &soon.spaces[m.Node])
		c.refreshViews(m.Node)
	}
	e.queue.charge(0, milliOf(members))
	e.queue.useSpare(milliOf(members), forever)
	c.holders = append(c.holders, &holder{gang: e.Gang, queue: e.queue, members: members, end: e.end, fresh: true})
	c.decision.Reservations = append(c.decision.Reservations, Reservation{Gang: e.ID, Members: members})
	if e.promised = true; e.evicted {
		c.decision.Promised = append(c.decision.Promised, e.ID)
	}
	return true
}

func (c *cycle) fitsSoon(e *entry) bool { return c.soon().fits(e.ask, e.queue.budgetSoon()) }
