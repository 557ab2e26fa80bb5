package pin

import (
	"cmp"
	"maps"
	"slices"

	"caravan/internal/sched"
)

type gpu struct{ node, index int }

// group is the chosen members of a group.
type group struct {
	index, count int
	resources    sched.Resources
	// members is by node, and perNode is the most of them.
	members    map[int]int
	perNode    int
	sliceMilli int
	blocks     []*block
}

// block is one share of every member of a group: a device block.
type block struct {
	milli  int
	shares map[gpu]int
	// order has the GPUs of each node's first member, then of its second, and so on.
	order [][]gpu
	// sliced blocks may have only the slices that they need. halved ones take half of a GPU, and
	// may have all its slices but one.
	sliced, halved bool
}

func (b *block) sortedGPUs() []gpu {
	return slices.SortedFunc(maps.Keys(b.shares), func(a, b gpu) int { return cmp.Or(a.node-b.node, a.index-b.index) })
}

func tally(choice Choice) []*group {
	groups := make([]*group, len(choice.SliceMilli))
	for i := range groups {
		groups[i] = &group{index: i, members: map[int]int{}}
	}
	for _, m := range choice.Members {
		g := groups[m.Group]
		place := g.members[m.Node]
		g.members[m.Node]++
		g.count, g.perNode, g.resources = g.count+1, max(g.perNode, place+1), m.Resources
		for s, booking := range m.GPUs {
			if s == len(g.blocks) {
				g.sliceMilli = choice.SliceMilli[m.Group][m.Variant]
				g.blocks = append(g.blocks, &block{milli: booking.Milli, shares: map[gpu]int{}})
			}
			b, on := g.blocks[s], gpu{m.Node, booking.GPU}
			if place == len(b.order) {
				b.order = append(b.order, nil)
			}
			b.shares[on]++
			b.order[place] = append(b.order[place], on)
		}
	}
	return groups
}

// amounts lists what a member takes of a node, in the order of roomAmounts.
func (p *Pins) amounts(g *group, node int) [4]int64 {
	r := g.resources
	return [4]int64{r.CPU + r.Cores*p.choice.Nodes[node].CoreCPU, r.Memory, r.Disk, r.Cores}
}

func (p *Pins) roomAmounts(node int) [4]int64 {
	r := p.choice.Room[node]
	return [4]int64{r.CPU, r.Memory, r.Disk, r.Cores}
}

// mostOnNode is the most members of a group that Nomad could put on a node.
func (p *Pins) mostOnNode(g *group, node int) int {
	if g.members[node] == 0 {
		return 0
	}
	most, room := g.perNode, p.roomAmounts(node)
	for i, amount := range p.amounts(g, node) {
		if amount > 0 {
			most = min(most, int(room[i]/amount))
		}
	}
	for _, b := range g.blocks {
		fits := 0
		for index := range p.choice.Room[node].Milli {
			fits += p.fitOnGPU(b, gpu{node, index})
		}
		most = min(most, fits)
	}
	return max(most, g.members[node])
}

func (p *Pins) fitOnGPU(b *block, on gpu) int {
	if b.sliced || b.halved || b.shares[on] == 0 {
		return b.shares[on]
	}
	return max(b.shares[on], p.choice.Room[on.node].Milli[on.index]/b.milli)
}

// mostOnGPU is the most shares of a block that Nomad could put on a GPU.
func (p *Pins) mostOnGPU(g *group, b *block, on gpu) int {
	return min(p.fitOnGPU(b, on), p.mostOnNode(g, on.node))
}

// safe reports whether a group keeps its room on a node, whatever Nomad does with its rivals.
func (p *Pins) safe(g *group, rivals []*group, node int) bool {
	left := p.roomAmounts(node)
	for _, other := range rivals {
		count := p.mostOnNode(other, node)
		if other == g {
			count = g.members[node]
		}
		for i, amount := range p.amounts(other, node) {
			left[i] -= amount * int64(count)
		}
	}
	for i, amount := range p.amounts(g, node) {
		if amount > 0 && left[i] < 0 {
			return false
		}
	}
	for _, b := range g.blocks {
		for index, free := range p.choice.Room[node].Milli {
			if on := (gpu{node, index}); b.shares[on] > 0 && b.shares[on]*b.milli > free-p.takenFrom(b, rivals, on) {
				return false
			}
		}
	}
	return true
}

// takenFrom is the most milli of a GPU that blocks other than b could take.
func (p *Pins) takenFrom(b *block, rivals []*group, on gpu) int {
	taken := 0
	for _, g := range rivals {
		for _, other := range g.blocks {
			if other != b && other.shares[on] > 0 {
				taken += p.mostOnGPU(g, other, on) * other.milli
			}
		}
	}
	return taken
}

// layers orders the groups so that each is safe from those placed with it or before it. It works
// from the last layer backward, and returns the groups for which it finds no order.
func (p *Pins) layers() (layers [][]*group, stuck []*group) {
	stuck = slices.DeleteFunc(slices.Clone(p.groups), func(g *group) bool { return g.count == 0 })
	for len(stuck) > 0 {
		var last, earlier []*group
		for _, g := range stuck {
			if len(p.unsafeNodes(g, stuck)) == 0 {
				last = append(last, g)
			} else {
				earlier = append(earlier, g)
			}
		}
		if len(last) == 0 {
			break
		}
		layers, stuck = slices.Insert(layers, 0, last), earlier
	}
	return layers, stuck
}

func (p *Pins) unsafeNodes(g *group, rivals []*group) []int {
	var nodes []int
	for node := range g.members {
		if !p.safe(g, rivals, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// contested returns the nodes on which one of some groups isn't safe from the others.
func (p *Pins) contested(groups []*group) []int {
	var nodes []int
	for _, g := range groups {
		nodes = append(nodes, p.unsafeNodes(g, groups)...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// pinSharedGPUs pins every block that shares a GPU with another. Pinning only some would not do,
// since Nomad takes the slices of the others at random.
func (p *Pins) pinSharedGPUs() {
	for b := range p.sharing() {
		b.sliced = true
	}
}

// sharing returns the blocks that have a GPU in common with another.
func (p *Pins) sharing() map[*block]bool {
	users, sharing := map[gpu]*block{}, map[*block]bool{}
	for _, g := range p.groups {
		for _, b := range g.blocks {
			for on := range b.shares {
				if other := users[on]; other != nil {
					sharing[b], sharing[other] = true, true
				}
				users[on] = b
			}
		}
	}
	return sharing
}

func (p *Pins) sliceNodes() []int {
	var nodes []int
	for _, g := range p.groups {
		if slices.ContainsFunc(g.blocks, func(b *block) bool { return b.sliced || b.halved }) {
			nodes = slices.AppendSeq(nodes, maps.Keys(g.members))
		}
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (p *Pins) loose(g *group) bool {
	for node, count := range g.members {
		if p.mostOnNode(g, node) > count {
			return true
		}
	}
	for _, b := range g.blocks {
		for on, count := range b.shares {
			if p.mostOnGPU(g, b, on) > count {
				return true
			}
		}
	}
	return false
}
