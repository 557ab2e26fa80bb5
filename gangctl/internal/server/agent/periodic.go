package agent

import (
	"context"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
)

// every does something at once, and then again after each interval, until the context ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	for ctx.Err() == nil {
		do()
		backoff.Sleep(ctx, interval)
	}
}

// sampleUtilisation tells the controller how busy the booked GPUs are.
func (a *agent) sampleUtilisation(ctx context.Context, c *loop.Controller) {
	const interval = journal.SampleInterval
	every(ctx, interval, func() {
		current, err := c.State(ctx)
		if err != nil {
			return
		}
		sampling, cancel := context.WithTimeout(ctx, 2*interval)
		defer cancel()
		busy := map[string]float64{}
		for _, use := range a.stats.Nodes(sampling, query.BusyNodes(current)) {
			if use.Percent != nil {
				busy[use.UUID] = *use.Percent / 100
			}
		}
		c.Journal().Sample(busy)
		_ = c.SetUtilisation(ctx, busy) // It fails only when the term is over.
	})
}

// warnOfQueueingPools warns of node pools in which Nomad queues batch jobs itself.
func (a *agent) warnOfQueueingPools(ctx context.Context) {
	warned := map[string]bool{}
	every(ctx, 5*time.Minute, func() {
		pools, err := a.client.QueueingPools(ctx)
		if err != nil {
			a.log.Debug("could not check the node pools", "error", err)
		}
		for _, pool := range pools {
			if !warned[pool] {
				a.log.Warn("a node pool has a batch_queue, which releases one job at a time and so delays gangs: remove it", "pool", pool)
			}
			warned[pool] = true
		}
	})
}
