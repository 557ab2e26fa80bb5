package main

import (
	"context"
	"flag"
	"fmt"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/commands"
	"caravan/gangctl/internal/cmd/dev"
	"caravan/gangctl/internal/cmd/doctor"
	"caravan/gangctl/internal/cmd/parallel"
	"caravan/gangctl/internal/cmd/submit"
	"caravan/gangctl/internal/member/launch"
	"caravan/gangctl/internal/server/agent"
	"caravan/gangctl/internal/sim"
	"caravan/internal/version"
)

func root() cli.Command {
	return cli.Command{
		Name:    "gangctl",
		Summary: "Shared GPUs and all-or-nothing jobs for Nomad.",
		Sub: []cli.Command{
			submit.Command(),
			commands.Run(),
			commands.Status(),
			commands.Logs(),
			commands.Wait(),
			commands.Cancel(),
			commands.Exec(),
			commands.Plan(),
			commands.Update(),
			commands.GPUs(),
			commands.Queues(),
			commands.Usage(),
			agent.Command(),
			sim.Command(),
			dev.Command(),
			doctor.Command(),
			parallel.Command(),
			launch.Command(),
			cli.Completion("gangctl"),
			versionCommand(),
		},
	}
}

func versionCommand() cli.Command {
	return cli.Command{
		Name:    "version",
		Summary: "Print the version.",
		Setup: func(*flag.FlagSet) cli.Action {
			return func(_ context.Context, std cli.Streams, _ []string) error {
				_, err := fmt.Fprintln(std.Out, "Caravan v"+version.Number)
				return err
			}
		},
	}
}
