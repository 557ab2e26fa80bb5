package sched

import (
	"math"
	"sync"
)

// forever is the end of a gang without a walltime.
const forever = math.MaxFloat64

// cycle is the scratch state of one decision.
type cycle struct {
	config   Config
	snapshot *Snapshot
	cluster  *cluster
	queues   *queues
	decision Decision

	// now is the room that is free, less what has been promised.
	now *room
	// The other rooms are made when first needed, by the methods of their names.
	soonRoom, emptyRoom, restoredRoom, uncontestedRoom *room
	views                                              map[uint]*room

	// holders has the gangs that hold room and are not stopping, those of this decision included.
	holders []*holder
	// leaving has the members that hold room and are on their way out. stuck has those that were
	// told to stop and can't yet, because they download.
	leaving, stuck []holding
	// kept has the room of the gangs that restart. Each is among the holders too.
	kept    []*keptRoom
	keptFor map[*Gang]*keptRoom
	// unbooked is what is free on the nodes that those gangs had, promises aside.
	unbooked map[int]*space
	// waiting has the gangs in line, and blocked those that were tried in vain, in that order.
	waiting, blocked []*entry
	reservations     []*reservation
	heads            int
	// effort is how many more victims may be weighed.
	effort int
	// thwarted has those that have failed to preempt, each with the gang whose download is to blame, or nil.
	thwarted       map[preemptor]*Gang
	lowestPriority int
	preemptibles   []*holder

	explained explained
	waits     map[string]Wait
}

// Decide returns what to do about a snapshot. Equal snapshots get equal decisions, as long as
// the config and the learned workload stay the same.
func (s *Scheduler) Decide(snapshot *Snapshot) Decision {
	c := s.newCycle(snapshot)
	c.keepRooms()
	c.effort, c.lowestPriority = baseEffort+effortPerHolder*len(c.holders), lowestPriority(c.holders)
	c.lineUp()
	for e := c.queues.next(); e != nil; e = c.queues.next() {
		if k := c.keptFor[e.Gang]; k != nil {
			c.resume(e, k)
		} else if !c.admit(e) && !c.makeRoom(e) {
			c.reserve(e)
			c.block(e)
		}
	}
	c.grow()
	c.stopVictims()
	// The reasons are worked out later, and must share nothing with the scheduler's next decisions.
	c.cluster.placer = s.placer.Frozen()
	c.now.mirror = nil
	for _, view := range c.views {
		view.mirror = nil
	}
	c.decision.waits = sync.OnceValue(c.explain)
	return c.decision
}

func (s *Scheduler) newCycle(snapshot *Snapshot) *cycle {
	c := &cycle{
		config:   s.config,
		snapshot: new(*snapshot),
		waits:    map[string]Wait{},
		cluster:  newCluster(snapshot.Nodes, s.config.Levels, s.placer),
		queues:   newQueues(s.config, snapshot.Usage),
	}
	c.now = newRoom(c.cluster)
	c.bookOthers(c.now)
	for _, other := range snapshot.Others {
		c.queues.named(other.Queue).charge(other.milli(), other.milli())
	}
	c.bookGangs()
	return c
}

func (c *cycle) bookOthers(r *room) {
	for i := range c.snapshot.Others {
		other := &c.snapshot.Others[i]
		r.take(&other.Member, other.tenancy())
	}
}

// admit starts a gang if it fits in the room that it may use.
func (c *cycle) admit(e *entry) bool {
	budget := e.queue.budget(e.end)
	if e.delayed || e.queue.barrier() != nil || budget < e.ask.milli {
		return false
	}
	members := c.planStart(e, e.ask)
	if members == nil {
		return false
	}
	c.start(&holder{gang: e.Gang, queue: e.queue, end: e.end, fresh: true}, c.preferDistinct(e, members))
	return true
}

// planStart plans one of a gang's asks in the room that the gang may use, where it was if it can.
func (c *cycle) planStart(e *entry, a *ask) []Member {
	view, o := c.view(e.end), order{ask: a, model: e.model, budget: e.queue.budget(e.end), elastic: true}
	if members := view.planAsBefore(e.Former, o); members != nil {
		return members
	}
	return view.plan(o)
}

// start books new members in every room, and announces them.
func (c *cycle) start(h *holder, members []Member) {
	for i := range members {
		m := &members[i]
		c.now.take(m, h.gang.tenancy())
		if c.soonRoom != nil {
			c.soonRoom.take(m, h.gang.tenancy())
		}
		if s := c.unbooked[m.Node]; s != nil {
			s.add(m, h.tenancy(), c.snapshot.Nodes[m.Node].CoreCPU, -1)
		}
		c.useSpare(m, h)
		h.queue.charge(m.milli(), m.milli())
		h.queue.useSpare(m.milli(), h.end)
	}
	if h.fresh {
		h.members = members
		c.holders = append(c.holders, h)
	}
	c.decision.Admissions = append(c.decision.Admissions, Admission{Gang: h.gang.ID, Members: members})
}

// block leaves a gang waiting. Where the order is strict it holds up all later gangs or, if it
// waits for a limit, those under that limit.
func (c *cycle) block(e *entry) {
	c.blocked, e.behind = append(c.blocked, e), e.queue.barrier()
	if c.config.Backfill || e.delayed && !e.promised || e.queue.barred() || c.hopeless(e) || !c.uncontested().fits(e.ask, unlimited) {
		return
	}
	scope := c.queues.root
	for q := e.queue; q != nil && !e.promised; q = q.parent {
		if q.limit-q.settled < e.ask.milli {
			scope = q
		}
	}
	scope.blocker = e
}

// hopeless reports whether a gang couldn't start even if it had the cluster to itself.
func (c *cycle) hopeless(e *entry) bool {
	return !c.empty().fits(e.ask, e.queue.ceiling().limit)
}

// plainlyHopeless is a quicker hopeless, which looks at each group by itself.
func (c *cycle) plainlyHopeless(e *entry) bool {
	return !c.empty().mayFit(e.ask, e.queue.ceiling().limit)
}

// empty is the room of the cluster with nothing in it.
func (c *cycle) empty() *room {
	if c.emptyRoom == nil {
		c.emptyRoom = newRoom(c.cluster)
		c.emptyRoom.imagined = true
	}
	return c.emptyRoom
}

// wake asks for another decision at a moment, if that is still to come.
func (c *cycle) wake(at Seconds) {
	if at > c.snapshot.Now && at < forever && (c.decision.Wake == 0 || at < c.decision.Wake) {
		c.decision.Wake = at
	}
}
