package placement

// pricing records when the prices of fgd-plus were last set from the free room of a cluster.
type pricing struct {
	done bool
	// arrivals is Placer.arrivals at that time, and checked is Placer.arrivals at the latest call of
	// refreshPrices. free is the milli that were free.
	arrivals, checked int
	free              int64
}

// refreshPrices sets the prices of fgd-plus anew if they have grown stale. That invalidates every
// score, so it waits for some arrivals, or for the free room to change by a sixth. Only the first
// placement after an arrival can do it, so that all costs between two arrivals are comparable.
func (c *Cluster) refreshPrices() {
	cache := c.scores
	cache.refresh()
	policy, priced := cache.scorer.(*fgdPlus)
	last, arrivals := &cache.pricing, cache.placer.arrivals
	if !priced || last.done && last.checked == arrivals {
		return
	}
	last.checked = arrivals
	free := int64(len(c.booked))*Whole - c.bookedMilli
	if last.done && arrivals-last.arrivals < pricingInterval(len(c.nodes)) && 6*min(free, last.free) >= 5*max(free, last.free) {
		return
	}
	*last = pricing{done: true, arrivals: arrivals, checked: arrivals, free: free}
	cache.scorer = policy.repriced(func(yield func(*profile) bool) {
		for node := 0; node < len(c.nodes) && yield(&c.state(node).profile); {
			node++
		}
	})
	cache.invalidateScores()
}

// pricingInterval is the arrivals between two pricings. It is one for each node, so that the work per
// arrival doesn't grow with the cluster. A small cluster runs out of a kind of room sooner, and is
// cheap to price, so it waits for fewer.
func pricingInterval(nodes int) int { return nodes * min(nodes+64, 1024) / 1024 }
