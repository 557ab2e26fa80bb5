package main

import (
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/jobs"
)

func dailyCommands() []cli.Command { return []cli.Command{jobs.Pause(), jobs.Resume(), jobs.Requeue()} }
