package sched

import (
	"cmp"
	"fmt"

	"caravan/internal/placement"
)

const (
	// maxPlannedWhole is how many different demands, of those whose members depend on each other, are
	// planned whole for their reasons. The reasons of later ones look at each group by itself.
	maxPlannedWhole = 64
	// maxWithOwnRoom is how many restarting gangs get a reason that counts their own room as free.
	maxWithOwnRoom = 64

	delayReason = "waits out the delay before its next attempt"
)

// explainer says why the gangs of a finished cycle wait. A reason has no number that the mere passing
// of time changes, so that an idle controller has nothing new to record.
type explainer struct {
	*cycle
	unready []unreadyGang
	// plannedWhole has the demands whose reasons come from a plan of the whole gang.
	plannedWhole map[*demand]bool
	// shortages and obstacles remember the parts of reasons that gangs have in common.
	shortages *shortageFinder
	obstacles *obstacleFinder
	// advanceClauses has the results of advanceClause.
	advanceClauses map[advanceClauseKey]string
	// leftRunning has the results of countLeftRunning.
	leftRunning map[*AdvanceReservation]int
}

// newExplainer takes over a finished cycle, and cuts it off from all that the scheduler will change.
// Nobody else may use the placer.
func newExplainer(c *cycle, unready []unreadyGang, placer *placement.Placer) *explainer {
	c.catalog, c.others = nil, nil
	c.planner.policy = &policyClusters{placer: placer, nodes: c.planner.cluster.policyNodes}
	c.free.policy, c.reservations.backfillRooms = policyView{}, nil
	return &explainer{cycle: c, unready: unready}
}

func (e *explainer) explain() map[string]Wait {
	waits := make(map[string]Wait, len(e.blocked)+len(e.unready))
	cycles := dependencyCycles{gangs: e.unready}
	for _, g := range e.unready {
		if !g.cancelled {
			reason, kind := unreadyReason(g, &cycles)
			waits[g.ID] = Wait{Reason: reason + g.ownRoom, Kind: kind}
		}
	}
	order := projectedOrder(e.cycle)
	forecastStarts(e.cycle, order)
	e.plannedWhole = map[*demand]bool{}
	e.forgetFindings()
	inLine, positions, withOwnRoom, overtaken := 0, map[string]int{}, 0, overtakers{}
	for _, w := range order {
		if w.outOfLine != nil {
			waits[w.ID] = Wait{Reason: outOfLineReason(w.outOfLine), Kind: ForLimit, Passing: true}
			continue
		}
		if reason := e.neverWithinCounters(w); reason != "" {
			waits[w.ID] = Wait{Reason: reason, Kind: ForLimit}
			continue
		}
		if !w.demand.fitsByCount && len(e.plannedWhole) < maxPlannedWhole {
			e.plannedWhole[w.demand] = true
		}
		tooLarge := !e.empty.mayFit(w) || e.plannedWhole[w.demand] && !e.empty.fits(w)
		var wait Wait
		kept := e.restarts.byGang[w.Gang]
		if kept != nil && len(kept.members) > 0 && withOwnRoom < maxWithOwnRoom {
			withOwnRoom++
			wait = e.reasonWithOwnRoom(w, kept, tooLarge)
		} else {
			wait = e.reason(w, tooLarge)
		}
		e.addAdvanceReservations(&wait, w, tooLarge)
		if e.keptOffNewNodes(w) {
			wait.Lacks = nil
		}
		if e.forecastHolds(w) {
			wait.ExpectedStart = w.expectedStart
		}
		wait.Reason += ownRoomClause(kept)
		if !tooLarge {
			inLine++
			wait.Position = cmp.Or(positions[w.waitingJob()], len(positions)+1)
			positions[w.waitingJob()] = wait.Position
			wait.Reason += overtaken.clause(w)
		}
		wait.Kind = cmp.Or(wait.Kind, inLineKind(w, inLine))
		waits[w.ID] = wait
	}
	return waits
}

func (e *explainer) forgetFindings() {
	e.shortages, e.obstacles = newShortageFinder(e.empty, e.plannedWhole), newObstacleFinder(e.cycle)
}

func unreadyReason(g unreadyGang, cycles *dependencyCycles) (string, WaitKind) {
	if err := g.demand.levelErr; err != nil {
		return err.Error(), ForEver
	}
	if !g.queue.takesGangs() {
		return fmt.Sprintf("queue %q takes no gangs in the controller's config: move the job with gangctl update -queue", g.queue.name), ForEver
	}
	if reason := unmetDependencies(g.Gang, cycles); reason != "" {
		return reason, ForDependency
	}
	return delayReason, ForDelay
}

// reasonWithOwnRoom counts the room that is kept for a gang as free. The findings about other gangs
// don't hold in that room, so it works on a copy of the explainer that has none.
func (e *explainer) reasonWithOwnRoom(w *waiter, kept *restartRoom, tooLarge bool) Wait {
	tx, own := transaction{cycle: e.cycle}, *e
	own.forgetFindings()
	members := tx.releaseRestartRoom(kept)
	wait := own.reason(w, tooLarge)
	tx.bookRestartRoom(kept, members, kept.placed)
	return wait
}

