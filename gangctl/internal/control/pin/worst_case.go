package pin

import "slices"

// This file works out the worst that Nomad could do within the pins. A group is safe on a node if its
// members still fit there when each competing group takes as much of that node as its pins allow.

// hostAmounts is CPU, memory, disk and reserved cores.
type hostAmounts [4]int64

// memberAmounts returns what one member of a group takes of a node.
func (p *Pins) memberAmounts(g *group, node int) hostAmounts {
	r := g.resources
	return hostAmounts{r.CPU + r.Cores*p.choice.Nodes[node].CoreCPU, r.Memory, r.Disk, r.Cores}
}

func (p *Pins) freeAmounts(node int) hostAmounts {
	r := p.choice.Room[node]
	return hostAmounts{r.CPU, r.Memory, r.Disk, r.Cores}
}

// maxMembersOnNode returns the most members of a group that Nomad could put on a node.
func (p *Pins) maxMembersOnNode(g *group, node int) int {
	if g.membersByNode[node] == 0 {
		return 0
	}
	members, free := g.maxPerNode, p.freeAmounts(node)
	for i, amount := range p.memberAmounts(g, node) {
		if amount > 0 {
			members = min(members, int(free[i]/amount))
		}
	}
	for _, b := range g.blocks {
		shares := 0
		for index := range p.choice.Room[node].Milli {
			shares += p.sharesThatFit(b, gpuRef{node, index})
		}
		members = min(members, shares)
	}
	return max(members, g.membersByNode[node])
}

// sharesThatFit returns how many shares of a block its pin and the free milli allow on a GPU.
func (p *Pins) sharesThatFit(b *block, gpu gpuRef) int {
	chosen := b.sharesByGPU[gpu]
	if b.pinnedToSlices() || chosen == 0 {
		return chosen
	}
	return max(chosen, p.choice.Room[gpu.node].Milli[gpu.index]/b.milli)
}

// maxSharesOnGPU returns the most shares of a block that Nomad could put on a GPU.
func (p *Pins) maxSharesOnGPU(g *group, b *block, gpu gpuRef) int {
	return min(p.sharesThatFit(b, gpu), p.maxMembersOnNode(g, gpu.node))
}

// mayBeDividedDifferently reports whether Nomad could put more of a group on some node or GPU than was chosen.
func (p *Pins) mayBeDividedDifferently(g *group) bool {
	for node, chosen := range g.membersByNode {
		if p.maxMembersOnNode(g, node) > chosen {
			return true
		}
	}
	for _, b := range g.blocks {
		for gpu, chosen := range b.sharesByGPU {
			if p.maxSharesOnGPU(g, b, gpu) > chosen {
				return true
			}
		}
	}
	return false
}

// isSafe reports whether a group is safe on a node. competing includes the group itself.
func (p *Pins) isSafe(g *group, competing []*group, node int) bool {
	left := p.freeAmounts(node)
	for _, other := range competing {
		members := p.maxMembersOnNode(other, node)
		if other == g {
			members = g.membersByNode[node]
		}
		for i, amount := range p.memberAmounts(other, node) {
			left[i] -= amount * int64(members)
		}
	}
	for i, amount := range p.memberAmounts(g, node) {
		if amount > 0 && left[i] < 0 {
			return false
		}
	}
	for _, b := range g.blocks {
		for index, free := range p.choice.Room[node].Milli {
			gpu := gpuRef{node, index}
			if needed := b.sharesByGPU[gpu] * b.milli; needed > 0 && needed > free-p.maxMilliOfOtherBlocks(b, competing, gpu) {
				return false
			}
		}
	}
	return true
}

// maxMilliOfOtherBlocks returns the most that the competing groups could take of a GPU, apart from block b.
func (p *Pins) maxMilliOfOtherBlocks(b *block, competing []*group, gpu gpuRef) int {
	milli := 0
	for _, g := range competing {
		for _, other := range g.blocks {
			if other != b && other.sharesByGPU[gpu] > 0 {
				milli += p.maxSharesOnGPU(g, other, gpu) * other.milli
			}
		}
	}
	return milli
}

// safeOrder sorts the groups into batches, so that each group is safe from those in its own batch and in
// earlier ones. It finds the last batch first. unordered has the groups that are left when none of them is
// safe from the others; they must be placed before all the batches.
func (p *Pins) safeOrder() (batches [][]*group, unordered []*group) {
	unordered = slices.DeleteFunc(slices.Clone(p.groups), func(g *group) bool { return g.count == 0 })
	for len(unordered) > 0 {
		var safe, unsafe []*group
		for _, g := range unordered {
			if len(p.unsafeNodes(g, unordered)) == 0 {
				safe = append(safe, g)
			} else {
				unsafe = append(unsafe, g)
			}
		}
		if len(safe) == 0 {
			break
		}
		batches = slices.Insert(batches, 0, safe)
		unordered = unsafe
	}
	return batches, unordered
}

func (p *Pins) unsafeNodes(g *group, competing []*group) []int {
	var nodes []int
	for node := range g.membersByNode {
		if !p.isSafe(g, competing, node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// contestedNodes returns the nodes on which one of the groups isn't safe from the others, sorted.
func (p *Pins) contestedNodes(groups []*group) []int {
	var nodes []int
	for _, g := range groups {
		nodes = append(nodes, p.unsafeNodes(g, groups)...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}
