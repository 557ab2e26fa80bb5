package sched

import "slices"

// maxLayoutSteps bounds the search of one node. Only a member with many unlike fractions reaches it.
const maxLayoutSteps = 4096

// layoutSearch finds layouts: ways to put one member's shares on the GPUs of a node.
type layoutSearch struct {
	draft *draft
	shape *shape
	node  int
	// gpus has those with anything free, in the order in which they are tried.
	gpus []layoutGPU
	// layout has an entry for each share, in the order of the variant.
	layout []BookedShare
	steps  int
}

type layoutGPU struct{ index, free, rank int }

// reset readies the search for a group's next member on a node.
func (l *layoutSearch) reset(p *draft, group, node int, how strategy) {
	sh := p.shape(group)
	*l = layoutSearch{draft: p, shape: sh, node: node, gpus: l.gpus[:0], layout: slices.Grow(l.layout[:0], len(sh.shares))[:len(sh.shares)]}
	if len(sh.shares) == 0 {
		l.layout = nil
		return
	}
	taken := p.barredOn(node, sh)
	for index, free := range p.room.nodes[node].Milli {
		if free <= 0 || taken>>index&1 != 0 {
			continue
		}
		gpu := layoutGPU{index: index, free: free, rank: free}
		switch how {
		case spread:
			gpu.rank = -free
		case mostFreeNow:
			gpu.rank = -min(p.room.present.nodes[node].Milli[index], sh.shares[0].milli)
		case leastFreeNow:
			gpu.rank = p.room.present.nodes[node].Milli[index]
		default:
		}
		l.insertByRank(gpu)
	}
}

func (l *layoutSearch) insertByRank(gpu layoutGPU) {
	at := len(l.gpus)
	l.gpus = append(l.gpus, gpu)
	for ; at > 0 && l.gpus[at-1].rank > gpu.rank; at-- {
		l.gpus[at] = l.gpus[at-1]
	}
	l.gpus[at] = gpu
}

// firstLayout returns the layout that a strategy likes best. The next call overwrites it.
func (p *draft) firstLayout(group, node int, how strategy) ([]BookedShare, bool) {
	l := &p.room.planner.layout
	l.reset(p, group, node, how)
	return l.first()
}

func (l *layoutSearch) first() ([]BookedShare, bool) {
	found := l.run(func([]BookedShare) bool { return true })
	return l.layout, found
}

// run offers layouts to accept until it takes one, and reports whether it has.
func (l *layoutSearch) run(accept func([]BookedShare) bool) bool { return l.placeFrom(0, 0, accept) }

// placeFrom places the shares from the next on. previous is the position in gpus of the share before
// it. A share of the same kind as that one starts there, since the two could trade places.
func (l *layoutSearch) placeFrom(next, previous int, accept func([]BookedShare) bool) bool {
	shares := l.shape.shares
	if next == len(shares) {
		return accept(l.layout)
	}
	share, from := &shares[next], 0
	if next > 0 && share.sameKind(&shares[next-1]) {
		from = previous
	}
	for i := from; i < len(l.gpus) && l.steps < maxLayoutSteps; i++ {
		gpu := &l.gpus[i]
		if gpu.free < share.milli || !share.accepts(l.node, gpu.index) || l.triedItsLike(from, i) {
			continue
		}
		l.steps++
		used := share.milli
		if l.shape.distinctSet != 0 {
			used = gpu.free
		}
		gpu.free -= used
		l.layout[share.index] = BookedShare{GPU: gpu.index, Milli: share.milli}
		if l.placeFrom(next+1, i, accept) {
			return true
		}
		gpu.free += used
	}
	return false
}

// triedItsLike reports whether one of gpus[from:i] is as good as gpus[i] to every member of the gang.
func (l *layoutSearch) triedItsLike(from, i int) bool {
	for j := from; j < i; j++ {
		if l.gpus[i].free == l.gpus[j].free && !l.tellsApart(l.gpus[i].index, l.gpus[j].index) {
			return true
		}
	}
	return false
}

// tellsApart reports whether any share of the gang may use only one of two GPUs.
func (l *layoutSearch) tellsApart(a, b int) bool {
	if gpus := l.draft.room.planner.cluster.gpus(l.node); l.draft.left.models != nil && gpus[a].Model != gpus[b].Model {
		return true
	}
	return slices.ContainsFunc(l.draft.alternative.shapes, func(sh *shape) bool {
		taken := l.draft.room.distinctTakenOn(l.node, sh)
		return (taken>>a^taken>>b)&1 != 0 ||
			slices.ContainsFunc(sh.kinds, func(k shareKind) bool { return k.accepts(l.node, a) != k.accepts(l.node, b) })
	})
}
