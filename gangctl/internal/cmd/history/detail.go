package history

import (
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/report/sheet"
)

// showOne prints the run of -run, or else the newest of the job in args.
func (c *historyCommand) showOne(ctx context.Context, client *remote.Client, std cli.Streams, args []string) error {
	run, err := c.findRun(ctx, client, args)
	if err != nil {
		return err
	}
	if run.DerivedLeftOut > 0 {
		fmt.Fprintf(std.Err, "The attempts of %d more members are left out here, and count in the sums.\n", run.DerivedLeftOut)
	}
	if c.asCSV {
		return writeBookings(std.Out, run)
	}
	return format.Print(std.Out, c.asJSON, run, showRun)
}

func (c *historyCommand) findRun(ctx context.Context, client *remote.Client, args []string) (*report.Run, error) {
	if c.run != "" {
		return client.HistoryRunByID(ctx, c.run)
	}
	job, err := client.Find(ctx, args[0])
	if err != nil {
		return nil, err
	}
	run, err := client.HistoryRun(ctx, remote.KeyOf(job))
	if err != nil && client.IsLauncher(ctx, remote.KeyOf(job)) {
		return nil, fmt.Errorf("%s is periodic or parameterized, so only its launches run: gangctl history lists them, with IDs that begin with %[1]s/", job.ID)
	}
	if err != nil && !job.State.Ended() && job.Started.IsZero() {
		return nil, fmt.Errorf("%w; it is %s, and a job enters the history when it starts or ends", err, job.State)
	}
	return run, err
}

func showRun(w io.Writer, run *report.Run) error {
	t := format.NewTable(w)
	for _, field := range [][2]string{
		{"ID", run.ID}, {"Namespace", run.Namespace}, {"Name", run.Name}, {"Run", run.Run}, {"User", format.Owner(run.User, run.UserUnverified)}, {"Queue", run.Queue},
		{"Billed to", billedQueues(run)},
		{"Command", commandLine(run.Command)}, {"State", string(run.State)}, {"Reason", run.Reason}, {"Exit code", format.UnlessZero(run.ExitCode)},
		{"Failed indexes", run.FailedIndexes}, {"Submitted", withZone(run.Submitted)}, {"Started", unlessNever(run.Started)}, {"Ended", unlessNever(run.Ended)},
		{"Time run", format.Seconds(run.RunSeconds)}, {"Booked GPU-hours", format.Number(run.Booked)}, {"Used GPU-hours", usedHours(run.GPUHours)},
	} {
		if field[1] != "" {
			t.Row(field[0], "= "+field[1])
		}
	}
	section(t, run.Attempts, []any{"ATTEMPT", "STARTED", "ENDED", "CAUSE", "REASON"}, func(a report.Attempt) []any {
		return []any{a.Attempt, format.Time(a.Started), format.Time(a.Ended), a.Cause, a.Reason}
	})
	section(t, run.Bookings, []any{"ATTEMPT", "RANK", "NODE", "ALLOCATION", "FROM", "UNTIL", "EXIT CODE", "CAUSE", "BOOKED", "USED", "GPUS"}, func(b report.Booking) []any {
		exitCode := ""
		if b.ExitCode != nil {
			exitCode = fmt.Sprint(*b.ExitCode)
		}
		return []any{
			b.Attempt, rankOf(b), b.Node, fmt.Sprintf("%.8s", b.AllocID), format.Time(b.From), format.Time(b.Until), exitCode, b.Cause,
			format.Number(b.Booked), usedHours(b.GPUHours), describeGPUs(b.GPUs),
		}
	})
	section(t, run.Changes, []any{"CHANGED", "BY", "ACTION"}, func(c report.Change) []any {
		return []any{format.Time(c.Time), c.User, strings.TrimSuffix(c.Action+": "+c.Detail, ": ")}
	})
	return t.Flush()
}

// section adds a table with a row for each item, unless there are none.
func section[T any](t format.Table, items []T, heading []any, row func(T) []any) {
	if len(items) == 0 {
		return
	}
	t.Row()
	t.Row(heading...)
	for _, item := range items {
		t.Row(row(item)...)
	}
}

func writeBookings(w io.Writer, run *report.Run) error {
	table := sheet.New(w)
	table.Row("id", "attempt", "cause", "queue", "group", "rank", "node", "alloc_id", "from", "until", "exit_code",
		"booked_gpu_hours", "sampled_gpu_hours", "used_gpu_hours", "gpus")
	for _, b := range run.Bookings {
		table.Row(b.Job, b.Attempt, b.Cause, b.Queue, b.Group, rankOf(b), b.Node, b.AllocID, b.From, b.Until, b.ExitCode, b.Booked, b.Sampled, b.Used, describeGPUs(b.GPUs))
	}
	return table.Flush()
}

// rankOf returns "" for a member that never got one.
func rankOf(b report.Booking) string {
	if b.Rank < 0 {
		return ""
	}
	return strconv.Itoa(b.Rank)
}

// billedQueues names the queues that pay for a run's attempts, or returns "" if that is only its present one.
func billedQueues(run *report.Run) string {
	var queues []string
	for _, b := range run.Bookings {
		if !slices.Contains(queues, b.Queue) {
			queues = append(queues, b.Queue)
		}
	}
	if slices.Equal(queues, []string{run.Queue}) {
		return ""
	}
	return strings.Join(queues, ", ")
}

func unlessNever(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return withZone(at)
}

// usedHours returns "" where no GPU was booked.
func usedHours(hours report.GPUHours) string {
	switch {
	case hours.Used != nil:
		return format.Number(*hours.Used)
	case hours.Booked > 0:
		return format.Unknown
	}
	return ""
}

func describeGPUs(gpus []report.BookedGPU) string {
	texts := make([]string, len(gpus))
	for i, gpu := range gpus {
		texts[i] = fmt.Sprintf("%s of %s (%s)", format.GPUs(gpu.Milli), gpu.UUID, gpu.Model)
	}
	return strings.Join(texts, ", ")
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// commandLine joins words as a shell would need them.
func commandLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		switch {
		case plainWord.MatchString(word):
			quoted[i] = word
		case report.Printable(word) != word:
			quoted[i] = quoteWithEscapes(word)
		default:
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// quoteWithEscapes writes a word as $'…', in which its control characters survive on one line.
func quoteWithEscapes(word string) string {
	escapes := map[rune]string{'\n': `\n`, '\t': `\t`, '\'': `\'`, '\\': `\\`}
	var text strings.Builder
	for _, r := range word {
		switch {
		case escapes[r] != "":
			text.WriteString(escapes[r])
		case unicode.IsControl(r):
			for _, b := range []byte(string(r)) {
				fmt.Fprintf(&text, `\%03o`, b)
			}
		default:
			text.WriteRune(r)
		}
	}
	return "$'" + text.String() + "'"
}
