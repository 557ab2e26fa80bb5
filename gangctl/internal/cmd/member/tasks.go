package member

import (
	"context"
	"errors"
	"flag"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/member/tasks"
)

// tasksCommand returns "gangctl member tasks".
func tasksCommand() cli.Command {
	return cli.Command{
		Name: "tasks", Args: "-- COMMAND [ARG...]", FlagsFirst: true,
		Summary: "Run COMMAND for one task of an array after another.",
		Help: `The array needs gang_reuse_members. Each task has its own GANG_INDEX, and what it leaves running is killed.
It passes signals on, and exits as COMMAND does once a task fails or the controller has no more for it.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection := connect.ControllerFlags(flags)
			return func(_ context.Context, std cli.Streams, args []string) error {
				if len(args) == 0 {
					return errors.New("give a command")
				}
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				result, err := tasks.Run(client.TaskAsker(), args)
				if err != nil {
					return err
				}
				return endAs(result)
			}
		},
	}
}
