// Package launch is gangctl member: what runs inside the members of a gang to serve steps, and
// to start the frameworks that need more than variables.
package launch

import (
	"context"
	"errors"
	"flag"
	"os"
	"path/filepath"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/loginshell"
	"caravan/gangctl/internal/member/member"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/member/tee"
)

// Command returns gangctl member.
func Command() cli.Command {
	const roles = "Run the same line on every member, or leave COMMAND out on those that only work.\nAll members end when COMMAND does."
	return cli.Command{
		Name:    "member",
		Summary: "Commands for the members of a gang to run.",
		Sub: []cli.Command{
			leaf("serve", "[COMMAND [ARG...]]", "Run COMMAND on rank 0, while all members serve its steps.", roles, serve),
			leaf("mpi", "[COMMAND [ARG...]]", "Run COMMAND as one MPI world over all members.",
				"It has a process for each GPU, or else for each member. A COMMAND that is mpirun or mpiexec runs as typed.\n"+roles, mpi),
			leaf("ray", "[COMMAND [ARG...]]", "Run a Ray head and COMMAND on rank 0, and Ray workers on the others.", roles, ray),
			leaf("spark", "[COMMAND [ARG...]]", "Run a Spark master and COMMAND on rank 0, and Spark workers on the others.", roles, spark),
			leaf("rsh", "HOST COMMAND...", "Run shell text on another member, in place of ssh.",
				"HOST is gang-RANK, or an address that only one member has. The member must be serving.", rsh),
			tee.Command(),
		},
	}
}

// launcher is one call of a subcommand.
type launcher struct {
	gang *member.Gang
	env  step.Env
	std  cli.Streams
	args []string
}

func leaf(name, args, summary, help string, run func(context.Context, *launcher) error) cli.Command {
	return cli.Command{
		Name: name, Args: args, Summary: summary, Help: help, FlagsFirst: true,
		Setup: func(*flag.FlagSet) cli.Action {
			return func(ctx context.Context, std cli.Streams, args []string) error {
				env := withSelfOnPath(loginshell.With(os.Environ()))
				gang, err := member.Load(env)
				if err != nil {
					return err
				}
				if len(gang.Workers) == 0 {
					return errors.New("the gang has no ranked member")
				}
				return run(ctx, &launcher{gang: gang, env: env, std: std, args: args})
			}
		},
	}
}

// withSelfOnPath lets scripts and mpirun find gangctl by its name.
func withSelfOnPath(env step.Env) step.Env {
	self, err := os.Executable()
	if err != nil || env.Get("PATH") == "" {
		return env
	}
	return env.With("PATH=" + env.Get("PATH") + string(os.PathListSeparator) + filepath.Dir(self))
}
