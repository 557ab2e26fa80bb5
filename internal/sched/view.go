package sched

// view returns the room that a gang may use, given the end of its walltime.
func (c *cycle) view(end Seconds) *room {
	var binding uint
	for i, r := range c.reservations {
		if end > r.until {
			binding |= 1 << i
		}
	}
	if binding == 0 {
		return c.now
	}
	if c.views[binding] == nil {
		view := c.now.clone()
		for i, r := range c.reservations {
			for node, spare := range r.spare {
				if binding>>i&1 != 0 {
					view.clamp(node, spare)
				}
			}
		}
		if c.views == nil {
			c.views = map[uint]*room{}
		}
		c.views[binding] = view
	}
	return c.views[binding]
}

// useSpare brings the views up to date with a member that has been booked.
func (c *cycle) useSpare(m *Member, h *holder) {
	for i, r := range c.reservations {
		spare := r.spare[m.Node]
		if spare == nil || h.end <= r.until {
			continue
		}
		spare.add(m, h.gang.tenancy(), c.snapshot.Nodes[m.Node].CoreCPU, -1)
		for binding, view := range c.views {
			if binding>>i&1 != 0 {
				view.clamp(m.Node, spare)
			}
		}
	}
	c.refreshViews(m.Node)
}

// rebuildViews is refreshViews for a node on which room may have come free.
func (c *cycle) rebuildViews(node int) {
	for binding, view := range c.views {
		view.set(node, &c.now.spaces[node])
		for i, r := range c.reservations {
			if spare := r.spare[node]; spare != nil && binding>>i&1 != 0 {
				view.clamp(node, spare)
			}
		}
	}
}

func (c *cycle) refreshViews(node int) {
	for _, view := range c.views {
		view.clamp(node, &c.now.spaces[node])
	}
}
