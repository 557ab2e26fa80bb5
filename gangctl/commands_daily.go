package main

import (
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/cmd/submit"
)

func dailyCommands() []cli.Command {
	return []cli.Command{submit.Shell(), jobs.Pause(), jobs.Resume(), jobs.Requeue()}
}
