package sched

import (
	"cmp"
	"fmt"
	"slices"
)

// occupants is who has room in the cluster.
type occupants struct {
	// all has the gangs that have room and were not stopping when the decision began. That includes
	// room that this decision gives or promises, and room that is kept for a restart.
	all []*occupant
	// leaving has the members that are on their way out. downloading has those that were told to
	// stop, and can't until a download has ended.
	leaving, downloading []gangMember
}

// occupant is a gang that has room, or for which room is promised or kept.
type occupant struct {
	gang  *Gang
	queue *queue
	// members leaves out those that are leaving.
	members []Member
	// end is when its walltime ends, or forever.
	end Seconds
	// isNew is whether it got its room in this decision.
	isNew bool
	// isMovable is whether it ran when the decision began, and has agreed to moves.
	isMovable bool
	// restart is set if the gang doesn't run, and the room is only kept for it.
	restart *restartRoom
	// removals counts, for each member, the victims that include it and are removed for now. Between
	// searches for victims it is nil, or all 0.
	removals []int32
	// stop is what this decision does to the gang, or nil.
	stop *Stop
}

type gangMember struct {
	gang   *Gang
	member *Member
}

func newOccupant(w *waiter, members []Member) *occupant {
	return &occupant{gang: w.Gang, queue: w.queue, members: members, end: w.end, isNew: true}
}

// asTenant is that of the gang, unless all that is kept for it is its place in its queue.
func (o *occupant) asTenant() tenants {
	if o.restart != nil && o.restart.placed == 0 {
		return tenants{}
	}
	return o.gang.asTenant()
}

func (o *occupant) hasWorkToLose() bool { return o.restart == nil && !o.gang.Preparing }

// neverEnds reports whether the occupant is a service or the like, and has no walltime.
func (o *occupant) neverEnds() bool { return o.gang.Endless && o.end == forever }

// membersToKeep returns the Keep of a Shrink. A group that can't shrink keeps its whole Count, since
// the members that have finished aren't among those that the scheduler sees.
func (o *occupant) membersToKeep() []int {
	keep := make([]int, len(o.gang.Groups))
	for _, m := range o.members {
		keep[m.Group]++
	}
	for i := range keep {
		if group := &o.gang.Groups[i]; !group.elastic() {
			keep[i] = group.Count
		}
	}
	return keep
}

// byEnd returns the occupants that have a walltime, the first to end first. Ties are in no certain
// order, since those that end together are always released together.
func (os *occupants) byEnd() []*occupant {
	ending := make([]*occupant, 0, len(os.all))
	for _, o := range os.all {
		if o.end < forever {
			ending = append(ending, o)
		}
	}
	slices.SortFunc(ending, func(a, b *occupant) int { return cmp.Compare(a.end, b.end) })
	return ending
}

func (os *occupants) addLeaving(g *Gang, m *Member) {
	if m.Downloading {
		os.downloading = append(os.downloading, gangMember{g, m})
	} else {
		os.leaving = append(os.leaving, gangMember{g, m})
	}
}

// letRemovedMembersLeave makes the removal of an occupant's victims final.
func (os *occupants) letRemovedMembersLeave(o *occupant) {
	var staying []Member
	for i := range o.members {
		if o.removals[i] == 0 {
			staying = append(staying, o.members[i])
		} else {
			os.addLeaving(o.gang, &o.members[i])
		}
	}
	o.members, o.removals = staying, make([]int32, len(staying))
}

// bookOccupants books the room that the gangs of a snapshot hold, and enforces their walltimes.
func bookOccupants(c *cycle, gangs []*Gang) {
	count := 0
	for _, g := range gangs {
		if g.Phase != Waiting {
			count++
		}
	}
	storage := make([]occupant, 0, count)
	c.occupants.all = make([]*occupant, 0, len(gangs))
	for _, g := range gangs {
		if g.Phase == Waiting {
			continue
		}
		storage = append(storage, occupant{gang: g, queue: c.queues.named(g.Queue), members: g.Members, end: g.WalltimeEnd(c.now)})
		o := &storage[len(storage)-1]
		o.isMovable = g.mayMove(o.queue.movable) && !g.Preparing && o.queue.takesGangs()
		stays := g.Phase == Active && enforceWalltime(c, o) && enforceAdvanceReservations(c, g) && enforceIdlePolicy(c, o)
		bookMembers(c, o, stays)
		if stays {
			c.occupants.all = append(c.occupants.all, o)
		}
	}
}

// bookMembers books the members of a gang. Unless the gang stays, all of them are leaving.
func bookMembers(c *cycle, o *occupant, stays bool) {
	anyLeaves := false
	for i := range o.members {
		m := &o.members[i]
		c.free.book(m, o.gang.asTenant())
		if !stays || m.Leaving {
			anyLeaves = true
			o.queue.chargeIfDownloading(o.gang, m, 1)
			c.occupants.addLeaving(o.gang, m)
		}
	}
	o.queue.charge(o.gang, o.members, 1, 0)
	if anyLeaves {
		o.members = slices.DeleteFunc(slices.Clone(o.members), func(m Member) bool { return m.Leaving })
	}
	if stays {
		o.queue.charge(o.gang, o.members, 0, 1)
	}
}

// enforceWalltime stops a gang whose time is up, and warns one whose time is nearly up. It reports
// whether the gang goes on.
func enforceWalltime(c *cycle, o *occupant) bool {
	g := o.gang
	if o.end == forever || !g.walltimeHasBegun() {
		return true
	}
	if o.end <= c.now {
		reason := fmt.Sprintf("reached its walltime of %s", durationText(g.Walltime))
		c.decision.Stops = append(c.decision.Stops, Stop{Gang: g.ID, Kind: Timeout, Reason: reason})
		return false
	}
	c.wakeAt(o.end)
	if g.WarnBefore > 0 && !g.Warned {
		c.wakeAt(o.end - g.WarnBefore)
		if o.end-g.WarnBefore <= c.now {
			c.decision.Warnings = append(c.decision.Warnings, g.ID)
		}
	}
	return true
}
