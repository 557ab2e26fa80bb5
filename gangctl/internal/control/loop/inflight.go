package loop

import (
	"slices"

	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/control/state"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// inFlightAdmissions keeps admissions from taking each other's room. Nomad places jobs side by side, so a
// gang that it may divide as it likes must have its nodes to itself until it is placed.
type inFlightAdmissions struct {
	// held has everything that is on each node, or on its way there.
	held [][]sched.Member
	// busy nodes have members on their way, and closed ones take no more for now.
	busy, closed map[int]bool
}

func newInFlightAdmissions(snapshot *sched.Snapshot, placing []state.Placement) *inFlightAdmissions {
	a := &inFlightAdmissions{held: make([][]sched.Member, len(snapshot.Nodes)), busy: map[int]bool{}, closed: map[int]bool{}}
	for _, gang := range snapshot.Gangs {
		a.hold(gang.Members...)
	}
	for _, other := range snapshot.Others {
		a.hold(other.Member)
	}
	for _, p := range placing {
		a.markNodes(p.Members, p.NeedsNodesToItself)
	}
	return a
}

func (a *inFlightAdmissions) hold(members ...sched.Member) {
	for _, m := range members {
		a.held[m.Node] = append(a.held[m.Node], m)
	}
}

func (a *inFlightAdmissions) markNodes(members []sched.Member, closed bool) {
	for _, m := range members {
		a.busy[m.Node], a.closed[m.Node] = true, a.closed[m.Node] || closed
	}
}

// add returns the pins for some members, or nil if they must wait for others to be placed.
func (a *inFlightAdmissions) add(members []sched.Member, d *state.Description) *pin.Pins {
	exact := len(members) == 1 && len(members[0].GPUs) <= 1 || !slices.ContainsFunc(members, func(m sched.Member) bool {
		return len(m.GPUs) == 0 || slices.ContainsFunc(m.GPUs, func(b sched.BookedShare) bool { return b.Milli < names.WholeGPU })
	})
	if slices.ContainsFunc(members, func(m sched.Member) bool { return a.closed[m.Node] || !exact && a.busy[m.Node] }) {
		// Those behind it wait too, or they could keep its nodes busy for ever.
		a.markNodes(members, true)
		return nil
	}
	choice := newChoice(d, members, a.held)
	choice.Distinct = distinctGroups(&d.Gang, members)
	pins := pin.Plan(choice)
	a.hold(members...)
	a.markNodes(members, pins.NeedsNodesToItself())
	return pins
}

// newChoice describes a placement for pin.Plan. Held lists the members that are already on each node,
// and is nil for empty nodes.
func newChoice(d *state.Description, members []sched.Member, held [][]sched.Member) pin.Choice {
	nodes := d.Cluster.Sched
	choice := pin.Choice{
		Nodes: nodes, Members: members, SliceMilli: d.Demand.SliceMilli, Room: map[int]sched.NodeRoom{}, NoSlicePins: d.Cluster.NoSlicePins(),
	}
	for _, m := range members {
		if _, known := choice.Room[m.Node]; known {
			continue
		}
		var there []sched.Member
		if held != nil {
			there = held[m.Node]
		}
		choice.Room[m.Node] = sched.RoomLeft(&nodes[m.Node], there)
	}
	return choice
}

// distinctGroups returns the groups that Nomad must leave on different GPUs. There are none if the
// gang only preferred that, and didn't get it.
func distinctGroups(g *sched.Gang, members []sched.Member) map[int]bool {
	groups := map[int]bool{}
	for i := range g.Groups {
		if g.Groups[i].DistinctSet != 0 {
			groups[i] = true
		}
	}
	if len(groups) == 0 || !g.OnDistinctGPUs(members) {
		return nil
	}
	return groups
}
