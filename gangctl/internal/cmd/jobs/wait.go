package jobs

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"time"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// statusTimedOut is that of timeout(1).
const statusTimedOut = 124

// Wait returns "gangctl wait".
func Wait() cli.Command {
	return cli.Command{
		Name: "wait", Args: "JOB...",
		Summary: "Wait until jobs have ended, and exit with their result.",
		Help: `It exits with 0 if all succeeded. Otherwise the first that didn't gives the status: the exit
code of its failed command, or else 1.
` + anyJobHelp,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection := connect.ControllerFlags(flags)
			timeout := cli.DurationFlag(flags, "timeout", "give up after this `time`, with status 124; the jobs go on")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				if *timeout < 0 {
					return fmt.Errorf("-timeout is %s: give a length of time, or 0 for no limit", *timeout)
				}
				if *timeout > 0 {
					var cancel context.CancelFunc
					ctx, cancel = context.WithTimeout(ctx, *timeout)
					defer cancel()
				}
				client, jobs, err := findAll(ctx, connection, std, jobToFollow, args)
				if err == nil {
					err = awaitAll(ctx, client, jobs, std.Err)
				}
				if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
					fmt.Fprintf(std.Err, "Timed out after %s: %s\n", *timeout, report.Printable(err.Error()))
					return cli.Exit(statusTimedOut)
				}
				return err
			}
		},
	}
}

func awaitAll(ctx context.Context, client *remote.Client, jobs []*report.Job, notes io.Writer) (result error) {
	for _, job := range jobs {
		err := Await(ctx, client, remote.KeyOf(job), notes, NewWarnings(io.Discard))
		if err != nil && !errors.As(err, new(cli.Exit)) {
			return err
		}
		if result == nil {
			result = err
		}
	}
	return result
}

// Await waits for a job's end, and returns a cli.Exit unless it succeeded. It tells notes
// whenever the job's state or attempt changes, and prints the warnings that come up.
func Await(ctx context.Context, client *remote.Client, key jobspec.Key, notes io.Writer, warnings *Warnings) error {
	printer := progressPrinter{to: notes}
	job, err := client.Follow(ctx, key, func(j *report.Job) bool {
		warnings.Print(j.Warnings...)
		printer.update(*j, time.Now())
		return j.State.Ended()
	})
	if err != nil {
		return err
	}
	return exitFor(job)
}
