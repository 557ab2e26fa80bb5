package jobs

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
)

// Status returns "gangctl status".
func Status() cli.Command {
	return cli.Command{
		Name: "status", Args: "[JOB]",
		Summary: "Show the queue, or one job.",
		Help:    "Without -namespace or NOMAD_NAMESPACE it shows every namespace that the token may read.\n" + anyJobHelp,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, asJSON := connect.ControllerFlags(flags), flags.Bool("json", false, "print JSON")
			chosen := filterFlags(flags, allStates)
			return func(ctx context.Context, std cli.Streams, args []string) error {
				client, err := connection.Connect(std.Err)
				switch {
				case err != nil:
					return err
				case len(args) > 1:
					return errors.New("name one job, or none")
				case len(args) == 1 && chosen.isSet():
					return errors.New("-mine, -user, -queue and -state filter the list, so name no job")
				case len(args) == 1:
					job, err := client.Find(ctx, args[0])
					if err != nil {
						return err
					}
					return format.Print(std.Out, *asJSON, job, showJob)
				}
				jobs, err := chosen.list(ctx, client)
				if err != nil {
					return err
				}
				if len(jobs) == 0 && chosen.isSet() && !*asJSON {
					_, err := fmt.Fprintln(std.Out, "No Caravan jobs match.")
					return err
				}
				return format.Print(std.Out, *asJSON, jobs, showJobs)
			}
		},
	}
}

func showJobs(w io.Writer, jobs []report.Job) error {
	if len(jobs) == 0 {
		_, err := fmt.Fprintln(w, "No Caravan jobs.")
		return err
	}
	t := format.NewTable(w)
	t.Row("ID", "NAMESPACE", "QUEUE", "PRIORITY", "STATE", "MEMBERS", "GPUS", "USER", "TIME", "POSITION", "EXPECTED START", "NAME", "REASON")
	for _, job := range jobs {
		if job.Launcher != "" {
			job.Size, job.GPUMilli = 0, 0 // Those of each launch would pass for its own.
		}
		t.Row(job.ID, job.Namespace, job.Queue, job.Priority, shownState(&job), job.Size, format.GPUs(job.GPUMilli), format.Owner(job.User, job.UserUnverified), format.Seconds(job.RunSeconds),
			format.UnlessZero(job.Position), expectedStart(&job), format.Name(&job), cmp.Or(job.Reason, address(&job)))
	}
	err := t.Flush()
	showWarnings(w, jobs)
	return err
}

func expectedStart(job *report.Job) string {
	if job.MayStartLater {
		return format.Time(job.ExpectedStart) + " or later"
	}
	return format.Time(job.ExpectedStart)
}

// showWarnings prints each warning once, with the IDs of the jobs that have it.
func showWarnings(w io.Writer, jobs []report.Job) {
	const mostNamed = 3
	var order []string
	ids := map[string][]string{}
	for _, job := range jobs {
		for _, warning := range job.Warnings {
			if len(jobs) > 1 && job.State.Ended() && strings.HasPrefix(warning, report.MembersShareNode) {
				continue // It is of no more use, and the job's own status still has it.
			}
			if ids[warning] == nil {
				order = append(order, warning)
			}
			ids[warning] = append(ids[warning], job.ID)
		}
	}
	for _, warning := range order {
		count := len(ids[warning])
		named := strings.Join(ids[warning][:min(count, mostNamed)], ", ")
		if count > mostNamed {
			named += fmt.Sprintf(" and %d more", count-mostNamed)
		}
		fmt.Fprintln(w, report.Printable("Warning: "+named+": "+warning))
	}
}
