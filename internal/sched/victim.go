package sched

import (
	"cmp"
	"slices"
)

// maxCuts bounds the sizes to which one elastic group may be shrunk.
const maxCuts = 32

// victim is a whole gang, or the last members of one of its groups. Victims may overlap.
type victim struct {
	holder *holder
	// members indexes the holder's members.
	members []int
	whole   bool
	milli   int64
	// lent is whether the preemptor's quota entitles it to the room, whatever the priorities.
	lent bool
	// meet is the lowest queue that holds both the victim and the preemptor.
	meet *queue
	// loss is the work that stopping it throws away. Shrinking loses next to none.
	loss float64
	// nodeLoss is that of all victims on the cheapest of its nodes, which is node.
	nodeLoss float64
	node     int
}

// victims returns what a gang may preempt on the nodes that it can use, were it not for the least
// run time, and with no regard to what preempting one means for the next. It stops at about the
// most that are asked for, with the likeliest.
func (c *cycle) victims(e *entry, most int) []*victim {
	var victims []*victim
	for _, lent := range []bool{true, false} {
		for _, h := range c.preemptible() {
			if len(victims) >= most || !lent && h.gang.Priority >= e.Priority || lent && !e.entitled() {
				break
			}
			v := victim{holder: h}
			if v.meet, v.lent = relation(e, h.queue); v.lent == lent && len(h.members) > 0 && c.inTheWay(e, h) {
				victims = append(victims, v.cuts(c.snapshot.Now-h.gang.Started)...)
			}
		}
	}
	return victims
}

// keptVictims returns the kept room that a gang may take.
func (c *cycle) keptVictims(e *entry) []*victim {
	var victims []*victim
	for _, k := range c.kept {
		if len(victims) == shortList {
			break
		}
		if k.gang.Protected || len(k.members) == 0 {
			continue
		}
		v := victim{holder: k.holder}
		if v.meet, v.lent = relation(e, k.queue); (v.lent || k.gang.Priority < e.Priority) && c.inTheWay(e, k.holder) {
			victims = append(victims, v.cuts(0)...)
		}
	}
	return victims
}

// preemptible returns the holders that may be victims, by priority and then the youngest first.
func (c *cycle) preemptible() []*holder {
	if c.preemptibles == nil {
		c.preemptibles = slices.DeleteFunc(append([]*holder{}, c.holders...), func(h *holder) bool { return h.fresh || h.gang.Protected })
		slices.SortFunc(c.preemptibles, func(a, b *holder) int {
			return cmp.Or(cmp.Compare(a.gang.Priority, b.gang.Priority), cmp.Compare(b.gang.Started, a.gang.Started), cmp.Compare(a.gang.ID, b.gang.ID))
		})
	}
	return c.preemptibles
}

// entitled reports whether the gang fits in the quota of its queue, or of one above it.
func (e *entry) entitled() bool {
	for q := e.queue; q != nil; q = q.parent {
		if q.covers(e.ask.milli) {
			return true
		}
	}
	return false
}

// relation returns the lowest queue above both a gang and another queue, and whether the gang is
// entitled to what the other queue has borrowed.
func relation(e *entry, other *queue) (meet *queue, lent bool) {
	for meet = e.queue; !meet.contains(other); meet = meet.parent {
		lent = lent || meet.covers(e.ask.milli)
	}
	for q := other; q != meet; q = q.parent {
		lent = lent && q.settled > q.quota
	}
	return meet, lent
}

// inTheWay reports whether a holder is on a node that a gang can use, or under a limit that binds it.
func (c *cycle) inTheWay(e *entry, h *holder) bool {
	for q := e.queue; q != nil; q = q.parent {
		if q.limit-q.settled-q.stuck < e.ask.milli && q.contains(h.queue) {
			return true
		}
	}
	for i := range h.members {
		if c.canUse(e.ask, h.members[i].Node) {
			return true
		}
	}
	return false
}

