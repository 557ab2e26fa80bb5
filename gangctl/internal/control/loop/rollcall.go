package loop

import (
	"context"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/nomad"
)

const (
	// reportInterval is how often a client tells Nomad's servers of its new allocations.
	reportInterval = time.Second
	// A roll call is for gangs of up to mostCalled members, and mostRollCalls run at a time.
	mostCalled    = 64
	mostRollCalls = 2
)

// callRolls asks the clients of each newly placed gang whether they have their members, which
// opens the gate most of a second before their own reports would. It waits for none of them.
func (c *Controller) callRolls(ctx context.Context) {
	for _, g := range c.gangs {
		if g.called || c.rollCalls == mostRollCalls {
			continue
		}
		members, present := g.UnreportedAllocs(), g.SeenOnClient
		if len(members) == 0 || len(members) > mostCalled {
			continue
		}
		g.called = true
		c.rollCalls++
		go func() {
			err := c.callRoll(ctx, members)
			_ = c.ask(ctx, func() { // It fails only when the term is over.
				if c.rollCalls--; err != nil {
					return
				}
				for _, alloc := range members {
					present[alloc.ID] = true
				}
				c.wakeAt(time.Now())
			})
		}()
	}
}

func (c *Controller) callRoll(ctx context.Context, members []*nomad.Alloc) error {
	ctx, cancel := context.WithTimeout(ctx, reportInterval)
	defer cancel()
	return each(ctx, members, func(ctx context.Context, alloc *nomad.Alloc) error {
		for !c.client.OnClient(ctx, alloc) && ctx.Err() == nil {
			backoff.Sleep(ctx, reportInterval/20)
		}
		return ctx.Err()
	})
}
