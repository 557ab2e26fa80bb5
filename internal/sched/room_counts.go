package sched

import (
	"iter"
	"math/bits"
)

// maxCountedNodes bounds the entries in all the fitCounts of one room, to 32 MiB.
const maxCountedNodes = 8 << 20

// fitCounts is how many members of one shape fit on each node of a room.
type fitCounts struct {
	byNode []int32
	// nonZero has a bit for each node on which one or more fit.
	nonZero []uint64
	total   int64
	// byModel is nil until totalsByModel is called.
	byModel *countsByModel
	// seen is the position in the room's changes up to which the counts follow them.
	seen int
}

// shapeCounts is what a room has counted for one shape.
type shapeCounts struct {
	// all is nil until it is needed.
	all *fitCounts
	// visited counts the nodes that fitUpTo has looked at while all was nil.
	visited int
}

func (r *room) countsOf(sh *shape) *shapeCounts {
	if missing := sh.id + 1 - len(r.counts); missing > 0 {
		r.counts = append(r.counts, make([]shapeCounts, missing)...)
	}
	return &r.counts[sh.id]
}

// fitCounts returns counts that are valid until the room changes.
func (r *room) fitCounts(sh *shape) *fitCounts {
	c := r.countsOf(sh).all
	switch {
	case c == nil:
		c = r.newFitCounts(sh)
	case c.seen != r.changes.end():
		r.catchUp(c, sh)
	}
	c.seen = r.changes.end()
	return c
}

func (r *room) newFitCounts(sh *shape) *fitCounts {
	r.countedNodes += len(r.nodes)
	if r.countedNodes > maxCountedNodes {
		r.countedNodes = len(r.nodes)
		clear(r.counts)
	}
	c := &fitCounts{byNode: make([]int32, len(r.nodes)), nonZero: make([]uint64, ceilDiv(len(r.nodes), 64))}
	r.countAll(c, sh)
	r.countsOf(sh).all = c
	return c
}

// catchUp counts the nodes again that have changed, or all nodes if that is less work.
func (r *room) catchUp(c *fitCounts, sh *shape) {
	changed, known := r.changes.since(c.seen)
	if !known || len(changed) > len(r.nodes) {
		clear(c.byNode)
		clear(c.nonZero)
		c.total, c.byModel = 0, nil
		r.countAll(c, sh)
		return
	}
	previous := int32(-1)
	for _, node := range changed {
		if node != previous {
			c.set(int(node), r.fitOnNode(int(node), sh))
		}
		previous = node
	}
}

// countAll fills in counts that are all 0.
func (r *room) countAll(c *fitCounts, sh *shape) {
	if sh.withoutResources == sh {
		for node := range r.nodes {
			c.set(node, r.fitOnNode(node, sh))
		}
		return
	}
	upper := r.fitCounts(sh.withoutResources)
	for node := range upper.nodes() {
		c.set(node, sh.limitByResources(&r.nodes[node], upper.on(node)))
	}
}

// fitUpTo returns how many members of a shape fit, but no more than enough. It stops at the first
// nodes that are enough, until it has looked at so many that counting all would have been cheaper.
func (r *room) fitUpTo(sh *shape, enough int) int {
	if counts := r.countsOf(sh); counts.all != nil || counts.visited > len(r.nodes) {
		return int(min(r.fitCounts(sh).total, int64(enough)))
	}
	upper, fit, visited := r.fitCounts(sh.withoutResources), 0, 0
	for node := range upper.nodes() {
		visited++
		fit += sh.limitByResources(&r.nodes[node], upper.on(node))
		if fit >= enough {
			break
		}
	}
	r.countsOf(sh).visited += visited
	return min(fit, enough)
}

func (c *fitCounts) on(node int) int { return int(c.byNode[node]) }

func (c *fitCounts) set(node, fit int) {
	c.total += int64(fit - c.on(node))
	if c.byModel != nil {
		c.byModel.totals[c.byModel.modelOf[node]] += int64(fit - c.on(node))
	}
	c.byNode[node] = int32(fit)
	if fit > 0 {
		c.nonZero[node/64] |= 1 << (node % 64)
	} else {
		c.nonZero[node/64] &^= 1 << (node % 64)
	}
}

// nodes yields the nodes on which any member fits, in their order.
func (c *fitCounts) nodes() iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range c.nonZero {
			for ; word != 0; word &= word - 1 {
				if !yield(64*i + bits.TrailingZeros64(word)) {
					return
				}
			}
		}
	}
}

// appendNodes appends the nodes of a scope, of which nil means all, on which any member fits.
func (c *fitCounts) appendNodes(nodes, scope []int) []int {
	if scope == nil {
		for node := range c.nodes() {
			nodes = append(nodes, node)
		}
	}
	for _, node := range scope {
		if c.byNode[node] > 0 {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// sum returns how many members fit on the nodes of a scope, of which nil means all.
func (c *fitCounts) sum(scope []int) int64 {
	if scope == nil {
		return c.total
	}
	var sum int64
	for _, node := range scope {
		sum += int64(c.byNode[node])
	}
	return sum
}
