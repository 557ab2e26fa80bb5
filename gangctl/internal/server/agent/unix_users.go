package agent

import (
	"context"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/report"
)

// vouchForUnixUsers runs for one term.
func (a *agent) vouchForUnixUsers(context.Context, *loop.Controller) {}

func (a *agent) unixUsersHealth() *report.UnixUsersHealth { return nil }
