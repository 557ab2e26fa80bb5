package member

import (
	"context"
	"errors"
	"flag"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/tee"
)

// teeCommand returns "gangctl member tee".
func teeCommand() cli.Command {
	return cli.Command{
		Name: "tee", Args: "FILE -- COMMAND [ARG...]",
		Summary: "Run COMMAND, and append its output to FILE as well.",
		Help:    "It passes signals on, and exits as COMMAND does. If FILE can't be written later on, COMMAND runs on.",
		Setup: func(*flag.FlagSet) cli.Action {
			return func(_ context.Context, std cli.Streams, args []string) error {
				if len(args) < 2 {
					return errors.New("give a file and a command")
				}
				status, err := tee.Run(args[0], args[1:], std.In, std.Out, std.Err)
				if err != nil {
					return err
				}
				return cli.Exit(status)
			}
		},
	}
}
