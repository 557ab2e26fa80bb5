package main

import "caravan/gangctl/internal/cmd/cli"

func historyCommands() []cli.Command { return nil }
