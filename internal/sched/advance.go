package sched

import (
	"cmp"
	"fmt"
	"slices"
)

// An advance reservation is an operator's: it keeps nodes or GPUs for some gangs, or for none, from one
// moment to another. It has nothing to do with the Reservation that backfill makes for a waiting gang.
//
// It takes no room. It is a filter in the demand of each gang that it keeps off (advance_demand.go), so it
// holds in whatever room an action plans.

// AtStart is what happens to the gangs that an advance reservation is not for, and that run in it.
type AtStart int

// The choices.
const (
	// LeaveRunning lets them run to their ends.
	LeaveRunning AtStart = iota
	// RequeueRunning stops them with Vacate, and StopRunning with Expel.
	RequeueRunning
	StopRunning
)

// AdvanceReservation is one stretch of time of a reservation. A weekly one has several.
type AdvanceReservation struct {
	Name string
	// When is Start and End in words, such as "from Monday 08:00 to 10:00".
	When       string
	Start, End Seconds
	// DrainFrom is from when gangs without a walltime are kept off. It is no later than Start.
	DrainFrom Seconds
	// Nodes is by node index. It may be shared with other stretches of time.
	Nodes []ReservedNode
	// AllNodes says that it would have any new node too.
	AllNodes bool
	// It is for the gangs in or below Queue, and for those of Users. With neither it is for no gang.
	Queue   string
	Users   []string
	AtStart AtStart
}

// ReservedNode is what an advance reservation has of one node. The zero value is nothing.
type ReservedNode struct {
	Whole bool
	// GPUs has bit i set for GPU i.
	GPUs uint64
}

// Any reports whether anything of the node is reserved.
func (n ReservedNode) Any() bool { return n.Whole || n.GPUs != 0 }

// closedTo reports whether a gang that is kept off may not be on the node at all. An exclusive one would
// keep the reserved GPUs from those that they are for.
func (n ReservedNode) closedTo(g *Gang) bool { return n.Whole || g.Exclusive && n.GPUs != 0 }

// has reports whether a member of a gang lies in the reserved room.
func (r *AdvanceReservation) has(g *Gang, m *Member) bool {
	n := r.Nodes[m.Node]
	return n.closedTo(g) || slices.ContainsFunc(m.GPUs, func(b BookedShare) bool { return b.GPU >= 0 && n.GPUs>>b.GPU&1 != 0 })
}

func (r *AdvanceReservation) hasAny(g *Gang, members []Member) bool {
	return slices.ContainsFunc(members, func(m Member) bool { return !m.Leaving && r.has(g, &m) })
}

// overlaps reports whether it concerns a gang that runs from one moment until another, or forever.
func (r *AdvanceReservation) overlaps(from, until Seconds) bool {
	if until == forever {
		return from >= r.DrainFrom && from < r.End
	}
	return from < r.End && until > r.Start
}

func (r *AdvanceReservation) active(now Seconds) bool { return r.Start <= now && now < r.End }

// advanceReservations is those of a snapshot.
type advanceReservations struct {
	all    []AdvanceReservation
	queues *queueTree
	// stopTime is Snapshot.StopTime.
	stopTime Seconds
}

// isFor reports whether a gang may use a reservation.
func (a *advanceReservations) isFor(r *AdvanceReservation, g *Gang) bool {
	q := a.queues.byName[r.Queue]
	return q != nil && q.contains(a.queues.named(g.Queue)) || r.isForOwnerOf(g)
}

func (r *AdvanceReservation) isForOwnerOf(g *Gang) bool {
	return g.Owner != "" && slices.Contains(r.Users, g.Owner)
}

// keepsOff reports whether a member that runs from one moment until another would lie in room that is
// reserved for others.
func (a *advanceReservations) keepsOff(g *Gang, m *Member, from, until Seconds) bool {
	for i := range a.all {
		if r := &a.all[i]; r.overlaps(from, until) && r.has(g, m) && !a.isFor(r, g) {
			return true
		}
	}
	return false
}

// wakeForAdvanceReservations asks for a decision whenever one begins to hold, or ends.
func (c *cycle) wakeForAdvanceReservations() {
	for i := range c.advance.all {
		r := &c.advance.all[i]
		c.wakeAt(r.DrainFrom)
		c.wakeAt(r.Start)
		c.wakeAt(r.End)
	}
}

// enforceAdvanceReservations stops a gang that runs in room which is now reserved for others, if the
// operator has chosen that. It reports whether the gang goes on.
func enforceAdvanceReservations(c *cycle, g *Gang) bool {
	var first *AdvanceReservation
	for i := range c.advance.all {
		r := &c.advance.all[i]
		if r.AtStart != LeaveRunning && r.active(c.now) && (first == nil || r.AtStart > first.AtStart) && r.hasAny(g, g.Members) && !c.advance.isFor(r, g) {
			first = r
		}
	}
	if first == nil {
		return true
	}
	kind, verb := Vacate, "requeued"
	if first.AtStart == StopRunning {
		kind, verb = Expel, "stopped"
	}
	c.decision.Stops = append(c.decision.Stops, Stop{Gang: g.ID, Kind: kind, Reason: fmt.Sprintf("%s for the reservation %q, %s", verb, first.Name, first.When)})
	return false
}

// InTheWayOf returns the advance reservations of a snapshot that are for others, and in whose room an
// Active gang would still run by its walltime.
func (c Config) InTheWayOf(snapshot *Snapshot) func(*Gang) []*AdvanceReservation {
	isFor := func(r *AdvanceReservation, g *Gang) bool {
		return r.isForOwnerOf(g) || slices.ContainsFunc(c.withAncestors(cmp.Or(g.Queue, DefaultQueue)), func(q Queue) bool { return q.Name == r.Queue })
	}
	return func(g *Gang) (found []*AdvanceReservation) {
		end := g.WalltimeEnd(snapshot.Now)
		for i := range snapshot.Advance {
			if r := &snapshot.Advance[i]; snapshot.Now < r.End && end > r.Start && r.hasAny(g, g.Members) && !isFor(r, g) {
				found = append(found, r)
			}
		}
		return found
	}
}
