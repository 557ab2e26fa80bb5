package main

import "caravan/gangctl/internal/cmd/cli"

func dailyCommands() []cli.Command { return nil }
