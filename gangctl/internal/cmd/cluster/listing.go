// Package cluster has the commands that show the cluster as a whole: gpus and queues.
package cluster

import (
	"context"
	"flag"
	"io"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/format"
)

// fetchAndPrint returns the Setup of a command that fetches something and prints it, as JSON or not.
func fetchAndPrint[T any](fetch func(*remote.Client, context.Context) (T, error), show func(io.Writer, T) error) func(*flag.FlagSet) cli.Action {
	return func(flags *flag.FlagSet) cli.Action {
		connection, asJSON := connect.ControllerFlags(flags), flags.Bool("json", false, "print JSON")
		return func(ctx context.Context, std cli.Streams, _ []string) error {
			client, err := connection.Connect(std.Err)
			if err != nil {
				return err
			}
			answer, err := fetch(client, ctx)
			if err != nil {
				return err
			}
			return format.Print(std.Out, *asJSON, answer, show)
		}
	}
}
