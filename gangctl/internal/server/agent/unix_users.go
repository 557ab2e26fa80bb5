package agent

import (
	"context"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/server/prover"
)

// vouchForUnixUsers runs for one term.
func (a *agent) vouchForUnixUsers(ctx context.Context, c *loop.Controller) {
	prover.Run(ctx, c.State, a.client, a.log)
}

func (a *agent) unixUsersHealth() *report.UnixUsersHealth {
	settings := &a.config.Load().UnixUsers
	if !settings.Enabled {
		return nil
	}
	return &report.UnixUsersHealth{PublicKey: settings.Key.Public().String(), AllowDispatch: settings.AllowDispatch}
}
