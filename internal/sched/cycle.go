package sched

import (
	"cmp"
	"math"
	"slices"
	"sync"
)

// forever is the end of a gang without a walltime.
const forever = math.MaxFloat64

// cycle is one decision in the making.
type cycle struct {
	config  Config
	now     Seconds
	others  []Other
	advance advanceReservations

	catalog    *catalog
	planner    *planner
	empty      *emptyCluster
	victims    *victimFinder
	movables   *movables
	moveFinder *moveFinder
	idle       idleRoom
	// wake becomes Decision.Wake.
	wake Seconds

	state
}

// state is the part of a cycle that actions change. Once the snapshot is booked, they do so only
// through a transaction.
type state struct {
	// free is the room that is free now, less what is promised or kept for a restart.
	free *room
	// soon is the room that will be free once the members that are leaving have exited, less the
	// same. The nodes of reservations are closed in it.
	soon         *room
	queues       *queueTree
	occupants    occupants
	restarts     restarts
	reservations reservations
	// blocked has the gangs that have had their turn and go on waiting, in that order.
	blocked []*waiter
	// decision is what has been decided so far. The stops of victims are added at the end.
	decision Decision
}

// Decide returns what to do about a snapshot. Equal snapshots get equal decisions, as long as
// the config and the learned workload stay the same.
func (s *Scheduler) Decide(snapshot *Snapshot) Decision {
	tx, list := s.prepare(snapshot)
	rounds := newRoundKeeper(tx.cycle, snapshot, list)
	for w := tx.queues.next(); w != nil; w = tx.queues.next() {
		rounds.before(tx, w)
		takeTurn(tx, w)
		tx.commit()
	}
	tx.decision.Rounds = rounds.finish(tx)
	for _, act := range finalActions {
		act(tx)
		tx.commit()
	}
	decision := tx.finish()
	decision.waits = sync.OnceValue(newExplainer(tx.cycle, list.unready, s.placer.Frozen()).explain)
	return decision
}

// prepare returns a cycle in which the first waiting gang is about to have its turn.
func (s *Scheduler) prepare(snapshot *Snapshot) (*transaction, *waitingList) {
	c := s.newCycle(snapshot)
	tx := &transaction{cycle: c}
	keepRestartRooms(tx, snapshot.Gangs)
	chargeAdmissionsInDoubt(c, snapshot.Gangs)
	c.victims, c.movables, c.moveFinder = newVictimFinder(c), &movables{cycle: c}, newMoveFinder(c)
	return tx, newWaitingList(c, snapshot)
}

// newCycle books all that holds room in a snapshot.
func (s *Scheduler) newCycle(snapshot *Snapshot) *cycle {
	s.cache.update(snapshot, s.config, s.placer)
	p := &planner{cluster: s.cache.cluster, policy: s.cache.policy}
	c := &cycle{
		config: s.config, now: snapshot.Now, others: snapshot.Others,
		catalog: s.cache.catalog, planner: p, empty: &emptyCluster{planner: p},
		state: state{free: newRoom(p), queues: newQueueTree(s.config, snapshot)},
	}
	c.reservations.free = c.free
	c.advance = advanceReservations{all: snapshot.Advance, queues: c.queues, stopTime: snapshot.StopTime}
	c.wakeForAdvanceReservations()
	c.free.bookOthers(snapshot.Others)
	c.queues.chargeOthers(snapshot.Others)
	bookOccupants(c, snapshot.Gangs)
	c.soon = c.free.clone()
	c.soon.hypothetical, c.soon.present = true, c.free
	for _, l := range c.occupants.leaving {
		c.soon.release(l.member, l.gang.asTenant())
	}
	return c
}

// finish returns the decision. It has one stop for each victim, however many gangs preempt it.
func (c *cycle) finish() Decision {
	d := c.decision
	d.Wake = c.wake
	for _, o := range c.occupants.all {
		if o.stop == nil {
			continue
		}
		stop := *o.stop
		if stop.Kind == Shrink {
			stop.Keep = o.membersToKeep()
		}
		d.Stops = append(d.Stops, stop)
	}
	slices.SortFunc(d.Stops, func(a, b Stop) int { return cmp.Compare(a.Gang, b.Gang) })
	slices.Sort(d.Warnings)
	return d
}

// wakeAt asks for another decision at a moment, if that is still to come. A rollback doesn't undo
// it, since an action that fails now may succeed then.
func (c *cycle) wakeAt(moment Seconds) {
	if moment > c.now && moment < forever && (c.wake == 0 || moment < c.wake) {
		c.wake = moment
	}
}

// overdueAt returns when a gang has waited for so long that others may no longer delay it.
func (c *cycle) overdueAt(w *waiter) Seconds { return w.Submitted + c.config.ReservationWait }

func (c *cycle) overdue(w *waiter) bool { return c.overdueAt(w) <= c.now }

// fitsSoon reports whether a gang fits, within its queue's limits, once those that leave have exited.
func (c *cycle) fitsSoon(w *waiter) bool { return c.soon.fits(w.demand, w.budgetSoon()) }
