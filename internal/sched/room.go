package sched

import (
	"slices"

	"caravan/internal/names"
)

// room is what is free on every node: now, at a later time, or for the gangs that a reservation
// binds. It counts how many members fit (room_counts.go), and plans gangs (plan.go).
type room struct {
	planner *planner
	nodes   []nodeState
	// hypothetical rooms only tell whether a gang fits and roughly where, so they don't ask the
	// placement policy.
	hypothetical bool
	// present is set in a room of the future, to the room that is free now. A plan there uses as much
	// of the present as it can or, with sparesPresent, as little.
	present       *room
	sparesPresent bool
	// distinctTaken has the GPUs of the gang that is being planned, by distinct set and then by node,
	// with bit i set for GPU i. Between plans it has none.
	distinctTaken map[int]map[int]uint64

	roomCaches
}

// roomCaches is what a room has worked out from its nodes. The zero value is always valid.
type roomCaches struct {
	// changes tells counts and policy which nodes to look at again.
	changes changeLog
	// counts is by shape.id, and countedNodes is the size of them all.
	counts       []shapeCounts
	countedNodes int
	policy       policyView
	// failed has the requests that haven't fitted since the room last grew, and fitted those that
	// have since it last shrank.
	failed, fitted map[planRequest]bool
}

// newRoom returns the room of the cluster with nothing booked.
func newRoom(p *planner) *room {
	c := p.cluster
	r := &room{planner: p, nodes: make([]nodeState, len(c.nodes))}
	milli := make([]int, c.gpuCount)
	for node := range c.nodes {
		n, gpus := &r.nodes[node], c.gpus(node)
		n.Resources, n.coreCPU = c.nodes[node].Capacity, c.nodes[node].CoreCPU
		n.Milli, milli = milli[:len(gpus)], milli[len(gpus):]
		for i, gpu := range c.policyNodes[node].GPUs {
			n.Milli[i] = names.WholeGPU
			if gpu.Unusable {
				n.Milli[i] = unusableMilli
			}
		}
		n.updateLargest()
	}
	return r
}

func newHypotheticalRoom(p *planner) *room {
	r := newRoom(p)
	r.hypothetical = true
	return r
}

func (r *room) clone() *room {
	cloned := &room{planner: r.planner, nodes: slices.Clone(r.nodes), hypothetical: r.hypothetical, present: r.present}
	milli := make([]int, r.planner.cluster.gpuCount)
	for node := range cloned.nodes {
		n := &cloned.nodes[node]
		gpus := copy(milli, n.Milli)
		n.Milli, milli = milli[:gpus], milli[gpus:]
	}
	return cloned
}

// book takes the room of a member, whether or not it fits.
func (r *room) book(m *Member, t tenants) {
	r.bookTentatively(m, t)
	r.fitted = nil
}

// release gives the room of a member back.
func (r *room) release(m *Member, t tenants) {
	r.releaseTentatively(m, t)
	r.failed = nil
}

func (r *room) bookAll(members []Member, t tenants) {
	for i := range members {
		r.book(&members[i], t)
	}
}

func (r *room) releaseAll(members []Member, t tenants) {
	for i := range members {
		r.release(&members[i], t)
	}
}

func (r *room) bookOthers(others []Other) {
	for i := range others {
		r.book(&others[i].Member, others[i].asTenant())
	}
}

// bookTentatively and releaseTentatively are for a caller that leaves the room as it found it, so
// the room keeps what it knows about the requests that fit.
func (r *room) bookTentatively(m *Member, t tenants) {
	r.nodes[m.Node].book(m, t)
	r.noteChange(m.Node)
}

func (r *room) releaseTentatively(m *Member, t tenants) {
	r.nodes[m.Node].release(m, t)
	r.noteChange(m.Node)
}

// limitNode leaves only that free on a node which is also free in another state of it.
func (r *room) limitNode(node int, other *nodeState) {
	r.nodes[node].limitTo(other)
	r.noteChange(node)
	r.fitted = nil
}

func (r *room) setNode(node int, state *nodeState) {
	r.nodes[node].copyFrom(state)
	r.noteChange(node)
	r.fitted, r.failed = nil, nil
}

// closeNode keeps all further members off a node.
func (r *room) closeNode(node int) {
	r.nodes[node].closed = true
	r.noteChange(node)
	r.fitted = nil
}

func (r *room) reopenNode(node int) {
	r.nodes[node].closed = false
	r.noteChange(node)
	r.failed = nil
}

func (r *room) noteChange(node int) {
	if r.counts != nil || r.policy.cluster != nil {
		r.changes.add(node, len(r.nodes))
	}
}

// changeLog lists the nodes that have changed lately, oldest first.
type changeLog struct {
	nodes []int32
	// dropped counts the entries before those in nodes.
	dropped int
}

// add appends a node, and remembers at least the given number of entries.
func (l *changeLog) add(node, remembered int) {
	if excess := len(l.nodes) - remembered; excess > remembered {
		l.dropped += excess
		l.nodes = append(l.nodes[:0], l.nodes[excess:]...)
	}
	l.nodes = append(l.nodes, int32(node))
}

// end returns the position after the last entry.
func (l *changeLog) end() int { return l.dropped + len(l.nodes) }

// since returns the entries from a position on, or false if it no longer has them all.
func (l *changeLog) since(position int) ([]int32, bool) {
	if position < l.dropped {
		return nil, false
	}
	return l.nodes[position-l.dropped:], true
}
