package jobs

import (
	"context"
	"errors"
	"flag"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
)

// Update returns "gangctl update".
func Update() cli.Command {
	return cli.Command{
		Name: "update", Args: "JOB",
		Summary: "Change a job's walltime, priority or queue without restarting it.",
		Help: "The change lasts until the job has ended, or a changed jobspec is submitted.\n" +
			"Only an operator can give a walltime above the queue's max_walltime.\n" + ownJobHelp,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, asJSON := connect.ControllerFlags(flags), flags.Bool("json", false, "print the job as JSON")
			walltime := cli.DurationFlag(flags, "walltime", "longest `time` that an attempt may run, counted from its start and across moves and turns; 0 for no limit")
			priority := flags.Int("priority", 0, "priority, from 1 to 100")
			queue := flags.String("queue", "", "queue")
			maxParallel := flags.Int("max-parallel", 0, "most `members` of an array that run at once; 0 for no limit")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				var update report.Update
				flags.Visit(func(f *flag.Flag) {
					switch f.Name {
					case "walltime":
						update.Walltime = walltime
					case "priority":
						update.Priority = priority
					case "queue":
						update.Queue = queue
					case "max-parallel":
						update.MaxParallel = maxParallel
					}
				})
				if len(args) != 1 || update == (report.Update{}) {
					return errors.New("name one job, and give -walltime, -priority, -queue or -max-parallel")
				}
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				job, err := client.FindOwn(ctx, args[0])
				if err == nil {
					err = checkNotEnded(job)
				}
				if err == nil {
					job, err = client.Update(ctx, remote.KeyOf(job), update)
				}
				if err != nil {
					return err
				}
				return format.Print(std.Out, *asJSON, job, showJob)
			}
		},
	}
}
