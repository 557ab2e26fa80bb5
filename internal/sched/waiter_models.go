package sched

import (
	"cmp"
	"slices"
)

// modelBid is what a gang that gives its throughput would gain from a GPU model.
type modelBid struct {
	waiter      *waiter
	alternative *alternative
	// gain is its speed on that model, relative to its mean over the cluster's models.
	gain float64
}

// assignModels gives the free GPUs of each model to the waiting gangs that gain most from them. The
// gangs must be in order, and with backfill it may change that order.
func assignModels(c *cycle, waiting []*waiter) {
	cluster := c.planner.cluster
	if len(cluster.models) < 2 || !slices.ContainsFunc(waiting, func(w *waiter) bool { return len(w.demand.gang.Throughput) > 0 }) {
		return
	}
	freeByModel, total := c.free.milliByModel(), int64(0)
	for _, milli := range freeByModel {
		total += milli
	}
	bids := collectBids(c, waiting, total)
	slices.SortStableFunc(bids, func(a, b modelBid) int { return cmp.Compare(b.gain, a.gain) })
	bidders := map[*waiter]bool{}
	for _, b := range bids {
		bidders[b.waiter] = true
		if alt := b.alternative; b.waiter.model == "" && freeByModel[alt.model] >= alt.milli {
			b.waiter.model = alt.model
			freeByModel[alt.model] -= alt.milli
		}
	}
	if c.config.Backfill {
		moveWinnersForward(waiting, func(w *waiter) bool { return bidders[w] && !c.overdue(w) })
	}
}

// collectBids returns the bids of as many of the first gangs as some free milli are enough for. Later
// gangs of the same priority bid too, unless they would pass one that is overdue.
func collectBids(c *cycle, waiting []*waiter, free int64) []modelBid {
	var bids []modelBid
	var last *waiter
	models := c.planner.cluster.models
	for _, w := range waiting {
		if free <= 0 && (last == nil || last.Priority != w.Priority || c.overdue(last) || !c.config.Backfill) {
			break
		}
		if len(w.Throughput) == 0 || w.demand.milli == 0 {
			continue
		}
		before, mean, budget := len(bids), 0.0, w.budget()
		for _, model := range models {
			mean += w.Throughput[model] / float64(len(models))
		}
		for _, alt := range w.demand.alternatives {
			if budget.covers(alt) && c.free.eachGroupFits(w.demand, alt) && !budget.barsModel(alt) {
				bids = append(bids, modelBid{w, alt, w.Throughput[alt.model] / mean})
			}
		}
		if len(bids) > before {
			free, last = free-w.demand.milli, w
		}
	}
	return bids
}

// moveWinnersForward lets the gangs that got a model trade places with those of the same queue and
// priority that got none.
func moveWinnersForward(waiting []*waiter, mayMove func(*waiter) bool) {
	type peers struct {
		queue    *queue
		priority int
	}
	positions := map[peers][]int{}
	for i, w := range waiting {
		if mayMove(w) {
			key := peers{w.queue, w.Priority}
			positions[key] = append(positions[key], i)
		}
	}
	for _, at := range positions {
		rivals := make([]*waiter, len(at))
		for i := range at {
			rivals[i] = waiting[at[i]]
		}
		slices.SortStableFunc(rivals, func(a, b *waiter) int { return trueFirst(a.model != "", b.model != "") })
		for i := range at {
			waiting[at[i]] = rivals[i]
		}
	}
}
