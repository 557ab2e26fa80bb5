package jobs

import (
	"context"
	"flag"
	"fmt"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/jobfile"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

// Run returns "gangctl run".
func Run() cli.Command {
	return cli.Command{
		Name: "run", Args: "FILE",
		Summary: "Submit a jobspec, adding the hold if it lacks one, and follow it.",
		Help: `It follows a batch job to its end, and a service until it runs. It exits with 0 if the job
succeeded or runs, and with 1 otherwise. Interrupting it leaves the job alone.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, file := connect.ControllerFlags(flags), jobfile.Flags(flags)
			detach := flags.Bool("detach", false, "print the job's ID and return at once")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				job, source, err := file.Read(ctx, client, std, args)
				if err != nil {
					return err
				}
				if job.Spec.Problem != nil {
					return fmt.Errorf("%s: the job is invalid: %w", args[0], job.Spec.Problem)
				}
				warnings := NewWarnings(std.Err)
				if err := Register(ctx, client, nomad.Submission{Job: job, Source: source}, warnings); err != nil {
					return err
				}
				if *detach {
					_, err := fmt.Fprintln(std.Out, job.ID)
					return err
				}
				endless := job.Spec.Service() || job.Spec.Source.Periodic != nil || job.Spec.Source.ParameterizedJob != nil
				printer := progressPrinter{to: std.Out, everyReason: true}
				last, err := client.Follow(ctx, job.Key, func(j *report.Job) bool {
					warnings.Print(j.Warnings...)
					printer.update(*j, time.Now())
					return j.State.Ended() || endless && j.RunsOn()
				})
				if err == nil && last.State != report.Succeeded && last.State != report.Running {
					err = cli.Exit(1)
				}
				return err
			}
		},
	}
}
