package sched

import (
	"slices"

	"caravan/internal/placement"
)

// maxLayoutSteps bounds the search of one node, and only many unlike fractions reach it.
const maxLayoutSteps = 4096

// layouts searches the ways to lay one member's shares on the GPUs of a node.
type layouts struct {
	flavor *flavor
	shape  *shape
	node   int
	// taken is the room's.
	taken map[int]map[int]uint64
	// gpus has the n GPUs with anything free, in the order of trial.
	gpus [placement.MaxGPUs]struct{ index, free, rank int32 }
	n    int
	// laid has a booking for each share, in the variant's order.
	laid  []BookedShare
	steps int
}

func (l *layouts) start(t *trial, group, node int, st style) {
	l.flavor, l.shape, l.node = t.flavor, t.flavor.shapes[group], node
	if len(l.shape.parts) == 0 {
		return
	}
	l.laid = make([]BookedShare, len(l.shape.parts))
	l.taken = t.room.taken
	barred := t.room.takenOn(node, l.shape)
	for index, free := range t.room.spaces[node].gpus {
		if free <= 0 || barred>>index&1 != 0 {
			continue
		}
		rank := free
		switch st {
		case spread:
			rank = -free
		case nearest:
			rank = -min(t.room.present.spaces[node].gpus[index], l.shape.parts[0].milli)
		case farthest:
			rank = t.room.present.spaces[node].gpus[index]
		default:
		}
		at := l.n
		for l.n++; at > 0 && l.gpus[at-1].rank > rank; at-- {
			l.gpus[at] = l.gpus[at-1]
		}
		l.gpus[at].index, l.gpus[at].free, l.gpus[at].rank = int32(index), free, rank
	}
}

// firstLayout returns the bookings that a style likes best.
func (t *trial) firstLayout(group, node int, st style) ([]BookedShare, bool) {
	var l layouts
	l.start(t, group, node, st)
	ok := l.lay(0, 0, func([]BookedShare) bool { return true })
	return l.laid, ok
}

// lay places the shares from the next on, and stops at the first layout that accept takes. A share
// like the one before it starts at that one's position, since the two could trade places.
func (l *layouts) lay(next, last int, accept func([]BookedShare) bool) bool {
	parts := l.shape.parts
	if next == len(parts) {
		return accept(l.laid)
	}
	p, from := &parts[next], 0
	if next > 0 && p.alike(&parts[next-1]) {
		from = last
	}
	for i := from; i < l.n && l.steps < maxLayoutSteps; i++ {
		gpu := &l.gpus[i]
		if gpu.free < p.milli || !p.accepts(l.node, int(gpu.index)) || l.repeats(from, i) {
			continue
		}
		l.steps++
		used := p.milli
		if l.shape.distinctSet != 0 {
			used = gpu.free
		}
		gpu.free -= used
		l.laid[p.index] = BookedShare{GPU: int(gpu.index), Milli: int(p.milli)}
		if l.lay(next+1, i, accept) {
			return true
		}
		gpu.free += used
	}
	return false
}

// repeats reports whether a GPU that was tried before is the same to every member of the gang.
func (l *layouts) repeats(from, i int) bool {
	for j := from; j < i; j++ {
		a, b := int(l.gpus[i].index), int(l.gpus[j].index)
		differ := func(k partKind) bool { return k.accepts(l.node, a) != k.accepts(l.node, b) }
		tellsApart := func(sh *shape) bool {
			taken := l.taken[sh.distinctSet][l.node]
			return (taken>>a^taken>>b)&1 != 0 || slices.ContainsFunc(sh.kinds, differ)
		}
		if l.gpus[i].free == l.gpus[j].free && !slices.ContainsFunc(l.flavor.shapes, tellsApart) {
			return true
		}
	}
	return false
}
