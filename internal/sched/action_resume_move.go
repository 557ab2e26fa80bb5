package sched

import "slices"

// keptPlace returns the members whose room is kept for a gang until its KeepUntil.
func (g *Gang) keptPlace() []Member {
	if len(g.MovingTo) > 0 {
		return g.MovingTo
	}
	if g.Phase == Active {
		return nil
	}
	return g.Former
}

// isNewPlace reports whether the room is the whole new place of a gang that is being moved.
func (k *restartRoom) isNewPlace() bool { return k.placed > 0 && k.placed == len(k.gang.MovingTo) }

// finishMove is the turn of a gang that is being moved. It starts the gang in its new place, or lets
// it wait while others leave that place. It returns false if the gang must look for another.
func finishMove(tx *transaction, w *waiter) bool {
	kept := tx.restarts.byGang[w.Gang]
	if kept == nil || !kept.isNewPlace() {
		return false
	}
	own := tx.releaseRestartRoom(kept)
	withdraw := tx.addToSpare(w, own, kept.asTenant())
	members := tx.free.planExactly(w.MovingTo, w.demand)
	starts := !w.delayed && members != nil && w.budget().allows(tx.planner.cluster, members...)
	if starts {
		tx.start(w, members)
	}
	withdraw()
	if starts {
		return true
	}
	if !w.delayed && !othersLeave(tx.cycle, w, own) {
		return false
	}
	tx.bookRestartRoom(kept, own, kept.placed)
	save(tx, &w.promised)
	w.promised = true
	tx.addBlocked(w)
	return true
}

// othersLeave reports whether members are leaving a place, or a limit that keeps a gang from it.
func othersLeave(c *cycle, w *waiter, place []Member) bool {
	atLimit := !w.budget().allows(c.planner.cluster, place...)
	return slices.ContainsFunc(c.occupants.leaving, func(l gangMember) bool { return atLimit || shareANode([]Member{*l.member}, place) })
}

// why says why the room is kept, as a clause about its gang.
func (k *restartRoom) why() string {
	if len(k.gang.MovingTo) > 0 {
		return "which is being moved"
	}
	return "which restarts"
}
