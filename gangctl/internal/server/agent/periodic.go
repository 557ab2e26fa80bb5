package agent

import (
	"context"
	"time"

	"caravan/gangctl/internal/backoff"
)

// every does something at once, and then again after each interval, until the context ends.
func every(ctx context.Context, interval time.Duration, do func()) {
	for ctx.Err() == nil {
		do()
		backoff.Sleep(ctx, interval)
	}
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
