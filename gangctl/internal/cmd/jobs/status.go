package jobs

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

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
		Help:    "Without -namespace or NOMAD_NAMESPACE it shows every namespace that the token may read.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, asJSON := connect.ControllerFlags(flags), flags.Bool("json", false, "print JSON")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				client, err := connection.Connect(std.Err)
				switch {
				case err != nil:
					return err
				case len(args) > 1:
					return errors.New("name one job, or none")
				case len(args) == 1:
					job, err := client.Find(ctx, args[0])
					if err != nil {
						return err
					}
					return format.Print(std.Out, *asJSON, job, showJob)
				}
				jobs, err := client.Jobs(ctx)
				if err != nil {
					return err
				}
				return format.Print(std.Out, *asJSON, jobs, showJobs)
			}
		},
	}
}

func showJobs(w io.Writer, jobs []report.Job) error {
	if len(jobs) == 0 {
		_, err := fmt.Fprintln(w, "No held jobs.")
		return err
	}
	t := format.NewTable(w)
	t.Row("ID", "NAMESPACE", "QUEUE", "PRIORITY", "STATE", "MEMBERS", "GPUS", "POSITION", "EXPECTED START", "REASON")
	for _, job := range jobs {
		t.Row(job.ID, job.Namespace, job.Queue, job.Priority, job.State, job.Size, format.GPUs(job.GPUMilli),
			unlessZero(job.Position), format.Time(job.ExpectedStart), job.Reason)
	}
	err := t.Flush()
	showWarnings(w, jobs)
	return err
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
		fmt.Fprintln(w, cli.Printable("Warning: "+named+": "+warning))
	}
}

func showJob(w io.Writer, job *report.Job) error {
	walltime := ""
	if job.WalltimeSeconds > 0 {
		walltime = time.Duration(job.WalltimeSeconds * float64(time.Second)).String()
	}
	t := format.NewTable(w)
	for _, field := range [][2]string{
		{"ID", job.ID}, {"Namespace", job.Namespace}, {"State", string(job.State)}, {"Reason", job.Reason},
		{"Exit code", unlessZero(job.ExitCode)},
		{"Queue", job.Queue}, {"Priority", unlessZero(job.Priority)}, {"Position", unlessZero(job.Position)},
		{"Expected start", format.Time(job.ExpectedStart)}, {"Attempt", unlessZero(job.Attempt)}, {"Restarts", unlessZero(job.Restarts)},
		{"Walltime", walltime}, {"Submitted", format.Time(job.Submitted)}, {"Started", format.Time(job.Started)}, {"Ended", format.Time(job.Ended)},
	} {
		if field[1] != "" {
			t.Row(field[0], "= "+field[1])
		}
	}
	if len(job.Members) > 0 {
		t.Row()
		t.Row("RANK", "GROUP", "NODE", "ALLOCATION", "STATUS", "GPUS")
		for _, m := range job.Members {
			t.Row(m.Rank, m.Group, m.Node, fmt.Sprintf("%.8s", m.AllocID), m.Status, formatShares(m.GPUs))
		}
	}
	if len(job.Attempts) > 1 || len(job.Attempts) == 1 && !job.State.Ended() {
		t.Row()
		t.Row("ATTEMPT", "STARTED", "ENDED", "REASON")
		for _, a := range job.Attempts {
			t.Row(a.Attempt, format.Time(a.Started), format.Time(a.Ended), a.Reason)
		}
	}
	err := t.Flush()
	showWarnings(w, []report.Job{*job})
	return err
}

func formatShares(list []report.Share) string {
	texts := make([]string, len(list))
	for i, share := range list {
		texts[i] = fmt.Sprintf("%d milli of %s", share.Milli, share.UUID)
	}
	return strings.Join(texts, ", ")
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}
