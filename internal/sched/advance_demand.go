package sched

import (
	"fmt"
	"math"
	"slices"
)

// This file narrows the demands of gangs to the room that advance reservations leave them.

// narrowing says what to leave out of a demand. It is a key of the catalog.
type narrowing struct {
	// reservations has two bytes for each position in Snapshot.Advance that it goes by.
	reservations string
	// inside leaves out all but the room of those reservations. Otherwise that room is left out.
	inside bool
	// exclusive is that of the gang.
	exclusive bool
}

func (n *narrowing) add(position int) {
	n.reservations += string([]byte{byte(position >> 8), byte(position)})
}

// positions returns those that were added.
func (n narrowing) positions() (positions []int) {
	for i := 0; i < len(n.reservations); i += 2 {
		positions = append(positions, int(n.reservations[i])<<8|int(n.reservations[i+1]))
	}
	return positions
}

// narrowed is a cache's key: a demand or a filter, and what is left out of it.
type narrowed[T any] struct {
	original *T
	narrowing
}

// narrowings has what the catalog has narrowed, so that equal demands and filters stay the same object.
type narrowings struct {
	// advance is the Snapshot.Advance that all of it is for.
	advance     []AdvanceReservation
	demands     map[narrowed[demand]]*demand
	nodeFilters map[narrowed[NodeFilter]]*NodeFilter
	gpuFilters  map[narrowed[GPUFilter]]*GPUFilter
}

// demandBetween returns what a gang asks for, without the room that is reserved for others at any time
// from one moment until another, or forever.
func (c *cycle) demandBetween(g *Gang, from, until Seconds) *demand {
	return c.catalog.narrow(c.catalog.demandOf(g), c.advance.against(g, from, from, until))
}

// demandStartingBy is demandBetween for a gang that starts at any time from now to a later moment.
func (c *cycle) demandStartingBy(g *Gang, latest Seconds) *demand {
	return c.catalog.narrow(c.catalog.demandOf(g), c.advance.against(g, c.now, latest, g.endIfStarted(latest)))
}

// demandAfterStops is demandStartingBy for a gang that starts once others, which are stopped now, have exited.
func (c *cycle) demandAfterStops(g *Gang) *demand {
	return c.demandStartingBy(g, c.now+c.advance.stopTime)
}

// advanceToUnreservedRoom moves a timeline, at which a gang fits, on until it fits in room that no advance
// reservation has closed to it by then. It returns the demand for that room, or nil if there is no such moment.
func (c *cycle) advanceToUnreservedRoom(future *timeline, w *waiter) *demand {
	d := w.demand
	for len(c.advance.all) > 0 {
		later := c.demandStartingBy(w.Gang, future.now)
		if later == d {
			break
		}
		if d = later; !future.advanceUntilFits(d) {
			return nil
		}
	}
	return d
}

// against returns the reservations that keep off a gang which starts between two moments, and ends by a third.
func (a *advanceReservations) against(g *Gang, earliest, latest, until Seconds) narrowing {
	n := narrowing{exclusive: g.Exclusive}
	for i := range a.all {
		r := &a.all[i]
		// Of all its possible starts, this one is the likeliest to meet the reservation.
		start := min(max(earliest, r.DrainFrom), latest)
		if until < forever {
			start = earliest
		}
		if r.overlaps(start, until) && !a.isFor(r, g) {
			n.add(i)
		}
	}
	return n
}

// heedAdvanceReservations narrows the demand of a waiter, and notes which reservations keep it off.
func (c *cycle) heedAdvanceReservations(w *waiter) {
	w.keptOff, w.wholeDemand = c.advance.against(w.Gang, c.now, c.now, w.end), w.demand
	w.demand = c.catalog.narrow(w.demand, w.keptOff)
	for i := range c.advance.all {
		if r := &c.advance.all[i]; w.Walltime > 0 && !c.advance.isFor(r, w.Gang) {
			// Just after this it no longer ends in time, and others may have the room that is kept for it.
			const justAfter = 1e-3
			c.wakeAt(r.Start - w.Walltime + justAfter)
		}
	}
}

// demandInOwnReservations returns a waiter's demand within the room that is now reserved for it, or nil if
// there is no such room.
func (c *cycle) demandInOwnReservations(w *waiter) *demand {
	n := narrowing{inside: true}
	for i := range c.advance.all {
		if r := &c.advance.all[i]; r.active(c.now) && c.advance.isFor(r, w.Gang) {
			n.add(i)
		}
	}
	if n.reservations == "" {
		return nil
	}
	return c.catalog.narrow(w.demand, n)
}

