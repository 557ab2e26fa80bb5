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

// Pause returns "gangctl pause".
func Pause() cli.Command {
	return changeCommand("pause", report.RoutePause, report.RoutePauseTasks, "is paused", "Keep jobs from starting until they are resumed.",
		"A paused job keeps its age, and the jobs that depend on it go on waiting.")
}

// Resume returns "gangctl resume".
func Resume() cli.Command {
	return changeCommand("resume", report.RouteResume, report.RouteResumeTasks, "is resumed", "Let paused jobs start again.",
		"Each goes back in line, with the age that it has had since its submission.")
}

// Requeue returns "gangctl requeue".
func Requeue() cli.Command {
	return changeCommand("requeue", report.RouteRequeue, report.RouteRequeueTasks, "is requeued", "Stop running jobs, and put them back in line.",
		"Each starts again as a new attempt, which uses up no restart.")
}

// changeCommand returns a command that posts to a route for each job, and prints done after the ID.
func changeCommand(name, route, tasksRoute, done, summary, help string) cli.Command {
	return cli.Command{
		Name: name, Args: "JOB...", Summary: summary, Help: help + "\n" + ownJobHelp,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, indexes := connect.ControllerFlags(flags), indexFlag(flags)
			return func(ctx context.Context, std cli.Streams, args []string) error {
				if *indexes != nil {
					return changeTasks(ctx, connection, std, args, tasksRoute, *indexes, done)
				}
				client, jobs, err := findAll(ctx, connection, std, ownJob, args)
				for _, job := range jobs {
					errChange := checkNotEnded(job)
					if errChange == nil {
						errChange = client.Change(ctx, route, remote.KeyOf(job))
					}
					switch {
					case errChange == nil:
						fmt.Fprintln(std.Out, report.Printable(job.ID+" "+done))
					case errors.Is(errChange, remote.ErrOldController):
						return remote.ErrOldController
					default:
						err = errors.Join(err, fmt.Errorf("%s: %w", job.ID, errChange))
					}
				}
				return err
			}
		},
	}
}
