package sched

import "fmt"

// preempt promises a gang room that is coming free. If that is not enough, it preempts or shrinks
// other gangs, provided that the gang then fits.
func preempt(tx *transaction, w *waiter) bool {
	if w.queue.blockedWithoutPromise() {
		return false
	}
	// With nobody leaving, a gang that admit has tried would only be tried on the same room again.
	roomIsComing := (len(tx.occupants.leaving) > 0 || w.delayed) && tx.fitsSoon(w)
	var victims []*victim
	defer func() { w.pool = everyPool }()
	if !roomIsComing {
		defer tx.planAfterStops(w)()
		victims = tx.victims.find(w)
		if len(victims) == 0 {
			return false
		}
	}
	displaced := tx.evict(w, victims, preemptionReason)
	// Room that was only kept for restarts may be free at once.
	admitted := len(victims) > 0 && len(displaced) == len(victims) && admit(tx, w)
	if !admitted && !promiseRoom(tx, w) {
		return false
	}
	for _, kept := range displaced {
		keepWhatIsLeft(tx, kept)
	}
	return true
}

// promiseRoom lets a gang wait for room that will soon be free, if there is enough of that.
func promiseRoom(tx *transaction, w *waiter) bool {
	members := tx.soon.plan(w.requestSoon())
	if members == nil {
		return false
	}
	tx.promise(w, members)
	leaveWaiting(tx, w)
	return true
}

func preemptionReason(v *victim, w *waiter) string {
	verb, stopped := "shrunk", v.occupant
	if v.whole {
		verb = "preempted"
	}
	if v.borrowed {
		return fmt.Sprintf("%s for %s: queue %q takes back its quota, which queue %q had borrowed",
			verb, w.nameFor(stopped.gang), w.queue.name, stopped.queue.name)
	}
	return fmt.Sprintf("%s for %s, whose priority %d is above %d", verb, w.nameFor(stopped.gang), w.Priority, v.priority)
}