func (c *catalog) narrow(d *demand, n narrowing) *demand {
	if n.reservations == "" {
		return d
	}
	return remember(&c.narrowings.demands, narrowed[demand]{d, n}, func() *demand {
		g := *d.gang
		g.Groups = slices.Clone(g.Groups)
		for i := range g.Groups {
			group := &g.Groups[i]
			group.Nodes, group.Variants = c.narrowNodes(group.Nodes, n), slices.Clone(group.Variants)
			for v := range group.Variants {
				shares := slices.Clone(group.Variants[v].Shares)
				for s := range shares {
					shares[s].GPUs = c.narrowGPUs(shares[s].GPUs, n)
				}
				group.Variants[v].Shares = shares
			}
		}
		return c.demandLike(&g)
	})
}

func remember[K comparable, V any](known *map[K]V, key K, compute func() V) V {
	value, ok := (*known)[key]
	if !ok {
		if *known == nil {
			*known = map[K]V{}
		}
		value = compute()
		(*known)[key] = value
	}
	return value
}

// narrowNodes takes nil for a filter that all nodes pass.
func (c *catalog) narrowNodes(original *NodeFilter, n narrowing) *NodeFilter {
	return remember(&c.narrowings.nodeFilters, narrowed[NodeFilter]{original, n}, func() *NodeFilter {
		lasting := original
		if original == nil {
			lasting = &NodeFilter{Cause: make([]uint16, len(c.cluster.nodes))}
		}
		f := &NodeFilter{Cause: slices.Clone(lasting.Cause), Causes: slices.Clone(lasting.Causes), Lasting: lasting}
		if lasting.Lasting != nil {
			f.Lasting = lasting.Lasting
		}
		ruleOut := func(cause string, applies func(node int) bool) {
			f.Causes = append(f.Causes, cause)
			for node := range f.Cause {
				if f.Cause[node] == 0 && applies(node) {
					f.Cause[node] = uint16(len(f.Causes))
				}
			}
		}
		if n.inside {
			room := c.reservedRoom(n)
			ruleOut("outside its reservation", func(node int) bool { return !room[node].Any() })
			return f
		}
		gang := &Gang{Exclusive: n.exclusive}
		for _, i := range n.positions() {
			r := &c.narrowings.advance[i]
			ruleOut(fmt.Sprintf("in the reservation %q", r.Name), func(node int) bool { return r.Nodes[node].closedTo(gang) })
		}
		return f
	})
}

// narrowGPUs takes nil for a filter that all GPUs pass.
func (c *catalog) narrowGPUs(original *GPUFilter, n narrowing) *GPUFilter {
	return remember(&c.narrowings.gpuFilters, narrowed[GPUFilter]{original, n}, func() *GPUFilter {
		room, nodes := c.reservedRoom(n), len(c.cluster.nodes)
		if !slices.ContainsFunc(room, func(node ReservedNode) bool { return node.GPUs != 0 }) {
			return original
		}
		lasting := original
		if original == nil {
			lasting = &GPUFilter{Mask: slices.Repeat([]uint64{math.MaxUint64}, nodes)}
		}
		f := &GPUFilter{Mask: slices.Clone(lasting.Mask), Models: lasting.Models, Cause: make([]uint16, nodes), Causes: slices.Clone(lasting.Causes), Lasting: lasting}
		copy(f.Cause, lasting.Cause)
		if lasting.Lasting != nil {
			f.Lasting = lasting.Lasting
		}
		if n.inside {
			for node := range room {
				if !room[node].Whole {
					f.Mask[node] &= room[node].GPUs
				}
			}
			return f
		}
		for _, i := range n.positions() {
			r := &c.narrowings.advance[i]
			f.Causes = append(f.Causes, fmt.Sprintf("with GPUs in the reservation %q", r.Name))
			for node, reserved := range r.Nodes {
				if f.Mask[node]&reserved.GPUs != 0 {
					f.Mask[node], f.Cause[node] = f.Mask[node]&^reserved.GPUs, uint16(len(f.Causes))
				}
			}
		}
		return f
	})
}

// reservedRoom returns, by node, what the reservations of a narrowing have together.
func (c *catalog) reservedRoom(n narrowing) []ReservedNode {
	room := make([]ReservedNode, len(c.cluster.nodes))
	for _, i := range n.positions() {
		for node, reserved := range c.narrowings.advance[i].Nodes {
			room[node] = ReservedNode{room[node].Whole || reserved.Whole, room[node].GPUs | reserved.GPUs}
		}
	}
	return room
}
