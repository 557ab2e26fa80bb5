package loop

import (
	"context"
	"errors"
	"time"

	"caravan/gangctl/internal/config"
)

// Look calls a function between two cycles, once the controller has seen Nomad's state up to a
// Raft index, or has had two seconds to. So a user who has just submitted a job sees it.
func (c *Controller) Look(ctx context.Context, index uint64, look func(View)) error {
	patience := time.After(2 * time.Second)
	for {
		var behind chan struct{}
		err := c.ask(ctx, func() {
			if c.mirror.Index < index {
				behind = c.cycled
			} else {
				look(View{c})
			}
		})
		if behind == nil {
			return err
		}
		select {
		case <-behind:
		case <-patience:
			index = 0
		}
	}
}

// Reconfigure replaces the config, or changes nothing.
func (c *Controller) Reconfigure(ctx context.Context, cfg *config.Config) (err error) {
	errAsk := c.ask(ctx, func() {
		if err = c.scheduler.Reconfigure(cfg.Sched); err == nil {
			c.config, c.queueFor = cfg, cfg.Sched.QueueFinder()
			c.describeNodes()
			c.wakeAt(time.Now())
			c.takeSnapshot()
		}
	})
	return errors.Join(errAsk, err)
}

// SetUtilisation says how busy each GPU is from now on, from 0 to 1, by UUID.
func (c *Controller) SetUtilisation(ctx context.Context, busy map[string]float64) error {
	return c.ask(ctx, func() { c.books.busy = busy })
}
