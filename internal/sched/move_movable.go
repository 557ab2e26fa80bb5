package sched

import (
	"cmp"
	"iter"
	"slices"
)

// movable is a running gang that may be moved, once it has had its least run time.
type movable struct {
	*occupant
	// waiter is nil until asWaiter is called.
	waiter *waiter
}

// movables finds the gangs that may be moved. It changes nothing of the cycle's state.
type movables struct {
	cycle *cycle
	// all is in no certain order, and is valid once listed is set.
	all    []*movable
	listed bool
}

// list returns the movable gangs that ran when the decision began. Only those that are intact can be moved.
func (ms *movables) list() []*movable {
	if ms.listed {
		return ms.all
	}
	ms.listed = true
	var storage []movable
	for _, o := range ms.cycle.occupants.all {
		if o.isMovable {
			storage = append(storage, movable{occupant: o})
		}
	}
	ms.all = make([]*movable, len(storage))
	for i := range storage {
		ms.all[i] = &storage[i]
	}
	return ms.all
}

// isWhole reports whether no member of an Active gang is leaving, and none has finished, which a move would run again.
func (g *Gang) isWhole() bool {
	for group := range g.Groups {
		if g.membersOfGroup(group) < g.Groups[group].minMembers() {
			return false
		}
	}
	return len(g.Members) > 0 && !slices.ContainsFunc(g.Members, func(m Member) bool { return m.Leaving || m.Downloading })
}

func (g *Gang) membersOfGroup(group int) int {
	count := 0
	for i := range g.Members {
		if g.Members[i].Group == group {
			count++
		}
	}
	return count
}

// intact reports whether the gang is whole, and this decision has done nothing to it so far.
func (m *movable) intact() bool { return m.stop == nil && m.gang.isWhole() }

// hasMovesLeft reports whether a Move is allowed, and would be over before the gang's walltime is.
func (m *movable) hasMovesLeft(c *cycle) bool {
	return m.intact() && m.gang.Moves < c.config.Moves.MaxPerGang && m.end-c.now > c.config.Moves.RestartCost
}

// movableFrom returns when the gang has had its least run time.
func (m *movable) movableFrom(c *cycle) Seconds { return m.gang.Started + c.config.MinRunTime }

// asWaiter returns the gang as one that waits for a new place. It asks for as many members as it
// has, on different GPUs if it has those, and on no slower model than its own.
func (m *movable) asWaiter(c *cycle) *waiter {
	if m.waiter != nil {
		return m.waiter
	}
	w := newWaiter(c, m.gang, lastOutcome{})
	m.waiter, w.demand = &w, m.unreservedDemand(c)
	if w.demand.elastic || len(m.gang.Throughput) > 0 || m.gang.DistinctOptional {
		speed := m.speed(c)
		w.demand = c.catalog.onModels(m.sameSize(c), func(model string) bool { return m.gang.speedOn(model) >= speed })
	}
	return m.waiter
}

// sameSize returns the gang's demand for the members that it has, on any model.
func (m *movable) sameSize(c *cycle) *demand {
	g := *m.unreservedDemand(c).gang
	g.Groups = slices.Clone(g.Groups)
	for i := range g.Groups {
		g.Groups[i].Count, g.Groups[i].Min = m.gang.membersOfGroup(i), 0
	}
	g.DistinctOptional = g.DistinctOptional && !m.gang.OnDistinctGPUs(m.gang.Members)
	return c.catalog.demandLike(&g)
}

// unreservedDemand leaves out the room that is reserved for others before the gang, if it moves, has ended.
func (m *movable) unreservedDemand(c *cycle) *demand {
	start, end := c.now+c.advance.stopTime, m.end
	if end < forever {
		end += c.advance.stopTime + c.config.Moves.RestartCost
	}
	return c.catalog.narrow(c.catalog.demandOf(m.gang), c.advance.against(m.gang, c.now, start, end))
}

// request asks for a new place within the gang's limits. An Endless gang holds its old one meanwhile.
func (m *movable) request(d *demand) planRequest {
	if m.gang.Endless {
		return planRequest{demand: d, budget: m.queue.budget(m.gang, forever)}
	}
	return planRequest{demand: d, budget: m.queue.budgetSoon(m.gang)}
}

// speed returns that on the slowest GPU model that the gang has.
func (m *movable) speed(c *cycle) float64 {
	speed := forever
	for model := range m.models(c) {
		speed = min(speed, m.gang.speedOn(model))
	}
	return speed
}

// models yields the model of each GPU that the gang has.
func (m *movable) models(c *cycle) iter.Seq[string] {
	return func(yield func(string) bool) {
		for i := range m.gang.Members {
			gpus := c.planner.cluster.gpus(m.gang.Members[i].Node)
			for _, share := range m.gang.Members[i].GPUs {
				if share.GPU >= 0 && share.GPU < len(gpus) && !yield(gpus[share.GPU].Model) {
					return
				}
			}
		}
	}
}

// speedOn is 1 on every model for a gang that gives no Throughput.
func (g *Gang) speedOn(model string) float64 {
	if len(g.Throughput) == 0 {
		return 1
	}
	return g.Throughput[model]
}

// onModels returns a demand that is kept to some GPU models.
func (c *catalog) onModels(d *demand, keep func(model string) bool) *demand {
	speeds, keepsAll := map[string]float64{}, true
	for _, model := range c.cluster.models {
		speeds[model] = d.gang.speedOn(model)
		if !keep(model) {
			speeds[model], keepsAll = 0, false
		}
	}
	if keepsAll {
		return d
	}
	g := *d.gang
	g.Throughput = speeds
	return c.demandLike(&g)
}

// largestFirst is the order in which gangs get their new places.
func largestFirst(a, b *Gang) int {
	return cmp.Or(cmp.Compare(b.largestMember(), a.largestMember()), cmp.Compare(len(b.Members), len(a.Members)), cmp.Compare(a.ID, b.ID))
}

// largestMember returns the most milli that a member of the gang needs.
func (g *Gang) largestMember() int {
	most := 0
	for i := range g.Groups {
		for _, variant := range g.Groups[i].Variants {
			milli := 0
			for _, share := range variant.Shares {
				milli += share.Milli
			}
			most = max(most, milli)
		}
	}
	return most
}
