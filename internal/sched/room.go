package sched

import (
	"math"
	"slices"

	"caravan/internal/names"
)

// unusable is the free milli of a GPU that takes no bookings, whoever leaves it.
const unusable = math.MinInt32 / 2

// tenancy is what a member adds to its node's counts of tenants.
type tenancy struct{ all, exclusive int32 }

func (g *Gang) tenancy() tenancy {
	if g.Exclusive {
		return tenancy{1, 1}
	}
	return tenancy{1, 0}
}

func (o *Other) tenancy() tenancy {
	if o.Ambient {
		return tenancy{}
	}
	return tenancy{1, 0}
}

// space is what is free on one node. Amounts are negative where it is overbooked.
type space struct {
	Resources
	// largest is the most that is free on one GPU.
	largest int32
	// closed nodes take no members.
	closed  bool
	tenants tenancy
	gpus    []int32
	// claims may be shared with a copy, so it is replaced and never changed.
	claims []string
}

// add changes the space by a member: by -1 as it comes, and by 1 as it goes.
func (s *space) add(m *Member, t tenancy, coreCPU int64, sign int32) {
	k := int64(sign)
	s.CPU += k * (m.Resources.CPU + m.Resources.Cores*coreCPU)
	s.Memory += k * m.Resources.Memory
	s.Disk += k * m.Resources.Disk
	s.Cores += k * m.Resources.Cores
	s.tenants.all -= sign * t.all
	s.tenants.exclusive -= sign * t.exclusive
	for _, b := range m.GPUs {
		if b.GPU >= 0 && b.GPU < len(s.gpus) {
			s.gpus[b.GPU] += sign * int32(b.Milli)
		}
	}
	s.measure()
	for _, claim := range m.Claims {
		if sign < 0 {
			s.claims = append(slices.Clip(s.claims), claim)
		} else if at := slices.Index(s.claims, claim); at >= 0 {
			s.claims = slices.Concat(s.claims[:at], s.claims[at+1:])
		}
	}
}

func (s *space) measure() {
	s.largest = 0
	for _, free := range s.gpus {
		s.largest = max(s.largest, free)
	}
}

// clamp reduces the space to what another also has free.
func (s *space) clamp(other *space) {
	s.Resources = Resources{min(s.CPU, other.CPU), min(s.Memory, other.Memory), min(s.Disk, other.Disk), min(s.Cores, other.Cores)}
	s.tenants = tenancy{max(s.tenants.all, other.tenants.all), max(s.tenants.exclusive, other.tenants.exclusive)}
	for gpu := range s.gpus {
		s.gpus[gpu] = min(s.gpus[gpu], other.gpus[gpu])
	}
	s.measure()
	for _, claim := range other.claims {
		if !slices.Contains(s.claims, claim) {
			s.claims = append(slices.Clip(s.claims), claim)
		}
	}
}

// dropDebts makes nothing of the amounts that are less than nothing.
func (s *space) dropDebts() {
	s.Resources = Resources{max(s.CPU, 0), max(s.Memory, 0), max(s.Disk, 0), max(s.Cores, 0)}
	for gpu, free := range s.gpus {
		if free > unusable/2 {
			s.gpus[gpu] = max(free, 0)
		}
	}
}

// overbooked reports whether the space is short of anything that a member takes.
func (s *space) overbooked(m *Member) bool {
	r := m.Resources
	return r.CPU+r.Cores > 0 && s.CPU < 0 || r.Memory > 0 && s.Memory < 0 || r.Disk > 0 && s.Disk < 0 || r.Cores > 0 && s.Cores < 0 ||
		slices.ContainsFunc(m.GPUs, func(b BookedShare) bool { return b.GPU != noGPU && s.gpus[b.GPU] < 0 })
}

func (s *space) copy() *space {
	copied := *s
	copied.gpus = slices.Clone(s.gpus)
	return &copied
}

