// Package member is the command "gangctl member", which jobs run inside their allocations.
package member

import (
	"context"
	"errors"
	"flag"
	"os"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/launch"
	"caravan/gangctl/internal/member/loginshell"
)

// Command returns gangctl member. slurmCommands are the names under which gangctl is one of Slurm's commands.
func Command(slurmCommands []string) cli.Command {
	const roles = "Run the same line on every member, or leave COMMAND out on those that only work.\nAll members end when COMMAND does."
	return cli.Command{
		Name:    "member",
		Summary: "Commands for the members of a gang to run.",
		Sub: []cli.Command{
			launchCommand("serve", "[COMMAND [ARG...]]", "Run COMMAND on rank 0, while all members serve its steps.", roles, (*launch.Launcher).Serve),
			launchCommand("mpi", "[COMMAND [ARG...]]", "Run COMMAND as one MPI world over all members.",
				"It has a process for each GPU, or else for each member. A COMMAND that is mpirun or mpiexec runs as typed.\n"+roles, (*launch.Launcher).MPI),
			launchCommand("ray", "[COMMAND [ARG...]]", "Run a Ray head and COMMAND on rank 0, and Ray workers on the others.", roles, (*launch.Launcher).Ray),
			launchCommand("spark", "[COMMAND [ARG...]]", "Run a Spark master and COMMAND on rank 0, and Spark workers on the others.", roles, (*launch.Launcher).Spark),
			launchCommand("rsh", "HOST COMMAND...", "Run shell text on another member, in place of ssh.",
				"HOST is gang-RANK, or an address that only one member has. The member must be serving.", (*launch.Launcher).RemoteShell),
			batchCommand(slurmCommands),
			enterCommand(),
			tasksCommand(),
			teeCommand(),
		},
	}
}

// launchCommand returns a subcommand that calls one method of a Launcher.
func launchCommand(name, args, summary, help string, run func(*launch.Launcher, context.Context) error) cli.Command {
	return cli.Command{
		Name: name, Args: args, Summary: summary, Help: help, FlagsFirst: true,
		Setup: func(*flag.FlagSet) cli.Action {
			return func(ctx context.Context, std cli.Streams, args []string) error {
				launcher, err := launch.New(loginshell.With(os.Environ()), std.In, std.Out, std.Err, args)
				if err != nil {
					return err
				}
				err = run(launcher, ctx)
				if status := launch.ExitStatus(0); errors.As(err, &status) {
					return cli.Exit(status)
				}
				return err
			}
		},
	}
}
