package placement

// survey is when a policy's prices were last set from the free room of a cluster.
type survey struct {
	done bool
	// arrivals is the placer's count of them at the survey, and checked that at the latest look.
	arrivals, checked int
	free              int64
}

// keepPrices sets the prices of fgd-plus anew if they have grown stale. That voids every score, so
// it waits for some arrivals, or for the free room to change by a sixth. Only the
// first placement after an arrival can do it, so that all costs between two arrivals compare.
func (c *Cluster) keepPrices() {
	e := c.engine
	e.refresh()
	policy, priced := e.scorer.(*plus)
	last, arrivals := &e.survey, e.placer.arrivals
	if !priced || last.done && last.checked == arrivals {
		return
	}
	last.checked = arrivals
	free := int64(len(c.booked))*Whole - c.bookedMilli
	if last.done && arrivals-last.arrivals < surveyInterval(len(c.nodes)) && 6*min(free, last.free) >= 5*max(free, last.free) {
		return
	}
	*last = survey{done: true, arrivals: arrivals, checked: arrivals, free: free}
	e.scorer = policy.repriced(func(yield func(*room) bool) {
		for node := 0; node < len(c.nodes) && yield(&c.state(node).room); {
			node++
		}
	})
	e.forget()
}

// surveyInterval is an arrival for each node, which keeps the work for each arrival level. A small
// cluster runs out of a kind of room sooner, and is cheap to survey, so it takes fewer.
func surveyInterval(nodes int) int { return nodes * min(nodes+64, 1024) / 1024 }
