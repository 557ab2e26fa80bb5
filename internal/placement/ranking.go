package placement

import "slices"

const (
	blockSize = 64
	// maxRanked bounds the costs in all of a cluster's rankings: 64 MiB.
	maxRanked = 8 << 20
)

// ranking is the cost of one demand on every node. It is brought up to date when it is used, by
// scoring only the nodes that have changed.
type ranking struct {
	costs []float64
	// least has the least cost in each block of nodes.
	least []float64
	// seen counts the cluster's changes that the costs reflect.
	seen int
}

func (c *Cluster) ranking(d *demand) *ranking {
	if c.epoch != c.scores.epoch {
		c.epoch = c.scores.epoch
		for _, r := range c.rankings {
			if r != nil {
				r.seen = -1
			}
		}
	}
	// The demands beyond maxRanked share the last ranking, which is then made anew at every use.
	last := maxRanked / max(len(c.nodes), 1)
	at := min(d.id, last)
	for len(c.rankings) <= at {
		c.rankings = append(c.rankings, nil)
	}
	if c.rankings[at] == nil {
		blocks := (len(c.nodes) + blockSize - 1) / blockSize
		c.rankings[at] = &ranking{costs: make([]float64, len(c.nodes)), least: make([]float64, blocks), seen: -1}
	}
	r := c.rankings[at]
	if r.seen < c.dropped || at == last {
		c.rankAll(r, d)
	} else {
		for _, node := range c.changes[r.seen-c.dropped:] {
			r.set(int(node), c.cost(int(node), d))
		}
	}
	r.seen = c.dropped + len(c.changes)
	return r
}

func (c *Cluster) rankAll(r *ranking, d *demand) {
	for node := range c.nodes {
		r.costs[node] = c.cost(node, d)
	}
	for b := range r.least {
		r.least[b] = lowest(r.block(b))
	}
}

func (r *ranking) block(b int) []float64 {
	return r.costs[b*blockSize : min((b+1)*blockSize, len(r.costs))]
}

func (r *ranking) set(node int, cost float64) {
	b, old := node/blockSize, r.costs[node]
	r.costs[node] = cost
	switch {
	case cost <= r.least[b]:
		r.least[b] = cost
	case old == r.least[b]:
		r.least[b] = lowest(r.block(b))
	}
}

// bestBlock returns the first block with the least cost.
func (r *ranking) bestBlock() int { return slices.Index(r.least, lowest(r.least)) }

// lowest is several times as fast as slices.Min, which has to handle NaN.
func lowest(costs []float64) float64 {
	least := noFit
	for _, cost := range costs {
		if cost < least {
			least = cost
		}
	}
	return least
}
