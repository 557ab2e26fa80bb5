package loop

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
)

// Reconfigure replaces the config, or changes nothing. The next state that is published has the new one.
func (c *Controller) Reconfigure(ctx context.Context, cfg *config.Config) error {
	return c.workers.ask(ctx, func(reply func(error)) { c.replyAfterCycle(reply, c.decider.reconfigure(cfg)) })
}

// replyAfterCycle holds a reply back until a state is published that shows what the request has done.
func (c *core) replyAfterCycle(reply func(error), err error) {
	c.replies = append(c.replies, func() { reply(err) })
}

// Inspect reads the state from Nomad once, without a running controller. It writes nothing, and has no decision.
func Inspect(ctx context.Context, cfg *config.Config, client *nomad.Client) (*state.State, error) {
	c, err := New(cfg, client, hclog.NewNullLogger(), nil)
	if err != nil {
		return nil, err
	}
	c.jobs.Offline = true
	if err := c.load(ctx); err != nil {
		return nil, err
	}
	if _, err := c.loadDirectory(ctx); err != nil {
		return nil, err
	}
	if err := c.jobs.mirror.List(ctx, client, c.jobs.retention); err != nil {
		return nil, err
	}
	changed := c.jobs.observe(time.Now(), c.endings.Endings())
	for _, j := range changed {
		j.Record = j.ExpectedRecord()
	}
	for _, j := range changed {
		if j.HasSpec() {
			j.Description = snapshot.Describe(&c.jobs.State, j)
		}
	}
	c.decider.takeSnapshot()
	c.statistics.account()
	c.jobs.Scheduler = c.decider.scheduler
	return c.jobs.freeze(), nil
}
