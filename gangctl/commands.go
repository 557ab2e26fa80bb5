package main

import (
	"context"
	"flag"
	"fmt"

	"caravan/gangctl/internal/cmd/agent"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/cluster"
	"caravan/gangctl/internal/cmd/dev"
	"caravan/gangctl/internal/cmd/doctor"
	"caravan/gangctl/internal/cmd/history"
	"caravan/gangctl/internal/cmd/jobs"
	"caravan/gangctl/internal/cmd/member"
	"caravan/gangctl/internal/cmd/parallel"
	"caravan/gangctl/internal/cmd/reserve"
	"caravan/gangctl/internal/cmd/sim"
	"caravan/gangctl/internal/cmd/slurm"
	"caravan/gangctl/internal/cmd/submit"
	"caravan/internal/version"
)

func root() cli.Command {
	return cli.Command{
		Name:    "gangctl",
		Summary: "Shared GPUs and all-or-nothing jobs for Nomad.",
		Sub: []cli.Command{
			submit.Command(),
			jobs.Run(),
			jobs.Status(),
			jobs.Logs(),
			jobs.Wait(),
			jobs.Cancel(),
			jobs.Exec(),
			jobs.Plan(),
			jobs.Update(),
			submit.Shell(),
			jobs.Pause(),
			jobs.Resume(),
			jobs.Requeue(),
			history.Rerun(),
			history.Command(),
			cluster.GPUs(),
			cluster.Queues(),
			reserve.Command(),
			history.Usage(),
			agent.Command(),
			sim.Command(),
			dev.Command(),
			doctor.Command(),
			parallel.Command(),
			slurm.Command(),
			member.Command(slurm.Names()),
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
