package sched

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// advanceClauseKey is all that advanceClause depends on.
type advanceClauseKey struct {
	demand      *demand
	keptOff     narrowing
	hasWalltime bool
}

// addAdvanceReservations adds to a gang's reason what they have to do with it. One that is all that keeps the gang
// out of line comes first.
func (e *explainer) addAdvanceReservations(wait *Wait, w *waiter, tooLarge bool) {
	if len(e.advance.all) == 0 || !tooLarge && len(wait.Lacks) == 0 {
		return
	}
	clause, budget := e.advanceClause(w), w.queue.wholeBudget(w.Gang)
	switch {
	case !tooLarge:
		wait.Reason += e.leftRunningClause(w) + clause
	case clause != "" && !w.delayed && e.fitsButForReservations(w, budget):
		s := e.shortages.find(e.empty.room(), w.demand, budget)
		wait.Passing, wait.Kind = true, ForReservation
		wait.Reason = fmt.Sprintf("%s; without the reserved room %s, so it lets others pass: %s", strings.TrimPrefix(clause, "; "), s.count, s.detail)
	default:
		wait.Reason += clause
	}
}

// fitsButForReservations plans a gang whole only where its reason does.
func (e *explainer) fitsButForReservations(w *waiter, limit budget) bool {
	if e.plannedWhole[w.demand] {
		return e.empty.room().fits(w.wholeDemand, limit)
	}
	return e.empty.room().mayFit(w.wholeDemand, limit)
}

// leftRunningClause says, with a leading "; ", that others still run in room that is now reserved for a gang, or is "".
func (e *explainer) leftRunningClause(w *waiter) string {
	for i := range e.advance.all {
		r := &e.advance.all[i]
		if r.AtStart != LeaveRunning || !r.active(e.now) || !e.advance.isFor(r, w.Gang) {
			continue
		}
		if left := e.countLeftRunning(r); left > 0 && e.suits(r, w) {
			return fmt.Sprintf("; room in its reservation %q is still held by %s of others, left to run at its start", r.Name, plural(left, "job"))
		}
	}
	return ""
}

// countLeftRunning counts the gangs in a reservation's room that it isn't for.
func (e *explainer) countLeftRunning(r *AdvanceReservation) int {
	return remember(&e.leftRunning, r, func() (count int) {
		for _, o := range e.occupants.all {
			if r.hasAny(o.gang, o.members) && !e.advance.isFor(r, o.gang) {
				count++
			}
		}
		return count
	})
}

// advanceClause names the first advance reservation that keeps a gang off nodes which suit it, now or by the time
// that it could start, with a leading "; ". It returns "" if there is none.
func (e *explainer) advanceClause(w *waiter) string {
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
