package jobs

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"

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
ended is left as it is. ` + ownJobHelp + `
In place of jobs it takes -mine or -user, which -queue and -state can narrow.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, chosen := connect.ControllerFlags(flags), filterFlags(flags, cancellableStates)
			indexes := indexFlag(flags)
			return func(ctx context.Context, std cli.Streams, args []string) error {
				switch {
				case chosen.isSet() && len(args) > 0:
					return errors.New("name jobs, or choose them with -mine, -user, -queue and -state, but not both")
				case *indexes != nil:
					return changeTasks(ctx, connection, std, args, report.RouteCancelTasks, *indexes, "is cancelled")
				case chosen.isSet():
					return cancelChosen(ctx, connection, std, chosen)
				}
				client, jobs, err := findAll(ctx, connection, std, (*remote.Client).FindToCancel, args)
				for _, job := range jobs {
					err = errors.Join(err, cancel(ctx, client, std, job))
				}
				return err
			}
		},
	}
}

func cancelChosen(ctx context.Context, connection *connect.Controller, std cli.Streams, chosen *filter) error {
	if !chosen.mine && chosen.user == "" {
		return errors.New("say whose jobs to cancel, with -mine or -user")
	}
	client, err := connection.Connect(std.Err)
	if err != nil {
		return err
	}
	jobs, err := chosen.list(ctx, client)
	if err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(job report.Job) bool { return !slices.Contains(cancellableStates, job.State) })
	if len(jobs) == 0 {
		fmt.Fprintln(std.Err, "There are no such jobs to cancel.")
	}
	// Those that wait go first, or they would start in the room of those that ran.
	for _, job := range slices.Backward(jobs) {
		if ctx.Err() != nil {
			return errors.Join(err, fmt.Errorf("interrupted before %s", job.ID))
		}
		err = errors.Join(err, cancel(ctx, client, std, &job))
	}
	return err
}

func cancel(ctx context.Context, client *remote.Client, std cli.Streams, job *report.Job) error {
	if !slices.Contains(cancellableStates, job.State) {
		fmt.Fprintln(std.Out, report.Printable(fmt.Sprintf("%s had already ended: %s", job.ID, job.State)))
		return nil
	}
	if err := client.Cancel(ctx, remote.KeyOf(job), ""); err != nil {
		return fmt.Errorf("%s: %w", job.ID, err)
	}
	fmt.Fprintln(std.Out, report.Printable(job.ID+" is cancelled"))
	return nil
}
