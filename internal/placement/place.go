package placement

import (
	"cmp"
	"slices"
)

// Place returns the best place for a request, or false if there is none. It books nothing.
func (c *Cluster) Place(req Request) (Choice, bool) {
	c.refreshPrices()
	d := c.scores.demand(req.Task)
	best := bestNode{cluster: c, request: &req, demand: d, node: -1, cost: noFit}
	if req.Nodes != nil {
		for _, node := range req.Nodes {
			best.consider(node, c.cost(node, d))
		}
	} else if len(c.nodes) > 0 {
		r := c.ranking(d)
		first := r.bestBlock()
		best.considerBlock(r, first)
		for b := range r.least {
			if b != first {
				best.considerBlock(r, b)
			}
		}
	}
	if best.node < 0 {
		return Choice{}, false
	}
	return c.choose(best.node, &req, d)
}

// bestNode is the best of the nodes that have been considered for a request.
type bestNode struct {
	cluster *Cluster
	request *Request
	demand  *demand

	node             int
	cost, preference float64
}

// cannotWin reports whether no node from this one on can win with this cost or a higher one.
func (best *bestNode) cannotWin(node int, cost float64) bool {
	return cost == noFit || cost > best.cost || cost == best.cost && best.request.Prefer == nil && node > best.node
}

func (best *bestNode) considerBlock(r *ranking, b int) {
	if best.cannotWin(b*blockSize, r.least[b]) {
		return
	}
	for i, cost := range r.block(b) {
		if cost <= best.cost && cost != noFit {
			best.consider(b*blockSize+i, cost)
		}
	}
}

// consider is given the cost of the node's state, which masks and the node's position can only raise.
func (best *bestNode) consider(node int, cost float64) {
	c, req := best.cluster, best.request
	if cost == noFit {
		return
	}
	positionCost := c.positionCost(node)
	if best.cannotWin(node, cost+positionCost) || req.Allow != nil && !req.Allow(node) {
		return
	}
	if c.masked(node, req, best.demand) {
		if cost = c.searchNode(node, req, best.demand); cost == noFit {
			return
		}
	}
	cost += positionCost
	preference := 0.0
	if req.Prefer != nil {
		preference = req.Prefer(node)
	}
	if cmp.Or(cmp.Compare(cost, best.cost), cmp.Compare(best.preference, preference), cmp.Compare(node, best.node)) < 0 {
		best.node, best.cost, best.preference = node, cost, preference
	}
}

// positionCost is the part of a cost that depends on which node it is, and not on its state.
func (c *Cluster) positionCost(node int) float64 {
	switch c.scores.order {
	case inOrder:
		return float64(node)
	case shuffled:
		return float64(c.randomBits(node, MaxGPUs)>>11) / (1 << 53)
	default:
		return 0
	}
}

func (c *Cluster) randomBits(node, gpu int) uint64 {
	return mixBits(mixBits(c.bookingsHash^mixBits(c.scores.placer.config.Seed+1)) + uint64(node*(MaxGPUs+1)+gpu))
}

func (req *Request) mask(share, node int) uint64 {
	if share >= len(req.Masks) || req.Masks[share] == nil {
		return ^req.Barred[node]
	}
	return req.Masks[share][node] &^ req.Barred[node]
}

func (req *Request) hasMasks() bool { return len(req.Masks) > 0 || len(req.Barred) > 0 }

// masked reports whether the request bars any GPU of the node.
func (c *Cluster) masked(node int, req *Request, d *demand) bool {
	if !req.hasMasks() {
		return false
	}
	all := uint64(1)<<len(usedGPUs(c.specs[node])) - 1
	return slices.ContainsFunc(d.shares, func(s share) bool { return req.mask(s.index, node)&all != all })
}

// searchNode searches the node's own GPUs, and leaves the result in scoreCache.search.
func (c *Cluster) searchNode(node int, req *Request, d *demand) float64 {
	cache, s := c.scores, c.state(node)
	if !s.mayHold(d) {
		return noFit
	}
	cache.search.reset(cache.scorer, s, cache.valueOf(s), d)
	for index := range usedGPUs(c.specs[node]) {
		gpu := layoutGPU{freeGPU: c.freeGPU(node, index), index: index}
		for i := 0; i < len(d.shares) && req.hasMasks(); i++ {
			gpu.barred |= (^req.mask(d.shares[i].index, node) >> index & 1) << (i % 64)
		}
		if gpu.free > 0 {
			cache.search.gpus = append(cache.search.gpus, gpu)
		}
	}
	// Several fractions are tried in the order of the state, so that a search which is cut short
	// finds what the state's own search found.
	order := cache.order
	if len(d.shares) > 1 && d.milli < len(d.shares)*Whole {
		order = tightestFirst
	}
	slices.SortStableFunc(cache.search.gpus, func(a, b layoutGPU) int {
		switch order {
		case tightestFirst:
			return cmp.Or(cmp.Compare(a.model, b.model), cmp.Compare(a.free, b.free))
		case loosestFirst:
			return cmp.Or(cmp.Compare(a.model, b.model), cmp.Compare(b.free, a.free))
		case shuffled:
			return cmp.Compare(c.randomBits(node, a.index), c.randomBits(node, b.index))
		default:
			return 0
		}
	})
	return cache.search.run()
}

func (c *Cluster) choose(node int, req *Request, d *demand) (Choice, bool) {
	cost := c.searchNode(node, req, d)
	if cost == noFit {
		return Choice{}, false
	}
	s := &c.scores.search
	s.preferCloseGPUs(c.specs[node].GPUs)
	choice := Choice{Node: node, CPU: req.CPU, Memory: req.Memory, Cost: cost + c.positionCost(node)}
	if len(d.shares) > 0 {
		choice.GPUs = make([]BookedShare, len(d.shares))
	}
	for i, share := range d.shares {
		choice.GPUs[share.index] = BookedShare{GPU: s.gpus[s.best[i]].index, Milli: int(share.milli)}
	}
	return choice, true
}