// NodeRoom is what is free on one node. Amounts are negative where it is overbooked.
type NodeRoom struct {
	Resources
	// Milli is by GPU.
	Milli []int
}

// RoomLeft returns what some members leave free of a node, whether or not its GPUs are usable.
func RoomLeft(node *Node, members []Member) NodeRoom {
	s := space{Resources: node.Capacity, gpus: slices.Repeat([]int32{names.WholeGPU}, len(node.GPUs))}
	for i := range members {
		s.add(&members[i], tenancy{}, node.CoreCPU, -1)
	}
	left := NodeRoom{Resources: s.Resources, Milli: make([]int, len(s.gpus))}
	for gpu, free := range s.gpus {
		left.Milli[gpu] = int(free)
	}
	return left
}

// room is what is free in the whole cluster: now, at a later time, or as some gangs may see it.
type room struct {
	cluster *cluster
	spaces  []space
	// imagined rooms only tell whether and roughly where a gang fits, and don't ask the policy.
	imagined bool
	// present is set in a room of the future. A plan there takes what it can from the present,
	// unless the room is patient: then it leaves what it can to others.
	present *room
	patient bool

	// changes lists the nodes as they change, for censuses and the mirror to catch up on.
	changes []int32
	counts  []count
	counted int
	mirror  *mirror
	// failed has the orders that didn't fit, and fitted those that did, since the room last grew
	// or shrank.
	failed, fitted map[order]bool
	// taken has the GPUs of the gang on trial, by distinct set and node, with bit i set for GPU i.
	// It has none between trials.
	taken map[int]map[int]uint64
}

func newRoom(c *cluster) *room {
	r := &room{cluster: c, spaces: make([]space, len(c.nodes))}
	free := make([]int32, c.gpuCount())
	for node := range c.nodes {
		s, gpus := &r.spaces[node], c.gpus(node)
		s.Resources, s.gpus, free = c.nodes[node].Capacity, free[:len(gpus)], free[len(gpus):]
		for i := range gpus {
			if s.gpus[i] = names.WholeGPU; gpus[i].Unusable {
				s.gpus[i] = unusable
			}
		}
		s.measure()
	}
	return r
}

func (r *room) clone() *room {
	cloned := &room{cluster: r.cluster, spaces: slices.Clone(r.spaces), imagined: r.imagined, present: r.present}
	free := make([]int32, r.cluster.gpuCount())
	for node := range cloned.spaces {
		s := &cloned.spaces[node]
		n := copy(free, s.gpus)
		s.gpus, free = free[:n], free[n:]
	}
	return cloned
}

func (r *room) take(m *Member, t tenancy) {
	r.change(m, t, -1)
	r.fitted = nil
}

func (r *room) give(m *Member, t tenancy) {
	r.change(m, t, 1)
	r.failed = nil
}

func (r *room) takeAll(members []Member, t tenancy) {
	for i := range members {
		r.take(&members[i], t)
	}
}

func (r *room) giveAll(members []Member, t tenancy) {
	for i := range members {
		r.give(&members[i], t)
	}
}

// change is for a trial, which leaves the room as it found it.
func (r *room) change(m *Member, t tenancy, sign int32) {
	r.spaces[m.Node].add(m, t, r.cluster.nodes[m.Node].CoreCPU, sign)
	r.touch(m.Node)
}

func (r *room) clamp(node int, other *space) {
	r.spaces[node].clamp(other)
	r.touch(node)
	r.fitted = nil
}

// set makes a node's space the same as another.
func (r *room) set(node int, other *space) {
	gpus := r.spaces[node].gpus
	copy(gpus, other.gpus)
	r.spaces[node] = *other
	r.spaces[node].gpus = gpus
	r.touch(node)
	r.fitted, r.failed = nil, nil
}

func (r *room) close(node int) {
	r.spaces[node].closed = true
	r.touch(node)
	r.fitted = nil
}

func (r *room) touch(node int) {
	if r.counts != nil || r.mirror != nil {
		r.changes = append(r.changes, int32(node))
	}
}
