package history

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"strconv"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/report/sheet"
)

// tableLimit is how many runs a table has if neither -since nor -limit is given.
const tableLimit = 100

// Command returns "gangctl history".
func Command() cli.Command {
	return cli.Command{
		Name: "history", Args: "[JOB]",
		Summary: "List the jobs that have run, or show one job's attempts.",
		Help: "It lists the jobs that waited or ran at some time in the period, the newest submission first.\n" + timesHelp +
			"\nWithout -namespace or NOMAD_NAMESPACE it covers every namespace that the token may read.\n" +
			"JOB is an ID, or a name: your newest job of that name, or else anybody's.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			c := &historyCommand{connection: connect.ControllerFlags(flags), selection: selectionFlags(flags), limit: -1}
			flags.Func("state", "only the jobs in these states, with commas between: `running|succeeded|failed|cancelled`", c.addStates)
			flags.Func("limit", fmt.Sprintf("list at most this `number` of jobs, or all for 0 (default all, but %d in a table without -since)", tableLimit), c.setLimit)
			flags.Func("run", "in place of JOB, the `ID` of a run, as -json and -csv give it", cli.SetOnce(&c.run))
			return c.execute
		},
	}
}

type historyCommand struct {
	connection *connect.Controller
	*selection
	// limit is -1 unless it is given.
	limit int
	run   string
}

func (c *historyCommand) setLimit(text string) (err error) {
	if c.limit, err = strconv.Atoi(text); err != nil || c.limit < 0 {
		return errors.New("write a whole number, or 0 for all")
	}
	return nil
}

func (c *historyCommand) execute(ctx context.Context, std cli.Streams, args []string) error {
	isOne := len(args) > 0 || c.run != ""
	switch err := c.check(); {
	case err != nil:
		return err
	case len(args) > 1 || len(args) == 1 && c.run != "":
		return errors.New("name one job or one run, or none")
	case isOne && (c.isFiltered() || c.limit >= 0):
		return errors.New("-since, -until, -mine, -user, -queue, -state and -limit are for the list, so name no job")
	}
	client, err := c.connection.Connect(std.Err)
	if err != nil {
		return err
	}
	if isOne {
		return c.showOne(ctx, client, std, args)
	}
	query, err := c.resolve(ctx, client, std.Err)
	if err != nil {
		return err
	}
	if c.limit < 0 && !c.asJSON && !c.asCSV && query.Since.IsZero() {
		c.limit = tableLimit
	}
	if c.limit > 0 {
		// One more tells whether any are left out.
		query.Limit = min(c.limit, report.ListPage-1) + 1
	}
	list := &runList{all: client.History(ctx, query), limit: c.limit}
	switch {
	case c.asJSON:
		err = list.writeJSON(std.Out)
	case c.asCSV:
		err = list.writeCSV(std.Out)
	default:
		err = list.writeTable(std.Out)
	}
	if list.cut {
		fmt.Fprintf(std.Err, "These are the newest %d. For more, give -since, or a higher -limit.\n", c.limit)
	}
	return err
}

// runList writes runs as they come, since there can be millions.
type runList struct {
	all iter.Seq2[report.Run, error]
	// limit counts only if it is positive, and cut says that it has left runs out.
	limit int
	cut   bool
}

// each calls begin before the first run, or at the end if there is none. So nothing is written if the request fails.
func (l *runList) each(begin func(empty bool), write func(*report.Run) error) error {
	count := 0
	for run, err := range l.all {
		if err != nil {
			return err
		}
		if count == 0 {
			begin(false)
		}
		if count++; l.limit > 0 && count > l.limit {
			l.cut = true
			break
		}
		if err := write(&run); err != nil {
			return err
		}
	}
	if count == 0 {
		begin(true)
	}
	return nil
}

// writeJSON writes a list with a run on each line.
func (l *runList) writeJSON(w io.Writer) error {
	before := "[\n"
	err := l.each(func(bool) {}, func(run *report.Run) error {
		text, err := json.Marshal(run)
		if err == nil {
			_, err = fmt.Fprintf(w, "%s%s", before, text)
		}
		before = ",\n"
		return err
	})
	if err != nil {
		return err
	}
	end := "\n]"
	if before == "[\n" {
		end = "[]"
	}
	_, err = fmt.Fprintln(w, end)
	return err
}

func (l *runList) writeCSV(w io.Writer) error {
	table := sheet.New(w)
	err := l.each(func(bool) {
		table.Row("id", "namespace", "name", "run", "user", "user_unverified", "queue", "state", "exit_code", "attempts", "members", "gpus",
			"submitted", "started", "ended", "run_seconds", "booked_gpu_hours", "sampled_gpu_hours", "used_gpu_hours", "failed_indexes", "reason", "command")
	}, func(r *report.Run) error {
		table.Row(r.ID, r.Namespace, r.Name, r.Run, r.User, r.UserUnverified, r.Queue, r.State, r.ExitCode, r.Attempt, r.Size, format.GPUs(r.GPUMilli),
			r.Submitted, r.Started, r.Ended, r.RunSeconds, r.Booked, r.Sampled, r.Used, r.FailedIndexes, r.Reason, commandLine(r.Command))
		return table.Flush()
	})
	if err != nil {
		return err
	}
	return table.Flush()
}

func (l *runList) writeTable(w io.Writer) error {
	t := format.NewTable(w)
	err := l.each(func(empty bool) {
		if empty {
			t.Row("No jobs in the history match.")
			return
		}
		t.Row("ID", "NAMESPACE", "USER", "QUEUE", "STATE", "EXIT CODE", "MEMBERS", "GPUS", "SUBMITTED", "TIME", "GPU-HOURS", "NAME", "REASON")
	}, func(r *report.Run) error {
		t.Row(r.ID, r.Namespace, format.Owner(r.User, r.UserUnverified), r.Queue, r.State, format.UnlessZero(r.ExitCode), r.Size, format.GPUs(r.GPUMilli),
			withZone(r.Submitted), format.Seconds(r.RunSeconds), format.Number(r.Booked), format.Name(&r.Job), r.Reason)
		return nil
	})
	if err != nil {
		return err
	}
	return t.Flush()
}
