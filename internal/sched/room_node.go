package sched

import (
	"math"
	"slices"

	"caravan/internal/names"
)

const (
	// unusableMilli is the free milli of a GPU that takes no bookings. It stays far below 0, whoever
	// leaves the GPU.
	unusableMilli = math.MinInt32 / 2
	// noGPU is the GPU of a share that counts against a queue and takes no room.
	noGPU = -1
)

func usable(freeMilli int) bool { return freeMilli > unusableMilli/2 }

// NodeRoom is what is free on one node. Amounts are negative where it is overbooked.
type NodeRoom struct {
	Resources
	// Milli is by GPU.
	Milli []int
}

// RoomLeft returns what some members leave free of a node, whether or not its GPUs are usable.
func RoomLeft(node *Node, members []Member) NodeRoom {
	n := nodeState{NodeRoom: NodeRoom{node.Capacity, slices.Repeat([]int{names.WholeGPU}, len(node.GPUs))}, coreCPU: node.CoreCPU}
	for i := range members {
		n.book(&members[i], tenants{})
	}
	return n.NodeRoom
}

// tenants counts the members on a node, so that exclusive gangs can be kept apart from others.
type tenants struct{ all, exclusive int32 }

// asTenant returns what each member of the gang adds to its node's tenants.
func (g *Gang) asTenant() tenants {
	if g.Exclusive {
		return tenants{1, 1}
	}
	return tenants{1, 0}
}

func (o *Other) asTenant() tenants {
	if o.Ambient {
		return tenants{}
	}
	return tenants{1, 0}
}

// nodeState is what is free on one node, and all else that decides whether a member may join it.
type nodeState struct {
	NodeRoom
	// largestMilli is the most that is free on one GPU.
	largestMilli int32
	// closed nodes take no members.
	closed  bool
	tenants tenants
	// coreCPU is Node.CoreCPU.
	coreCPU int64
	// claims holds those that are taken. Clones share it, so it is replaced and never changed.
	claims []string
}

// book takes the room of a member, whether or not it fits.
func (n *nodeState) book(m *Member, t tenants) {
	n.add(m, t, -1)
	if len(m.Claims) > 0 {
		n.claims = slices.Concat(n.claims, m.Claims)
	}
}

// release undoes book.
func (n *nodeState) release(m *Member, t tenants) {
	n.add(m, t, 1)
	for _, claim := range m.Claims {
		if at := slices.Index(n.claims, claim); at >= 0 {
			n.claims = slices.Concat(n.claims[:at], n.claims[at+1:])
		}
	}
}

// add adds a member's amounts to what is free, times a sign of 1 or -1.
func (n *nodeState) add(m *Member, t tenants, sign int) {
	factor := int64(sign)
	n.CPU += factor * (m.Resources.CPU + m.Resources.Cores*n.coreCPU)
	n.Memory += factor * m.Resources.Memory
	n.Disk += factor * m.Resources.Disk
	n.Cores += factor * m.Resources.Cores
	n.tenants.all -= int32(sign) * t.all
	n.tenants.exclusive -= int32(sign) * t.exclusive
	for _, b := range m.GPUs {
		if b.GPU >= 0 && b.GPU < len(n.Milli) {
			n.Milli[b.GPU] += sign * b.Milli
		}
	}
	n.updateLargest()
}

func (n *nodeState) updateLargest() {
	largest := 0
	for _, free := range n.Milli {
		largest = max(largest, free)
	}
	n.largestMilli = int32(largest)
}

// totalMilli returns what is free on all GPUs together.
func (n *nodeState) totalMilli() int64 {
	sum := 0
	for _, free := range n.Milli {
		sum += max(free, 0)
	}
	return int64(sum)
}

// limitTo leaves only that free which is also free in another state of the same node.
func (n *nodeState) limitTo(other *nodeState) {
	n.Resources = Resources{min(n.CPU, other.CPU), min(n.Memory, other.Memory), min(n.Disk, other.Disk), min(n.Cores, other.Cores)}
	n.tenants = tenants{max(n.tenants.all, other.tenants.all), max(n.tenants.exclusive, other.tenants.exclusive)}
	for gpu := range n.Milli {
		n.Milli[gpu] = min(n.Milli[gpu], other.Milli[gpu])
	}
	n.updateLargest()
	for _, claim := range other.claims {
		if !slices.Contains(n.claims, claim) {
			n.claims = append(slices.Clip(n.claims), claim)
		}
	}
}

// raiseToZero sets the negative amounts to 0. Unusable GPUs stay unusable.
func (n *nodeState) raiseToZero() {
	n.Resources = Resources{max(n.CPU, 0), max(n.Memory, 0), max(n.Disk, 0), max(n.Cores, 0)}
	for gpu, free := range n.Milli {
		if usable(free) {
			n.Milli[gpu] = max(free, 0)
		}
	}
}

// overbookedBy reports whether anything that a booked member takes has gone negative.
func (n *nodeState) overbookedBy(m *Member) bool {
	r := m.Resources
	return r.CPU+r.Cores > 0 && n.CPU < 0 || r.Memory > 0 && n.Memory < 0 || r.Disk > 0 && n.Disk < 0 || r.Cores > 0 && n.Cores < 0 ||
		slices.ContainsFunc(m.GPUs, func(b BookedShare) bool { return b.GPU != noGPU && n.Milli[b.GPU] < 0 })
}

func (n *nodeState) clone() *nodeState {
	cloned := *n
	cloned.Milli = slices.Clone(n.Milli)
	return &cloned
}

// copyFrom makes the state equal to another of the same node.
func (n *nodeState) copyFrom(other *nodeState) {
	own := n.Milli
	copy(own, other.Milli)
	*n = *other
	n.Milli = own
}

// milliByModel returns what is free on the GPUs of each model.
func (r *room) milliByModel() map[string]int64 {
	free := map[string]int64{}
	for node := range r.nodes {
		for gpu, milli := range r.nodes[node].Milli {
			if milli > 0 {
				free[r.planner.cluster.nodes[node].GPUs[gpu].Model] += int64(milli)
			}
		}
	}
	return free
}
