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
	type use struct{ set, node, gpu int }
	used, onNode := map[use]bool{}, map[[2]int]int{}
	for _, m := range members {
		onNode[[2]int{m.Group, m.Node}]++
		if variants := g.Groups[m.Group].Variants; m.Variant < len(variants) {
			if most := variants[m.Variant].DistinctPerNode; most > 0 && onNode[[2]int{m.Group, m.Node}] > most {
				return false
			}
		}
		for _, b := range m.GPUs {
			u := use{g.Groups[m.Group].DistinctSet, m.Node, b.GPU}
			if u.set != 0 && used[u] {
				return false
			}
			used[u] = true
		}
	}
	return true
}

// distinct returns what a gang that prefers different GPUs would ask for if it required them.
func (c *cluster) distinct(a *ask) *ask {
	if a.distinct == nil {
		g := *a.gang
		g.DistinctOptional = false
		a.distinct = c.ask(&g)
	}
	return a.distinct
}

// preferDistinct returns the members that a gang is about to start with or, if it would rather have
// different GPUs and can have them now, members on those.
func (c *cycle) preferDistinct(e *entry, members []Member) []Member {
	if !e.DistinctOptional || e.OnDistinctGPUs(members) || e.queue.barrier() != nil {
		return members
	}
	distinct := c.planStart(e, c.cluster.distinct(e.ask))
	if distinct == nil || e.Sticky && onFormerNodes(distinct, e.Former) < onFormerNodes(members, e.Former) {
		return members
	}
	return distinct
}

// onFormerNodes counts the members that each take the place of a former one on its node.
func onFormerNodes(members, former []Member) int {
	places, count := map[int]int{}, 0
	for _, m := range former {
		places[m.Node]++
	}
	for _, m := range members {
		if places[m.Node] > 0 {
			places[m.Node]--
			count++
		}
	}
	return count
}

// markTaken bars a member's GPUs to the rest of its set, or lifts the bar.
func (r *room) markTaken(set int, m *Member, taken bool) {
	if r.taken == nil {
		r.taken = map[int]map[int]uint64{}
	}
	if r.taken[set] == nil {
		r.taken[set] = map[int]uint64{}
	}
	onNodes := r.taken[set]
	for _, b := range m.GPUs {
		if taken {
			onNodes[m.Node] |= 1 << b.GPU
		} else {
			onNodes[m.Node] &^= 1 << b.GPU
		}
	}
	if onNodes[m.Node] == 0 {
		delete(onNodes, m.Node)
	}
	r.touch(m.Node)
}

// takenOn returns the GPUs of a node that a shape can't have, because others of its set do.
func (r *room) takenOn(node int, sh *shape) uint64 { return r.taken[sh.distinctSet][node] }

// openGPUs returns the GPUs of a node that have room for a share, and none of its set.
func (r *room) openGPUs(node int, sh *shape, p *part) uint64 {
	var open uint64
	for gpu, free := range r.spaces[node].gpus {
		if free >= p.milli && p.accepts(node, gpu) {
			open |= 1 << gpu
		}
	}
	return open &^ r.takenOn(node, sh)
}

// byDistinctGPUs returns how many members a node has different GPUs for, or an upper bound if the
// shape's shares are unlike.
func (r *room) byDistinctGPUs(node int, sh *shape) int64 {
	most, shares, open := r.belowPerNode(node, sh), 0, uint64(0)
	for i := range sh.kinds {
		kind := &sh.kinds[i]
		own := r.openGPUs(node, sh, &kind.part)
		shares, open = shares+int(kind.count), open|own
		most = min(most, bits.OnesCount64(own)/int(kind.count), bits.OnesCount64(open)/shares)
	}
	return int64(most)
}

// belowPerNode returns how many more members Variant.DistinctPerNode allows on a node.
func (r *room) belowPerNode(node int, sh *shape) int {
	if sh.distinctPerNode == 0 {
		return plenty
	}
	return max(sh.distinctPerNode-bits.OnesCount64(r.takenOn(node, sh))/len(sh.parts), 0)
}

// distinctCause is that of a node which has room for another member, but not on different GPUs.
func (r *room) distinctCause(node int, sh *shape, holds int64) cause {
	var open uint64
	for i := range sh.kinds {
		kind := &sh.kinds[i]
		if why := kind.filteredOut(node, &r.spaces[node]); why != "" {
			return cause{text: why}
		}
		open |= r.openGPUs(node, sh, &kind.part)
	}
	short := int64(len(sh.parts))*(holds+1) - int64(bits.OnesCount64(open))
	if short <= 0 && int64(r.belowPerNode(node, sh)) <= holds {
		return cause{
			text:    "at %s, the most that gang_distinct_gpus allows a group of this size until the device plugin's slice_milli is raised",
			subject: plural(sh.distinctPerNode, "member"),
		}
	}
	return cause{text: "short of the different GPUs that gang_distinct_gpus asks for", short: max(short, 1)}
}
