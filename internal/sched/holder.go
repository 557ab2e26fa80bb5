package sched

import (
	"cmp"
	"fmt"
	"slices"
)

// holder is a gang that holds room, or has been promised some.
type holder struct {
	gang  *Gang
	queue *queue
	// members leaves out those that are leaving.
	members []Member
	// end is that of its walltime, or forever.
	end Seconds
	// fresh holders got their room in this decision.
	fresh bool
	// kept is set if the gang doesn't run, and the room is only kept for it.
	kept *keptRoom
	// cuts counts, by member, the victims under trial that include it.
	cuts []int32
	// stop is what this decision does to the gang, or nil.
	stop *Stop
}

// holding is a member with its gang.
type holding struct {
	member *Member
	gang   *Gang
}

// tenancy is none for a gang that keeps only its place in its queue.
func (h *holder) tenancy() tenancy {
	if h.kept != nil && h.kept.placed == 0 {
		return tenancy{}
	}
	return h.gang.tenancy()
}

func (m *Member) milli() int64 {
	var sum int64
	for _, b := range m.GPUs {
		sum += int64(b.Milli)
	}
	return sum
}

func milliOf(members []Member) int64 {
	var sum int64
	for i := range members {
		sum += members[i].milli()
	}
	return sum
}

// works reports whether stopping the holder would lose work.
func (h *holder) works() bool { return h.kept == nil && !h.gang.Preparing }

// stays reports whether the holder can't be expected to end.
func (h *holder) stays() bool { return h.gang.Endless && h.end == forever }

// endIf returns the end of the gang's walltime if it starts at a moment.
func (g *Gang) endIf(start Seconds) Seconds {
	if g.Walltime > 0 {
		return start + g.Walltime
	}
	return forever
}

// bookGangs takes the room that gangs hold, and enforces their walltimes.
func (c *cycle) bookGangs() {
	holding := make([]*Gang, 0, len(c.snapshot.Gangs))
	for _, g := range c.snapshot.Gangs {
		if g.Phase != Waiting {
			holding = append(holding, g)
		}
	}
	holders := make([]holder, len(holding))
	c.holders = make([]*holder, 0, len(holding))
	for i, g := range holding {
		holders[i] = holder{gang: g, queue: c.queues.named(g.Queue), members: g.Members, end: g.endIf(g.Started)}
		if g.Preparing {
			holders[i].end = g.endIf(c.snapshot.Now)
		}
		stays := g.Phase == Active && c.withinWalltime(&holders[i])
		c.book(&holders[i], stays)
		if stays {
			c.holders = append(c.holders, &holders[i])
		}
	}
	slices.Sort(c.decision.Warnings)
}

func (c *cycle) book(h *holder, stays bool) {
	var held, settled int64
	anyLeaves := false
	for i := range h.members {
		m := &h.members[i]
		c.now.take(m, h.gang.tenancy())
		held += m.milli()
		if stays && !m.Leaving {
			settled += m.milli()
		} else {
			anyLeaves = true
			h.queue.chargeStuck(m, 1)
			c.noteLeaving(m, h.gang)
		}
	}
	h.queue.charge(held, settled)
	if anyLeaves {
		h.members = slices.DeleteFunc(slices.Clone(h.members), func(m Member) bool { return m.Leaving })
	}
}

func (c *cycle) noteLeaving(m *Member, g *Gang) {
	if m.Downloading {
		c.stuck = append(c.stuck, holding{m, g})
	} else {
		c.leaving = append(c.leaving, holding{m, g})
	}
}

// withinWalltime stops a gang whose time is up, and warns one whose time is nearly up.
func (c *cycle) withinWalltime(h *holder) bool {
	g := h.gang
	if h.end == forever || g.Preparing {
		return true
	}
	if h.end <= c.snapshot.Now {
		c.decision.Stops = append(c.decision.Stops,
			Stop{Gang: g.ID, Kind: Timeout, Reason: fmt.Sprintf("reached its walltime of %s", span(g.Walltime))})
		return false
	}
	c.wake(h.end)
	if g.WarnBefore > 0 && !g.Warned {
		c.wake(h.end - g.WarnBefore)
		if h.end-g.WarnBefore <= c.snapshot.Now {
			c.decision.Warnings = append(c.decision.Warnings, g.ID)
		}
	}
	return true
}

// ending returns the holders that have a walltime, the first to end first.
func (c *cycle) ending() []*holder {
	ending := make([]*holder, 0, len(c.holders))
	for _, h := range c.holders {
		if h.end < forever {
			ending = append(ending, h)
		}
	}
	slices.SortFunc(ending, byEnd)
	return ending
}

// byEnd leaves ties open: holders that end together are always released together.
func byEnd(a, b *holder) int { return cmp.Compare(a.end, b.end) }
