package sched

import (
	"slices"

	"caravan/internal/names"
)

// maxFitOnNode is the most members that a node is counted to take.
const maxFitOnNode = 1 << 20

// fitOnNode returns how many members of a shape fit on a node. If the shape's shares are of several
// kinds, that is only an upper bound.
func (r *room) fitOnNode(node int, sh *shape) int {
	n := &r.nodes[node]
	if len(sh.shares) > 0 && int(n.largestMilli) < sh.shares[0].milli {
		return 0
	}
	if n.closed || !sh.passesFilter(node) || !n.acceptsTenant(sh.exclusive) || n.takenClaim(sh.claims) != "" {
		return 0
	}
	fit := sh.fitByGPUs(node, n)
	if sh.distinctSet != 0 {
		fit = min(fit, r.fitByDistinctGPUs(node, sh))
	}
	if len(sh.claims) > 0 {
		fit = min(fit, 1)
	}
	return sh.limitByResources(n, fit)
}

// limitByResources returns for how many of some members a node has the Resources.
func (sh *shape) limitByResources(n *nodeState, members int) int {
	need := sh.resourcesOn(n)
	members = enoughFor(members, n.CPU, need.CPU)
	members = enoughFor(members, n.Memory, need.Memory)
	members = enoughFor(members, n.Disk, need.Disk)
	return enoughFor(members, n.Cores, need.Cores)
}

// enoughFor returns for how many of some members a free amount is enough.
func enoughFor(members int, free, needOfEach int64) int {
	switch {
	case needOfEach <= 0:
		return members
	case needOfEach > free:
		return 0
	case needOfEach < 1<<40 && int64(members)*needOfEach <= free:
		// This saves a division, and the bound keeps the product from overflowing.
		return members
	}
	return int(min(int64(members), free/needOfEach))
}

// resourcesOn returns what a member takes of a node, with the CPU of its reserved cores.
func (sh *shape) resourcesOn(n *nodeState) Resources {
	need := sh.resources
	need.CPU += need.Cores * n.coreCPU
	return need
}

func (sh *shape) passesFilter(node int) bool { return sh.nodes == nil || sh.nodes.Cause[node] == 0 }

// acceptsTenant reports whether a member, exclusive or not, may join those that the node has.
func (n *nodeState) acceptsTenant(exclusive bool) bool {
	return n.tenants.exclusive <= 0 && (!exclusive || n.tenants.all <= 0)
}

// takenClaim returns the first of some claims that is taken on the node, or "".
func (n *nodeState) takenClaim(claims []string) string {
	for _, claim := range claims {
		if slices.Contains(n.claims, claim) {
			return claim
		}
	}
	return ""
}

// fitByGPUs is fitOnNode with regard to nothing but the free milli.
func (sh *shape) fitByGPUs(node int, n *nodeState) int {
	fit := maxFitOnNode
	for i := range sh.kinds {
		fit = min(fit, sh.kinds[i].fitOnGPUs(node, n)/sh.kinds[i].count)
	}
	if !sh.countsExactly() {
		fit = min(fit, int(n.totalMilli()/sh.milli))
	}
	return fit
}

// fitOnGPUs returns how many shares of this kind fit on the GPUs of a node.
func (s *shapeShare) fitOnGPUs(node int, n *nodeState) int {
	fit := 0
	for gpu, free := range n.Milli {
		switch {
		case free < s.milli || !s.accepts(node, gpu):
		case s.milli > names.WholeGPU/2:
			fit++
		default:
			fit += free / s.milli
		}
	}
	return fit
}

// bookIfFits books a member on the very GPUs that it names, if it fits there. It doesn't count the
// member as a tenant, so that others of an exclusive gang may follow.
func (n *nodeState) bookIfFits(m *Member, exclusive bool) bool {
	if !n.acceptsTenant(exclusive) || n.takenClaim(m.Claims) != "" {
		return false
	}
	n.book(m, tenants{})
	if n.overbookedBy(m) {
		n.release(m, tenants{})
		return false
	}
	return true
}

// hasRoomFor reports whether some members fit on the very nodes and GPUs that they name.
func (r *room) hasRoomFor(members []Member, exclusive bool) bool {
	left := map[int]*nodeState{}
	for i := range members {
		node := members[i].Node
		if left[node] == nil {
			left[node] = r.nodes[node].clone()
		}
		if !left[node].bookIfFits(&members[i], exclusive) {
			return false
		}
	}
	return true
}
