package sched

import (
	"cmp"
	"slices"
)

// candidates returns the victims that a gang may preempt and could gain from, each regarded by itself
// and without the least run time. It stops at about the most that are asked for, likeliest first.
// They are valid until the next call of this or restartCandidates.
func (f *victimFinder) candidates(w *waiter, most int) []*victim {
	f.storage = f.storage[:0]
	if w.withinQuota() {
		for _, o := range f.preemptibleOccupants() {
			if len(f.storage) >= most {
				break
			}
			if v := newVictim(o, w); v.borrowed {
				f.addCandidate(v, w)
			}
		}
	}
	for _, o := range f.preemptibleOccupants() {
		if len(f.storage) >= most || o.gang.Priority >= w.Priority {
			break
		}
		if v := newVictim(o, w); !v.borrowed {
			f.addCandidate(v, w)
		}
	}
	return f.storedCandidates()
}

// restartCandidates is like candidates, for the room that is kept for gangs that restart.
func (f *victimFinder) restartCandidates(w *waiter) []*victim {
	f.storage = f.storage[:0]
	for _, k := range f.cycle.restarts.all {
		if len(f.storage) == shortList {
			break
		}
		if k.gang.Protected || len(k.members) == 0 || len(k.gang.MovingTo) > 0 {
			continue
		}
		if v := newVictim(k.occupant, w); v.borrowed || v.priority < w.Priority {
			f.addCandidate(v, w)
		}
	}
	return f.storedCandidates()
}

func (f *victimFinder) addCandidate(v victim, w *waiter) {
	if len(v.occupant.members) > 0 && f.inTheWay(v.occupant, w) {
		f.storage = v.appendWaysToStop(f.storage, f.cycle.now)
	}
}

func (f *victimFinder) storedCandidates() []*victim {
	victims := make([]*victim, len(f.storage))
	for i := range victims {
		victims[i] = &f.storage[i]
	}
	return victims
}

// preemptibleOccupants returns those that may be victims, by priority and then the youngest first.
func (f *victimFinder) preemptibleOccupants() []*occupant {
	if f.preemptible == nil {
		all := append([]*occupant{}, f.cycle.occupants.all...)
		f.preemptible = slices.DeleteFunc(all, func(o *occupant) bool { return o.isNew || o.gang.Protected || len(o.gang.MovingTo) > 0 })
		slices.SortFunc(f.preemptible, func(a, b *occupant) int {
			if order := cmp.Or(cmp.Compare(a.gang.Priority, b.gang.Priority), cmp.Compare(b.gang.Started, a.gang.Started)); order != 0 {
				return order
			}
			return cmp.Compare(a.gang.ID, b.gang.ID)
		})
	}
	return f.preemptible
}

// inTheWay reports whether an occupant is on a node that a gang can use, or under a limit that binds it.
func (f *victimFinder) inTheWay(o *occupant, w *waiter) bool {
	for q := w.queue; q != nil; q = q.parent {
		if q.limit-q.committed-q.downloading < w.demand.milli && q.contains(o.queue) {
			return true
		}
	}
	for i := range o.members {
		if f.cycle.empty.canUse(w.demand, o.members[i].Node) {
			return true
		}
	}
	return underShortCounter(o, w)
}
