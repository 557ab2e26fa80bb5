package jobs

import (
	"context"
	"errors"
	"flag"
	"fmt"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/report"
)

// Cancel returns "gangctl cancel".
func Cancel() cli.Command {
	return cli.Command{
		Name: "cancel", Args: "JOB...",
		Summary: "Stop jobs, whether they wait or run.",
		Help: `Members get their kill signal and their time to exit, for which it doesn't wait. A job that has
ended is left as it is. JOB is an ID, or a name for its newest job.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection := connect.ControllerFlags(flags)
			return func(ctx context.Context, std cli.Streams, args []string) error {
				client, jobs, err := findAll(ctx, connection, std, args)
				for _, job := range jobs {
					if job.State.Ended() && job.State != report.Invalid {
						fmt.Fprintln(std.Out, cli.Printable(fmt.Sprintf("%s had already ended: %s", job.ID, job.State)))
					} else if errStop := client.Nomad.Cancel(ctx, remote.KeyOf(job)); errStop != nil {
						err = errors.Join(err, errStop)
					} else {
						fmt.Fprintln(std.Out, cli.Printable(job.ID+" is cancelled"))
					}
				}
				return err
			}
		},
	}
}
