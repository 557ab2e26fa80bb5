package loop

import (
	"slices"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/pin"
	"caravan/gangctl/internal/control/record"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// flight is members that are admitted, and that Nomad has yet to place.
type flight struct {
	// cluster is the one to which the members' indexes refer.
	cluster *fit.Cluster
	members []sched.Member
	// loose says that Nomad may take room on their nodes that the plan doesn't.
	loose bool
}

// inFlight returns nil once all members are placed, or never will be.
func (g *gang) inFlight() *flight {
	if g.flight == nil {
		return nil
	}
	var groups []string
	switch {
	case !g.held():
	case g.Phase() == record.Starting:
		for _, group := range g.Spec().Groups {
			groups = append(groups, group.Name)
		}
	case g.Phase() == record.Running:
		groups = g.Record.Current.Growing
	}
	placed := 0
	for _, group := range groups {
		placed += len(g.PlacedAllocs(group))
	}
	if len(groups) == 0 || placed >= len(g.flight.members) {
		g.flight = nil
	}
	return g.flight
}

// membersIn returns the members with the indexes of a later cluster, less what that has lost.
func (f *flight) membersIn(cluster *fit.Cluster) []sched.Member {
	if cluster == f.cluster {
		return f.members
	}
	var members []sched.Member
	for _, m := range f.members {
		was := f.cluster.Nodes[m.Node]
		index, ok := cluster.Index[was.ID]
		if !ok {
			continue
		}
		bookings := m.GPUs
		m.Node, m.Variant, m.GPUs = index, 0, nil
		for _, b := range bookings {
			if b.GPU = cluster.Nodes[index].GPUIndex(was.GPUs[b.GPU].UUID); b.GPU >= 0 {
				m.GPUs = append(m.GPUs, b)
			}
		}
		members = append(members, m)
	}
	return members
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

// airspace keeps admissions from taking each other's room. Nomad places jobs side by side, so a
// gang that it may divide as it likes must have its nodes to itself until it is placed.
type airspace struct {
	nodes []sched.Node
	// held has everything that is on each node, or on its way there.
	held [][]sched.Member
	// busy nodes have members in flight, and closed ones take no more for now.
	busy, closed map[int]bool
}

func (c *Controller) newAirspace() *airspace {
	a := &airspace{nodes: c.cluster.Sched, held: make([][]sched.Member, len(c.cluster.Sched)), busy: map[int]bool{}, closed: map[int]bool{}}
	for _, described := range c.snapshot.Gangs {
		a.hold(described.Members)
		if f := c.snapshot.gangs[described.ID].flight; f != nil && described.Phase == sched.Active {
			a.mark(f.membersIn(c.cluster), f.loose)
		}
	}
	for _, other := range c.snapshot.Others {
		a.hold([]sched.Member{other.Member})
	}
	return a
}

func (a *airspace) hold(members []sched.Member) {
	for _, m := range members {
		a.held[m.Node] = append(a.held[m.Node], m)
	}
}

func (a *airspace) mark(members []sched.Member, closed bool) {
	for _, m := range members {
		a.busy[m.Node], a.closed[m.Node] = true, a.closed[m.Node] || closed
	}
}

// enter returns the pins for some members, or nil if they must wait for others to be placed.
func (a *airspace) enter(members []sched.Member, d *description) *pin.Pins {
	exact := len(members) == 1 && len(members[0].GPUs) <= 1 || !slices.ContainsFunc(members, func(m sched.Member) bool {
		return len(m.GPUs) == 0 || slices.ContainsFunc(m.GPUs, func(b sched.BookedShare) bool { return b.Milli < names.WholeGPU })
	})
	if slices.ContainsFunc(members, func(m sched.Member) bool { return a.closed[m.Node] || !exact && a.busy[m.Node] }) {
		// Those behind it wait too, or they could keep its nodes busy for ever.
		a.mark(members, true)
		return nil
	}
	choice := pin.Choice{Nodes: a.nodes, Members: members, SliceMilli: d.demand.SliceMilli, Room: map[int]sched.NodeRoom{}}
	choice.Distinct = distinctGroups(&d.gang, members)
	for _, m := range members {
		if _, known := choice.Room[m.Node]; !known {
			choice.Room[m.Node] = sched.RoomLeft(&a.nodes[m.Node], a.held[m.Node])
		}
	}
	pins := pin.Plan(choice)
	a.hold(members)
	a.mark(members, pins.NeedsNodesToItself())
	return pins
}
