package jobs

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"

	"caravan/gangctl/internal/client/logs"
	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/report"
)

// Logs returns "gangctl logs".
func Logs() cli.Command {
	return cli.Command{
		Name: "logs", Args: "JOB",
		Summary: "Print the output of all members, each line with its rank.",
		Help: `Their standard output and standard error go to this command's. Earlier attempts come first.
Where Nomad no longer has a failed member's output, it prints the end that the history has kept.
` + anyJobHelp,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, o := connect.ControllerFlags(flags), logs.Options{}
			flags.BoolVar(&o.Follow, "f", false, "follow the job to its end, through restarts and new members")
			flags.IntVar(&o.Rank, "rank", logs.AllRanks, "only the member with this `rank`")
			flags.StringVar(&o.Task, "task", "", "only this `task` (default: the main ones)")
			flags.BoolVar(&o.Latest, "latest", false, "leave out the attempts before the current one")
			flags.IntVar(&o.Tail, "tail", logs.AllLines, "start at the last `lines` of each output")
			flags.BoolVar(&o.NoPrefix, "no-prefix", false, "leave out the ranks")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				switch {
				case len(args) != 1:
					return errors.New("name one job")
				case o.Tail < logs.AllLines:
					return fmt.Errorf("-tail is %d: give a number of lines", o.Tail)
				}
				find := anyJob
				if o.Follow {
					find = jobToFollow
				}
				client, jobs, err := findAll(ctx, connection, std, find, args)
				if err != nil {
					return err
				}
				job := jobs[0]
				// The ranks of an array are its indexes, which need not be consecutive.
				isArray := job.Parts != nil || len(job.FailedMembers) > 0
				if o.Rank < logs.AllRanks || job.Size > 0 && o.Rank >= job.Size && !isArray {
					return fmt.Errorf("%s has the ranks 0 to %d, and not %d", job.ID, job.Size-1, o.Rank)
				}
				return printLogs(ctx, client, job, o, std)
			}
		},
	}
}

func printLogs(ctx context.Context, client *remote.Client, job *report.Job, o logs.Options, std cli.Streams) (err error) {
	key, merger := remote.KeyOf(job), logs.NewMerger(client.Nomad.API(), o, std.Out, std.Err, cli.LinePrinter(std.Err))
	switch {
	case job.State.Ended() && client.Collected(ctx, key):
		// Its allocations have gone with it.
	case o.Follow:
		if job, err = client.Follow(ctx, key, func(j *report.Job) bool { return merger.Read(ctx, j) }); err != nil {
			return err
		}
	default:
		merger.Read(ctx, job)
	}
	merger.ReadKept(ctx, job, func(ctx context.Context) ([]report.Output, error) { return client.KeptOutput(ctx, job) })
	return cmp.Or(ctx.Err(), merger.Close(job))
}
