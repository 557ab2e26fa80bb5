package sched

import "slices"

// waiter is a waiting gang that gets a turn in this decision.
type waiter struct {
	*Gang
	demand *demand
	// wholeDemand is demand with the room of the advance reservations in keptOff. It is nil if the snapshot has none.
	wholeDemand *demand
	keptOff     narrowing
	queue       *queue
	// user is its owner in that queue, or nil if no queue counts users.
	user *queueUser
	// suitablePools is the result of poolsThatSuit. pool is everyPool, except while the gang tries to
	// take back one quota.
	suitablePools uint32
	pool          int
	// end is when its walltime ends if it starts now.
	end Seconds
	// model is the GPU model that assignModels has given it, or "".
	model string
	// delayed is whether its NotBefore is still to come. It gets a turn only to keep the room that
	// victims were stopped for.
	delayed bool
	// hadExpectedStart is whether the last decision reserved room for it from a known time.
	hadExpectedStart bool
	// seniority is above 0 if the last decision reserved room for it, or for a gang behind it in its
	// queue. It is higher for an earlier reservation.
	seniority int

	// hasVictims is whether others were stopped for it, in this decision or an earlier one.
	hasVictims bool
	// promised is whether it is to have room that is coming free, and reserved whether it has a
	// reservation of other room.
	promised, reserved bool
	// expectedStart is 0 where it isn't known.
	expectedStart Seconds
	// behind is the gang that it may not pass, where the order is strict.
	behind *waiter
	// outOfLine is its owner in the queue whose limit on waiting jobs keeps it out of line, or nil.
	outOfLine *queueUser

	// These are the findings of a search for victims that has failed. awaitsMinRunTime is whether it
	// could preempt but for the least run time of its victims. awaitsDownloadOf is a gang that it
	// would preempt if that weren't downloading, or nil.
	awaitsMinRunTime bool
	awaitsDownloadOf *Gang
	// awaitsMoves is whether moves would make room for it, but for the least run time.
	awaitsMoves bool

	// inRounds is whether it takes turns in its queue's rounds. hadTurn is whether a round that began in
	// this decision has given it room.
	inRounds, hadTurn bool
}

// mayStopOthers reports whether running gangs may be stopped for this one in its turn.
func (w *waiter) mayStopOthers() bool {
	return !w.delayed && !w.NoPreempt && !w.DefersPreemption && !w.queue.blockedWithoutPromise()
}

// requestSoon asks for the gang's fewest members, within what its limits leave once those that leave have exited.
func (w *waiter) requestSoon() planRequest {
	return planRequest{demand: w.demand, budget: w.budgetSoon()}
}

// withinQuota reports whether the gang fits in the quota of its queue, or of one above it.
func (w *waiter) withinQuota() bool {
	for q := w.queue; q != nil; q = q.parent {
		if q.quotaCovers(w) {
			return true
		}
	}
	return false
}

// waitingList is the waiting gangs of a snapshot, by whether they get a turn.
type waitingList struct {
	ready   []*waiter
	unready []unreadyGang
}

// unreadyGang is a waiting gang that gets no turn, whatever room there is.
type unreadyGang struct {
	*Gang
	queue  *queue
	demand *demand
	// cancelled is whether this decision cancels it.
	cancelled bool
	// ownRoom is the result of ownRoomClause, from before any gang had its turn.
	ownRoom string
}

// lastOutcome is what the last decision did for a gang.
type lastOutcome struct {
	promised, hadExpectedStart bool
	// seniority is 0 for a gang that had no reservation.
	seniority int
}

func lastOutcomes(snapshot *Snapshot) map[string]lastOutcome {
	outcomes := map[string]lastOutcome{}
	for i, r := range snapshot.Reservations {
		outcomes[r.Gang] = lastOutcome{hadExpectedStart: r.At > 0, seniority: len(snapshot.Reservations) - i}
	}
	for _, id := range snapshot.Promised {
		outcome := outcomes[id]
		outcome.promised = true
		outcomes[id] = outcome
	}
	return outcomes
}

// newWaitingList puts the waiting gangs that are free to start into their queues, and cancels those
// whose dependencies can never be met.
func newWaitingList(c *cycle, snapshot *Snapshot) *waitingList {
	most := len(snapshot.Gangs) - len(c.occupants.all) + len(c.restarts.all)
	list, storage := &waitingList{ready: make([]*waiter, 0, most)}, make([]waiter, 0, most)
	c.blocked = make([]*waiter, 0, most)
	last := lastOutcomes(snapshot)
	for _, g := range snapshot.Gangs {
		if g.Phase != Waiting {
			continue
		}
		w := newWaiter(c, g, last[g.ID])
		if reason := neverMet(g); reason != "" {
			c.decision.Stops = append(c.decision.Stops, Stop{Gang: g.ID, Kind: Cancel, Reason: reason})
			list.unready = append(list.unready, unreadyGang{Gang: g, cancelled: true})
		} else if getsTurn(c, &w) {
			storage = append(storage, w)
			list.ready = append(list.ready, &storage[len(storage)-1])
		} else {
			list.unready = append(list.unready, unreadyGang{Gang: g, queue: w.queue, demand: w.demand, ownRoom: ownRoomClause(c.restarts.byGang[g])})
		}
	}
	slices.SortFunc(list.ready, func(a, b *waiter) int { return byPriorityAndAge(a.Gang, b.Gang) })
	assignModels(c, list.ready)
	list.enqueue(c.queues)
	return list
}

func newWaiter(c *cycle, g *Gang, last lastOutcome) waiter {
	w := waiter{
		Gang: g, demand: c.catalog.demandOf(g), queue: c.queues.named(g.Queue), end: g.endIfStarted(c.now), delayed: g.NotBefore > c.now,
		hadExpectedStart: last.hadExpectedStart, seniority: last.seniority, hasVictims: last.promised, pool: everyPool,
	}
	if len(c.advance.all) > 0 {
		c.heedAdvanceReservations(&w)
	}
	if w.queue.countsUsers {
		w.user = w.queue.user(g.Owner)
	}
	if w.queue.pools != nil && w.demand.levelErr == nil {
		w.suitablePools = poolsThatSuit(c, &w)
	}
	return w
}

// getsTurn reports whether a gang is free to start. If not, unreadyReason says why.
func getsTurn(c *cycle, w *waiter) bool {
	if w.demand.levelErr != nil || !w.queue.takesGangs() || slices.ContainsFunc(w.After, func(d Dependency) bool { return !d.Met() }) {
		return false
	}
	c.wakeAt(w.NotBefore)
	return !w.delayed || w.hasVictims
}

func (l *waitingList) enqueue(queues *queueTree) {
	// A gang is as senior as any behind it in its line, since that one can't go before it.
	behind := map[*[]*waiter]int{}
	for _, w := range slices.Backward(l.ready) {
		w.seniority = max(w.seniority, behind[w.line()])
		if w.seniority > 0 {
			behind[w.line()] = w.seniority
		}
	}
	for _, w := range l.ready {
		if w.hasVictims {
			queues.promised = append(queues.promised, w)
		} else {
			w.queue.enqueue(w)
		}
	}
}