// reason explains a gang that has had its turn. tooLarge is whether it doesn't fit the empty cluster. The
// result has no Kind where that depends on the gang's place in line.
func (e *explainer) reason(w *waiter, tooLarge bool) Wait {
	d := w.demand
	if q := w.queue.lowestLimit(); d.milli > q.limit {
		reason := fmt.Sprintf("needs %s, and can never start under the limit of %s of queue %q", gpuText(d.milli), gpuText(q.limit), q.name)
		return Wait{Reason: reason, Kind: ForLimit}
	}
	if w.delayed {
		return Wait{Reason: delayReason, Kind: ForDelay}
	}
	if w.promised {
		reason := fmt.Sprintf("%d of %[1]d members fit once the gangs that are stopping have exited, and that room is kept for it", d.minTotal)
		return Wait{Reason: reason, Kind: ForResources}
	}
	budget := w.budget()
	milliLeft, limiting := w.queue.milliLeft(w.end, true)
	switch underCounter := e.counterReason(w); {
	case tooLarge && !budget.mayCover(d):
		// More nodes wouldn't let it start, so it lacks none.
		return e.tooLargeReason(w)
	case tooLarge:
		wait := e.tooLargeReason(w)
		wait.Lacks = e.shortages.find(e.free, d, budget).lacks
		return wait
	case underCounter != "":
		return Wait{Reason: underCounter, Kind: ForLimit}
	case milliLeft < d.milli:
		return Wait{Reason: limitReason(w, limiting) + e.obstacles.limitClause(w, limiting), Kind: ForLimit}
	}
	reason, lacks := e.shortOfRoomReason(w, e.shortages.find(e.free, d, budget))
	return Wait{Reason: reason, Lacks: lacks}
}

func (e *explainer) shortOfRoomReason(w *waiter, s *shortage) (string, []Lack) {
	d := w.demand
	if s.detail == "" && !d.fitsByCount && !e.plannedWhole[d] {
		return fmt.Sprintf("each of its %s fits somewhere, but not all together in the room that it may use", plural(d.minTotal, "member")) +
			e.obstacles.clauses(w), nil
	}
	if s.detail == "" {
		return s.count + ", but " + keptOutOfFreeRoom(w, e.reservations.all), nil
	}
	var next string
	switch {
	case w.awaitsMinRunTime:
		next = "; it preempts gangs once they have run for " + durationText(e.config.MinRunTime)
	case w.awaitsMoves:
		next = "; gangs are moved out of its way once they have run for " + durationText(e.config.MinRunTime)
	case w.inRounds:
		next = "; it takes turns with the movable gangs of its queue, in rounds of " + durationText(w.queue.roundLength)
	case w.reserved:
		next = "; the room is reserved for it as it frees"
	}
	return s.summary + next + e.obstacles.clauses(w), s.lacks
}

// tooLargeReason tells a gang that these nodes will never suit from one whose nodes are out of service.
func (e *explainer) tooLargeReason(w *waiter) Wait {
	s := e.shortages.find(e.empty.room(), w.demand, w.queue.wholeBudget(w.Gang))
	if e.empty.neverFits(w.demand, w.queue.wholeBudget(w.Gang)) || e.plannedWhole[w.demand] && !e.empty.fitsAllInService(w) {
		reason := fmt.Sprintf("%s on the empty cluster, so it can never start on these nodes and blocks nobody: %s", s.count, s.detail)
		return Wait{Reason: reason, Kind: ForEver}
	}
	reason := fmt.Sprintf("%s on the empty cluster, so it waits for nodes or GPUs that are unavailable for now, and lets others pass: %s", s.count, s.detail)
	return Wait{Reason: reason, Kind: ForNodes}
}

func limitReason(w *waiter, q *queue) string {
	held := max(q.booked, q.committed)
	reason := fmt.Sprintf("needs %s, and queue %q holds %g of its limit of %s", gpuText(w.demand.milli), q.name, toGPUs(held), gpuText(q.limit))
	if q.reservedFor != nil && q.reservedFor != w && held+w.demand.milli <= q.limit {
		reason += ", with the rest kept for " + q.reservedFor.nameFor(w.Gang)
	}
	return reason
}

// keptOutOfFreeRoom says why a gang may not have free room that it would fit in.
func keptOutOfFreeRoom(w *waiter, reservations []*reservation) string {
	if w.behind != nil {
		return fmt.Sprintf("the order is strict, and %s is ahead of it", w.behind.nameFor(w.Gang))
	}
	var ahead []string
	backfillPossible := false
	for _, r := range reservations {
		if r.waiter != w && r.binds(w.end) {
			ahead = append(ahead, r.waiter.nameFor(w.Gang))
			backfillPossible = backfillPossible || r.backfillUntil != noBackfill
		}
	}
	switch {
	case len(ahead) == 0:
		return "not in any arrangement that was tried"
	case backfillPossible:
		return fmt.Sprintf("the room is reserved for %s; it could go first with a gang_walltime that ends before that starts", joinFirstFew(ahead, ", "))
	}
	return fmt.Sprintf("the room is reserved for %s, ahead of it in line", joinFirstFew(ahead, ", "))
}