// cuts returns the ways to stop the holder, or a part of it, after it has run for some time.
func (v victim) cuts(runTime Seconds) []*victim {
	h := v.holder
	if len(h.cuts) != len(h.members) {
		h.cuts = make([]int32, len(h.members))
	}
	all := make([]int, len(h.members))
	for i := range all {
		all[i] = i
	}
	if !h.works() {
		// It loses less than any gang that has worked, and more than one that shrinks.
		return []*victim{v.of(all, true, 1e-3)}
	}
	var cuts []*victim
	for g := range h.gang.Groups {
		group := &h.gang.Groups[g]
		if group.least() == group.Count {
			continue
		}
		own := slices.DeleteFunc(slices.Clone(all), func(i int) bool { return h.members[i].Group != g })
		surplus := len(own) - group.least()
		for n := surplus; n > 0; n -= ceilDiv(surplus, maxCuts) {
			cuts = append(cuts, v.of(own[len(own)-n:], false, 1e-6))
		}
	}
	return append(cuts, v.of(all, true, max(runTime, 0)+1))
}

func (v victim) of(members []int, whole bool, lostTime Seconds) *victim {
	v.members, v.whole = members, whole
	for _, i := range members {
		v.milli += v.holder.members[i].milli()
	}
	v.loss = float64(v.milli+int64(len(members))) * lostTime
	return &v
}

// allowed reports whether the quotas let the victim go, as the books stand. Lent room is taken
// back while its queue is above its quota. Priority alone never takes a queue below it.
func (v *victim) allowed(e *entry) bool {
	var milli int64
	for _, i := range v.members {
		if v.holder.cuts[i] == 0 {
			milli += v.holder.members[i].milli()
		}
	}
	reclaims, outranks := v.lent && v.milli > 0, v.holder.gang.Priority < e.Priority
	for q := v.holder.queue; q != v.meet; q = q.parent {
		reclaims = reclaims && q.settled > q.quota
		outranks = outranks && q.settled-milli >= q.quota
	}
	return reclaims || outranks
}

// evict takes the victim off the queues' books, and out of a room unless that is nil. A member
// that downloads stays in the room.
func (v *victim) evict(r *room) {
	h := v.holder
	for _, i := range v.members {
		if h.cuts[i]++; h.cuts[i] == 1 {
			h.queue.charge(0, -h.members[i].milli())
			h.queue.chargeStuck(&h.members[i], 1)
			if r != nil && !h.members[i].Downloading {
				r.give(&h.members[i], h.tenancy())
			}
		}
	}
}

// spare undoes evict.
func (v *victim) spare(r *room) {
	h := v.holder
	for _, i := range v.members {
		if h.cuts[i]--; h.cuts[i] == 0 {
			h.queue.charge(0, h.members[i].milli())
			h.queue.chargeStuck(&h.members[i], -1)
			if r != nil && !h.members[i].Downloading {
				r.take(&h.members[i], h.tenancy())
			}
		}
	}
}

// byRank puts lent room first, and then the lowest priority.
func byRank(a, b *victim) int {
	return cmp.Or(trueFirst(a.lent, b.lent), cmp.Compare(a.holder.gang.Priority, b.holder.gang.Priority))
}

// byLoss ends on what tells any two victims apart.
func byLoss(a, b *victim) int {
	if a.loss != b.loss {
		return cmp.Compare(a.loss, b.loss)
	}
	return cmp.Or(cmp.Compare(b.holder.gang.ID, a.holder.gang.ID), cmp.Compare(b.members[0], a.members[0]))
}

// byRate puts first the victims that lose the least for each milli that they free.
func byRate(a, b *victim) int {
	return cmp.Compare(a.loss/float64(a.milli+1), b.loss/float64(b.milli+1))
}

// byNode empties the cheapest nodes first.
func byNode(a, b *victim) int {
	return cmp.Or(cmp.Compare(a.nodeLoss, b.nodeLoss), cmp.Compare(a.node, b.node))
}

// priceNodes sets what byNode compares.
func priceNodes(victims []*victim) {
	losses := map[int]float64{}
	for _, v := range victims {
		for _, i := range v.members {
			losses[v.holder.members[i].Node] += v.loss
		}
	}
	for _, v := range victims {
		v.nodeLoss = forever
		for _, i := range v.members {
			if node := v.holder.members[i].Node; losses[node] < v.nodeLoss {
				v.nodeLoss, v.node = losses[node], node
			}
		}
	}
}
