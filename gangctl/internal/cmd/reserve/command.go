// Package reserve has "gangctl reserve", which makes, lists and deletes advance reservations.
package reserve

import (
	"context"
	"errors"
	"flag"
	"fmt"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/format"
)

// Command returns "gangctl reserve".
func Command() cli.Command {
	return cli.Command{
		Name: "reserve", Summary: "Book nodes or GPUs for a time: for a queue, some users or maintenance.",
		Sub: []cli.Command{createCommand(), listCommand(), deleteCommand()}, Default: "list",
	}
}

func listCommand() cli.Command {
	return cli.Command{
		Name: "list", Summary: "Show the reservations that haven't ended.",
		Help: "START and END are the present or the next time, in the reservation's own zone.\n" +
			"IN THE WAY counts the running jobs of others that no walltime ends before that time.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, asJSON := connect.ControllerFlags(flags), flags.Bool("json", false, "print JSON")
			return func(ctx context.Context, std cli.Streams, _ []string) error {
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				list, err := client.Reservations(ctx)
				if err != nil {
					return err
				}
				return format.Print(std.Out, *asJSON, list, show)
			}
		},
	}
}

func deleteCommand() cli.Command {
	return cli.Command{
		Name: "delete", Args: "NAME...", Summary: "End reservations at once.", Help: "It needs an operator's token. The jobs that run in them go on.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, asJSON := connect.ControllerFlags(flags), flags.Bool("json", false, "print the names of the deleted ones as JSON")
			return func(ctx context.Context, std cli.Streams, names []string) error {
				if len(names) == 0 {
					return errors.New("name a reservation: gangctl reserve list shows them")
				}
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				deleted := []string{}
				for _, name := range names {
					if errDelete := client.DeleteReservation(ctx, name); errDelete != nil {
						err = errors.Join(err, errDelete)
						continue
					}
					deleted = append(deleted, name)
					if !*asJSON {
						fmt.Fprintln(std.Out, name, "is deleted")
					}
				}
				if *asJSON {
					return errors.Join(err, cli.PrintJSON(std.Out, deleted))
				}
				return err
			}
		},
	}
}
