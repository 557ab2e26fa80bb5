package sched

import (
	"math/bits"

	"caravan/internal/names"
)

// This file has what keeps the shares of a Group.DistinctSet on different GPUs.

func (s Share) fraction() bool { return s.Milli < names.WholeGPU }

// OnDistinctGPUs reports whether some members of the gang keep to each Group.DistinctSet, and
// to their Variant.DistinctPerNode.
func (g *Gang) OnDistinctGPUs(members []Member) bool {
	type groupOnNode struct{ group, node int }
	type setOnGPU struct{ set, node, gpu int }
	counts, used := map[groupOnNode]int{}, map[setOnGPU]bool{}
	for _, m := range members {
		place := groupOnNode{m.Group, m.Node}
		counts[place]++
		if variants := g.Groups[m.Group].Variants; m.Variant < len(variants) {
			if most := variants[m.Variant].DistinctPerNode; most > 0 && counts[place] > most {
				return false
			}
		}
		for _, b := range m.GPUs {
			use := setOnGPU{g.Groups[m.Group].DistinctSet, m.Node, b.GPU}
			if use.set != 0 && used[use] {
				return false
			}
			used[use] = true
		}
	}
	return true
}

// setDistinctTaken closes a member's GPUs to the rest of its set, or opens them again.
func (r *room) setDistinctTaken(set int, m *Member, taken bool) {
	if r.distinctTaken == nil {
		r.distinctTaken = map[int]map[int]uint64{}
	}
	if r.distinctTaken[set] == nil {
		r.distinctTaken[set] = map[int]uint64{}
	}
	byNode := r.distinctTaken[set]
	for _, b := range m.GPUs {
		if taken {
			byNode[m.Node] |= 1 << b.GPU
		} else {
			byNode[m.Node] &^= 1 << b.GPU
		}
	}
	if byNode[m.Node] == 0 {
		delete(byNode, m.Node)
	}
	r.noteChange(m.Node)
}

// distinctTakenOn returns the GPUs of a node that a shape can't have, because others of its set do.
func (r *room) distinctTakenOn(node int, sh *shape) uint64 {
	if sh.distinctSet == 0 {
		return 0
	}
	return r.distinctTaken[sh.distinctSet][node]
}

// openGPUs returns the GPUs of a node that have room for a share, and have none of its set.
func (r *room) openGPUs(node int, sh *shape, share *shapeShare) uint64 {
	var open uint64
	for gpu, free := range r.nodes[node].Milli {
		if free >= share.milli && share.accepts(node, gpu) {
			open |= 1 << gpu
		}
	}
	return open &^ r.distinctTakenOn(node, sh)
}

// fitByDistinctGPUs returns how many members a node has different GPUs for. If the shape's shares
// are of several kinds, that is only an upper bound.
func (r *room) fitByDistinctGPUs(node int, sh *shape) int {
	fit, shares, open := r.fitByDistinctPerNode(node, sh), 0, uint64(0)
	for i := range sh.kinds {
		kind := &sh.kinds[i]
		own := r.openGPUs(node, sh, &kind.shapeShare)
		shares += kind.count
		open |= own
		fit = min(fit, bits.OnesCount64(own)/kind.count, bits.OnesCount64(open)/shares)
	}
	return fit
}

// fitByDistinctPerNode returns how many more members Variant.DistinctPerNode allows on a node.
func (r *room) fitByDistinctPerNode(node int, sh *shape) int {
	if sh.distinctPerNode == 0 {
		return maxFitOnNode
	}
	return max(sh.distinctPerNode-bits.OnesCount64(r.distinctTakenOn(node, sh))/len(sh.shares), 0)
}
