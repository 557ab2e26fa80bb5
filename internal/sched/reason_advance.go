package sched

import (
	"fmt"
	"math/bits"
	"slices"
)

// advanceClauseKey is all that advanceClause depends on.
type advanceClauseKey struct {
	demand      *demand
	keptOff     narrowing
	hasWalltime bool
}

// advanceClause names the first advance reservation that keeps a gang off nodes which suit it, now or by the time
// that it could start, with a leading "; ". It returns "" if there is none.
func (e *explainer) advanceClause(w *waiter) string {
	if len(e.advance.all) == 0 {
		return ""
	}
	latest := max(e.now+e.advance.stopTime, w.expectedStart)
	keptOff := e.advance.against(w.Gang, e.now, latest, w.endIfStarted(latest))
	return remember(&e.advanceClauses, advanceClauseKey{w.wholeDemand, keptOff, w.Walltime > 0}, func() string {
		var first *AdvanceReservation
		for _, i := range keptOff.positions() {
			if r := &e.advance.all[i]; (first == nil || r.Start < first.Start) && e.suits(r, w) {
				first = r
			}
		}
		if first == nil {
			return ""
		}
		clause := fmt.Sprintf("; the reservation %q has %s %s", first.Name, first.roomText(), first.When)
		switch {
		case first.active(e.now):
			return clause
		case w.Walltime > 0:
			return clause + ", and its walltime wouldn't end before that"
		}
		return clause + ", and it could go first with a gang_walltime that ends before that"
	})
}

// suits reports whether a gang could use any of a reservation's room.
func (e *explainer) suits(r *AdvanceReservation, w *waiter) bool {
	for node, reserved := range r.Nodes {
		if (reserved.closedTo(w.Gang) || reserved.GPUs != 0 && w.wholeDemand.milli > 0) && e.empty.canUse(w.wholeDemand, node) {
			return true
		}
	}
	return false
}

// roomText is such as "2 nodes" or "4 GPUs".
func (r *AdvanceReservation) roomText() string {
	nodes, gpus := 0, 0
	for _, reserved := range r.Nodes {
		if reserved.Whole {
			nodes++
		}
		gpus += bits.OnesCount64(reserved.GPUs)
	}
	if nodes > 0 {
		return plural(nodes, "node")
	}
	return plural(gpus, "GPU")
}

// keptOffNewNodes reports whether adding nodes wouldn't help a gang, since those would be reserved too.
func (e *explainer) keptOffNewNodes(w *waiter) bool {
	return slices.ContainsFunc(w.keptOff.positions(), func(i int) bool { return e.advance.all[i].AllNodes })
}

// forecastHolds reports whether no further advance reservation would keep a gang off by its expected start.
func (e *explainer) forecastHolds(w *waiter) bool {
	if len(e.advance.all) == 0 || w.reserved || w.expectedStart == 0 {
		return true
	}
	later := e.advance.against(w.Gang, e.now, w.expectedStart, w.endIfStarted(w.expectedStart))
	return !slices.ContainsFunc(later.positions(), func(i int) bool {
		return !slices.Contains(w.keptOff.positions(), i) && e.suits(&e.advance.all[i], w)
	})
}
