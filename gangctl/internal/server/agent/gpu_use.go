package agent

import (
	"context"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/internal/sched"
)

// sampleGPUUse tells the controller how much each task uses its GPUs, until the context ends.
func (a *agent) sampleGPUUse(ctx context.Context, c *loop.Controller) {
	var tracker gpuuse.Tracker
	for last := time.Now(); ctx.Err() == nil; {
		current, err := c.State(ctx)
		if err != nil {
			return
		}
		held, nodeIDs := query.BookedShares(current)
		began := time.Now()
		reading, cancel := context.WithTimeout(ctx, journal.SampleInterval)
		samples := tracker.Update(began, held, a.stats.Readings(reading, nodeIDs))
		cancel()
		if len(samples)+len(current.GPUUse) > 0 {
			_ = c.SetGPUUse(ctx, samples, began.Sub(last)) // It fails only when the term is over.
		}
		if a.history.store != nil {
			a.storeUse(ctx, query.UseByRun(current, samples), began, began.Sub(last))
		}
		last = began
		backoff.Sleep(ctx, time.Until(began.Add(sampleInterval(current.Config.Sched, len(nodeIDs)))))
	}
}

// storeUse gives up soon. A database that fails only leaves a gap in the curves, and watchHistory reports it.
func (a *agent) storeUse(ctx context.Context, byRun map[string]history.UseSample, at time.Time, length time.Duration) {
	if len(byRun) == 0 || !a.storingUse.CompareAndSwap(false, true) {
		return
	}
	// The next samples don't wait for the database, since idle jobs are found by them.
	go func() {
		defer a.storingUse.Store(false)
		ctx, cancel := context.WithTimeout(ctx, journal.SampleInterval)
		defer cancel()
		_ = a.history.store.AddUse(ctx, byRun, at, length)
	}()
}

// sampleInterval is longer for more nodes, since a node's stats are large, and short enough for every idle block.
func sampleInterval(config sched.Config, nodes int) time.Duration {
	interval := min(max(10*time.Second, time.Duration(nodes)*time.Second/2), journal.SampleInterval)
	for _, q := range config.Queues {
		if q.Idle != nil {
			interval = min(interval, time.Duration(min(q.Idle.After, q.Idle.Grace)/4*float64(time.Second)))
		}
	}
	return max(interval, time.Second)
}
