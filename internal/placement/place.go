package placement

import (
	"cmp"
	"slices"
)

// Place returns the best place for a request, or false if there is none. It books nothing.
func (c *Cluster) Place(req Request) (Choice, bool) {
	c.keepPrices()
	d := c.engine.demand(req.Task)
	best := contest{cluster: c, request: &req, demand: d, node: -1, cost: noFit}
	if req.Nodes != nil {
		for _, node := range req.Nodes {
			best.enter(node, c.cost(node, d))
		}
	} else if len(c.nodes) > 0 {
		r := c.ranking(d)
		first := r.bestBlock()
		best.enterBlock(r, first)
		for b := range r.least {
			if b != first {
				best.enterBlock(r, b)
			}
		}
	}
	if best.node < 0 {
		return Choice{}, false
	}
	return c.choose(best.node, &req, d)
}

// contest keeps the best of the nodes that have entered.
type contest struct {
	cluster *Cluster
	request *Request
	demand  *demand

	node             int
	cost, preference float64
}

// beaten reports whether no node from this one on can win with this cost or a higher one.
func (t *contest) beaten(node int, cost float64) bool {
	return cost == noFit || cost > t.cost || cost == t.cost && t.request.Prefer == nil && node > t.node
}

func (t *contest) enterBlock(r *ranking, b int) {
	if t.beaten(b*blockSize, r.least[b]) {
		return
	}
	for i, cost := range r.block(b) {
		if cost <= t.cost && cost != noFit {
			t.enter(b*blockSize+i, cost)
		}
	}
}

// enter takes the cost of the node's state, which masks and the node's position can only raise.
func (t *contest) enter(node int, cost float64) {
	c, req := t.cluster, t.request
	if cost == noFit {
		return
	}
	surcharge := c.surcharge(node)
	if t.beaten(node, cost+surcharge) || req.Allow != nil && !req.Allow(node) {
		return
	}
	if c.masked(node, req, t.demand) {
		if cost = c.searchNode(node, req, t.demand); cost == noFit {
			return
		}
	}
	cost += surcharge
	preference := 0.0
	if req.Prefer != nil {
		preference = req.Prefer(node)
	}
	if cmp.Or(cmp.Compare(cost, t.cost), cmp.Compare(t.preference, preference), cmp.Compare(node, t.node)) < 0 {
		t.node, t.cost, t.preference = node, cost, preference
	}
}

// surcharge is the part of a cost that depends on which node it is, and not on its state.
func (c *Cluster) surcharge(node int) float64 {
	switch c.engine.order {
	case inOrder:
		return float64(node)
	case shuffled:
		return float64(c.chance(node, MaxGPUs)>>11) / (1 << 53)
	default:
		return 0
	}
}

func (c *Cluster) chance(node, gpu int) uint64 {
	return scramble(scramble(c.digest^scramble(c.engine.placer.config.Seed+1)) + uint64(node*(MaxGPUs+1)+gpu))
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

// searchNode searches the node's own GPUs, and leaves the result in the engine's search.
func (c *Cluster) searchNode(node int, req *Request, d *demand) float64 {
	e, s := c.engine, c.state(node)
	if !s.mayHold(d) {
		return noFit
	}
	e.search.reset(e.scorer, s, e.worth(s), d)
	for index := range usedGPUs(c.specs[node]) {
		gpu := candidate{slot: c.slot(node, index), index: index}
		for i := 0; i < len(d.shares) && req.hasMasks(); i++ {
			gpu.barred |= (^req.mask(d.shares[i].index, node) >> index & 1) << (i % 64)
		}
		if gpu.free > 0 {
			e.search.gpus = append(e.search.gpus, gpu)
		}
	}
	// Several fractions are tried in the order of the state, so that a search which is cut short
	// finds what the state's own search found.
	order := e.order
	if len(d.shares) > 1 && d.milli < len(d.shares)*Whole {
		order = tightestFirst
	}
	slices.SortStableFunc(e.search.gpus, func(a, b candidate) int {
		switch order {
		case tightestFirst:
			return cmp.Or(cmp.Compare(a.model, b.model), cmp.Compare(a.free, b.free))
		case loosestFirst:
			return cmp.Or(cmp.Compare(a.model, b.model), cmp.Compare(b.free, a.free))
		case shuffled:
			return cmp.Compare(c.chance(node, a.index), c.chance(node, b.index))
		default:
			return 0
		}
	})
	return e.search.run()
}

func (c *Cluster) choose(node int, req *Request, d *demand) (Choice, bool) {
	cost := c.searchNode(node, req, d)
	if cost == noFit {
		return Choice{}, false
	}
	s := &c.engine.search
	s.tighten(c.specs[node].GPUs)
	choice := Choice{Node: node, CPU: req.CPU, Memory: req.Memory, Cost: cost + c.surcharge(node)}
	if len(d.shares) > 0 {
		choice.GPUs = make([]BookedShare, len(d.shares))
	}
	for i, share := range d.shares {
		choice.GPUs[share.index] = BookedShare{GPU: s.gpus[s.best[i]].index, Milli: int(share.milli)}
	}
	return choice, true
}
