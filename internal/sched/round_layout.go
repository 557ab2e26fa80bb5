package sched

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/internal/rounds"
)

// layOutChosen returns a place for each gang on the model that was chosen for it, or nil. It changes
// nothing. If it can, it leaves a gang where it is although another model of the same speed was chosen.
func (r *round) layOutChosen() layout {
	sameModel := func(c *contender) bool { return c.job.Model == c.model }
	sameSpeed := func(c *contender) bool {
		return sameModel(c) || c.job.Model != rounds.Idle && c.job.Speed[c.job.Model] == c.job.Speed[c.model]
	}
	if places := r.layOutAround(sameSpeed); places != nil {
		return places
	}
	return r.layOutAround(sameModel)
}

// layOutAround leaves some running gangs where they are, and places the other chosen ones around them.
func (r *round) layOutAround(stays func(*contender) bool) (places layout) {
	r.tx.try(func() bool {
		var arriving []*contender
		found := layout{}
		for _, c := range r.contenders {
			if c.running != nil && stays(c) {
				found[c] = c.Members
				continue
			}
			if c.running != nil {
				r.tx.vacate(c.running.occupant, Stop{})
			}
			if c.job.Model != rounds.Idle {
				arriving = append(arriving, c)
			}
		}
		slices.SortFunc(arriving, func(a, b *contender) int { return largestFirst(a.Gang, b.Gang) })
		for _, c := range arriving {
			if !r.place(found, c, c.job.Model) {
				return false
			}
		}
		places = r.withThoseInNobodysWay(found)
		return false
	})
	return places
}

// chooseWithPlaces chooses only gangs that fit, as if none ran but those that are too young to stop.
func (r *round) chooseWithPlaces() layout {
	places := layout{}
	r.tx.try(func() bool {
		for _, c := range r.contenders {
			if c.job.Pinned {
				places[c] = c.Members
			} else if c.running != nil {
				r.tx.vacate(c.running.occupant, Stop{})
			}
		}
		r.choose(func(job, model int) bool {
			c := r.contenders[job]
			return r.tx.try(func() bool {
				if onSlowerModel := places[c]; onSlowerModel != nil {
					r.tx.dropKeptRoom(c.waiter, onSlowerModel)
				}
				return model == c.model && r.putBack(places, c) || r.place(places, c, model)
			})
		})
		places = r.withThoseInNobodysWay(places)
		return false
	})
	return places
}

// place keeps room for a gang on a model, and reports whether there is any.
func (r *round) place(places layout, c *contender, model int) bool {
	members := r.tx.planInRoomSureToFree(planRequest{demand: c.demands[model], budget: c.budgetSoon()})
	if members != nil {
		places[c] = members
		r.tx.keepRoom(c.waiter, members)
	}
	return members != nil
}

// putBack gives a running gang its own room again, if nobody has taken it.
func (r *round) putBack(places layout, c *contender) bool {
	fits := r.tx.soon.hasRoomFor(c.Members, c.Exclusive) && c.queue.unreservedBudget(c.Gang).allows(r.tx.planner.cluster, c.Members...)
	if fits {
		places[c] = c.Members
		r.tx.keepRoom(c.waiter, c.Members)
	}
	return fits
}

// withThoseInNobodysWay lets the gangs run on whose turn is over, if no other needs their room.
func (r *round) withThoseInNobodysWay(places layout) layout {
	for _, c := range r.contenders {
		if c.running != nil && places[c] == nil {
			r.putBack(places, c)
		}
	}
	return places
}

// carryOut stops the gangs that lose their place, and gives the others theirs. It reports whether anybody gets one.
func (r *round) carryOut(places layout) bool {
	tx := r.tx
	var leaving, arriving []*contender
	for _, c := range r.contenders {
		if c.running != nil && slices.EqualFunc(places[c], c.Members, samePlace) {
			continue
		}
		if c.running != nil {
			leaving = append(leaving, c)
		}
		if places[c] != nil {
			arriving = append(arriving, c)
		}
	}
	if len(arriving) == 0 {
		return false
	}
	for _, c := range leaving {
		tx.vacate(c.running.occupant, r.endOfTurn(c, places, arriving))
	}
	for _, c := range arriving {
		if c.running != nil {
			tx.keepRoom(c.waiter, places[c])
			tx.setNewPlace(c.running.occupant, places[c])
		} else {
			r.beginTurn(c, places[c], len(leaving) > 0)
		}
	}
	return true
}

// beginTurn starts a waiting gang, or promises it its place if others have to stop first.
func (r *round) beginTurn(c *contender, place []Member, othersStop bool) {
	tx := r.tx
	save(tx, c.waiter)
	c.hadTurn = true
	if tx.reservations.roomFor(c.end).hasRoomFor(place, c.Exclusive) && c.budget().allows(tx.planner.cluster, place...) {
		tx.start(c.waiter, place)
		return
	}
	c.hasVictims = othersStop
	tx.promise(c.waiter, place)
	leaveWaiting(tx, c.waiter)
}

func (r *round) endOfTurn(c *contender, places layout, arriving []*contender) Stop {
	over := fmt.Sprintf("its turn on %s is over", modelText(r.models[c.model]))
	if places[c] != nil {
		return Stop{Kind: Turn, Reason: over + ", and its next is on " + modelText(r.models[c.job.Model])}
	}
	// If nobody takes its room, somebody takes its part of a limit.
	next := arriving[max(slices.IndexFunc(arriving, func(a *contender) bool { return shareANode(places[a], c.Members) }), 0)]
	stop := Stop{Kind: Turn, Reason: over + ", and " + next.nameFor(c.Gang) + " has the next"}
	if next.running == nil {
		stop.For = next.ID
	}
	return stop
}

func modelText(model string) string { return cmp.Or(model, "the GPUs") }

func samePlace(a, b Member) bool {
	return a.Node == b.Node && a.Group == b.Group && slices.Equal(a.GPUs, b.GPUs)
}

func shareANode(a, b []Member) bool {
	return slices.ContainsFunc(a, func(x Member) bool { return slices.ContainsFunc(b, func(y Member) bool { return x.Node == y.Node }) })
}
