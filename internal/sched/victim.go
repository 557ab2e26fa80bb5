package sched

import (
	"cmp"
	"slices"
)

const (
	// maxShrinkSizes bounds the sizes to which one elastic group may be shrunk.
	maxShrinkSizes = 32
	// These are the seconds of work that a victim is taken to lose if it has none to lose. Shrinking
	// costs the least, and both cost less than stopping any gang that has worked.
	shrinkLostTime    = 1e-6
	unstartedLostTime = 1e-3
)

// victim is a whole gang that may be stopped, or the last members of one of its groups. Several
// victims may include the same member.
type victim struct {
	occupant *occupant
	// members has positions in the occupant's members.
	members []int
	whole   bool
	milli   int64
	// priority is that of its gang.
	priority int
	// borrowed is whether the preemptor's quota entitles it to the room, whatever the priorities.
	borrowed bool
	// commonQueue is the lowest queue that contains both the victim and the preemptor.
	commonQueue *queue
	// loss is the work that stopping it throws away.
	loss float64
	// cheapestNode is the one of its nodes on which all victims together lose the least, and nodeLoss
	// is what they lose.
	cheapestNode int
	nodeLoss     float64
}

// newVictim returns an occupant as the victim of a waiting gang, as yet without members.
func newVictim(o *occupant, w *waiter) victim {
	v := victim{occupant: o, priority: o.gang.Priority, commonQueue: w.queue}
	for ; !v.commonQueue.contains(o.queue); v.commonQueue = v.commonQueue.parent {
		v.borrowed = v.borrowed || v.commonQueue.quotaCovers(w)
	}
	for q := o.queue; q != v.commonQueue; q = q.parent {
		v.borrowed = v.borrowed && q.borrows(w)
	}
	return v
}

// appendWaysToStop appends the ways to shrink the occupant and, last, the way to stop all of it.
func (v victim) appendWaysToStop(ways []victim, now Seconds) []victim {
	o := v.occupant
	if !o.hasWorkToLose() {
		return append(ways, v.wholeGang(now))
	}
	for g := range o.gang.Groups {
		group := &o.gang.Groups[g]
		if !group.elastic() {
			continue
		}
		own := slices.DeleteFunc(newPositions(len(o.members)), func(i int) bool { return o.members[i].Group != g })
		surplus := len(own) - group.minMembers()
		for n := surplus; n > 0; n -= ceilDiv(surplus, maxShrinkSizes) {
			ways = append(ways, v.withMembers(own[len(own)-n:], false, shrinkLostTime))
		}
	}
	return append(ways, v.wholeGang(now))
}

// wholeGang returns the victim with all members of its occupant.
func (v victim) wholeGang(now Seconds) victim {
	o, lostTime := v.occupant, unstartedLostTime
	if o.hasWorkToLose() {
		lostTime = max(now-o.gang.Started, 0) + 1
	}
	return v.withMembers(firstPositions(len(o.members)), true, lostTime)
}

// smallPositions saves firstPositions an allocation for all but large gangs.
var smallPositions = newPositions(64)

// firstPositions returns the numbers from 0 to n-1, which the caller must not change.
func firstPositions(n int) []int {
	if n <= len(smallPositions) {
		return smallPositions[:n:n]
	}
	return newPositions(n)
}

func newPositions(n int) []int {
	positions := make([]int, n)
	for i := range positions {
		positions[i] = i
	}
	return positions
}

func (v victim) withMembers(members []int, whole bool, lostTime Seconds) victim {
	if o := v.occupant; len(o.removals) != len(o.members) {
		o.removals = make([]int32, len(o.members))
	}
	v.members, v.whole = members, whole
	for _, i := range members {
		v.milli += v.occupant.members[i].milli()
	}
	// Each member counts as one more milli, so that those without GPUs lose something too.
	v.loss = float64(v.milli+int64(len(members))) * lostTime
	return v
}

func (v *victim) stopKind() StopKind {
	if v.whole {
		return Preempt
	}
	return Shrink
}

// quotasAllow reports whether the victim may go, in addition to those that are removed already.
// Borrowed room is taken back while its queue is above its quota. Priority alone never takes a queue
// below its quota.
func (v *victim) quotasAllow(w *waiter) bool {
	o := v.occupant
	if o.queue.pools != nil {
		return v.poolQuotasAllow(w)
	}
	reclaims, outranks := v.borrowed && v.milli > 0, v.priority < w.Priority
	milli := v.milli
	for _, i := range v.members {
		if o.removals[i] > 0 {
			milli -= o.members[i].milli()
		}
	}
	for q := o.queue; q != v.commonQueue; q = q.parent {
		reclaims = reclaims && q.committed > q.quota
		outranks = outranks && q.committed-milli >= q.quota
	}
	return reclaims || outranks
}

// remove takes the victim out of its queue's account, and out of a room unless that is nil. A member
// that downloads stays in the room. The caller must call putBack, or be a transaction.
func (v *victim) remove(r *room) {
	o := v.occupant
	for _, i := range v.members {
		o.removals[i]++
		if o.removals[i] > 1 {
			continue
		}
		m := &o.members[i]
		o.queue.charge(o.gang, o.members[i:i+1], 0, -1)
		o.queue.chargeIfDownloading(o.gang, m, 1)
		if r != nil && !m.Downloading {
			r.release(m, o.asTenant())
		}
	}
}

// putBack undoes remove.
func (v *victim) putBack(r *room) {
	o := v.occupant
	for _, i := range v.members {
		o.removals[i]--
		if o.removals[i] > 0 {
			continue
		}
		m := &o.members[i]
		o.queue.charge(o.gang, o.members[i:i+1], 0, 1)
		o.queue.chargeIfDownloading(o.gang, m, -1)
		if r != nil && !m.Downloading {
			r.book(m, o.asTenant())
		}
	}
}

// byRank puts borrowed room first, and then the lowest priority.
func byRank(a, b *victim) int {
	if a.borrowed != b.borrowed {
		return trueFirst(a.borrowed, b.borrowed)
	}
	return cmp.Compare(a.priority, b.priority)
}

// byLoss puts the least loss first. It tells any two victims apart.
func byLoss(a, b *victim) int {
	if a.loss != b.loss {
		return cmp.Compare(a.loss, b.loss)
	}
	return cmp.Or(cmp.Compare(b.occupant.gang.ID, a.occupant.gang.ID), cmp.Compare(b.members[0], a.members[0]))
}

// byLossPerMilli puts first the victims that lose the least for each milli that they free.
func byLossPerMilli(a, b *victim) int {
	return cmp.Compare(a.loss/float64(a.milli+1), b.loss/float64(b.milli+1))
}

// byCheapestNode empties one node after another, the cheapest first.
func byCheapestNode(a, b *victim) int {
	return cmp.Or(cmp.Compare(a.nodeLoss, b.nodeLoss), cmp.Compare(a.cheapestNode, b.cheapestNode))
}
