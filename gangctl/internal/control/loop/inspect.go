package loop

import (
	"context"

	"github.com/hashicorp/go-hclog"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/nomad"
)

// Inspect reads the state from Nomad once, without a running controller. It writes nothing.
func Inspect(ctx context.Context, cfg *config.Config, client *nomad.Client) (View, error) {
	c, err := New(cfg, client, hclog.NewNullLogger(), nil)
	if err != nil {
		return View{}, err
	}
	c.offline = true
	if err := c.load(ctx); err != nil {
		return View{}, err
	}
	if err := c.mirror.List(ctx, client); err != nil {
		return View{}, err
	}
	c.observe()
	for _, g := range c.gangs {
		g.Record = g.ExpectedRecord()
	}
	c.takeSnapshot()
	return View{c}, nil
}
