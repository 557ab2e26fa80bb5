package history

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
	"caravan/internal/suggest"
)

// timesHelp is for the help of the commands that take a period.
const timesHelp = `A time is a date such as 2026-11-01 or 2026-11-01T08:30, in the local time zone (TZ) unless it ends
in Z or an offset; or a time ago, such as 7d; or today or yesterday. A date means the start of that day.`

// selection has the flags that history and usage share.
type selection struct {
	query               report.HistoryQuery
	mine, asJSON, asCSV bool
}

func selectionFlags(flags *flag.FlagSet) *selection {
	s := &selection{}
	cli.MomentFlag(flags, &s.query.Since, "since", "the `time` at which the period begins")
	cli.MomentFlag(flags, &s.query.Until, "until", "the `time` before which the period ends")
	flags.BoolVar(&s.mine, "mine", false, "only your own jobs")
	flags.Func("user", "only the jobs of this `owner`", cli.SetOnce(&s.query.User))
	flags.Func("queue", "only the jobs in this `queue`, or in one below it", cli.SetOnce(&s.query.Queue))
	flags.BoolVar(&s.asJSON, "json", false, "print JSON")
	flags.BoolVar(&s.asCSV, "csv", false, "print CSV")
	return s
}

func (s *selection) check() error {
	switch q := s.query; {
	case s.asJSON && s.asCSV:
		return errors.New("give -json or -csv, not both")
	case s.mine && q.User != "":
		return errors.New("give -mine or -user, not both")
	case !q.Until.IsZero() && !q.Since.Before(q.Until):
		return fmt.Errorf("-since (%s) must be before -until (%s), which is not in the period", withZone(q.Since), withZone(q.Until))
	}
	return s.query.Check()
}

// isFiltered reports whether the flags rule anything out.
func (s *selection) isFiltered() bool {
	q := s.query
	return s.mine || q.User != "" || q.Queue != "" || q.States != nil || !q.Since.IsZero() || !q.Until.IsZero()
}

// resolve returns the query, with the caller's name for -mine.
func (s *selection) resolve(ctx context.Context, client *remote.Client, warnings io.Writer) (report.HistoryQuery, error) {
	query := s.query
	if query.Queue != "" {
		warnOfUnknownQueue(ctx, client, query.Queue, warnings)
	}
	if !s.mine {
		return query, nil
	}
	identity, err := client.Identity(ctx)
	if err != nil {
		return query, fmt.Errorf("-mine: %w", err)
	}
	if query.User = identity.User; query.User == "" {
		return query, errors.New("-mine: the controller knows no name for you, so give -user")
	}
	return query, nil
}

// warnOfUnknownQueue only warns, since the history also has queues that have left the config.
func warnOfUnknownQueue(ctx context.Context, client *remote.Client, name string, to io.Writer) {
	queues, _ := client.Queues(ctx) // The question to the history reports a controller that fails.
	var known []string
	for _, queue := range queues {
		known = append(known, queue.Name)
	}
	if len(known) > 0 && !slices.Contains(known, name) {
		fmt.Fprintf(to, "Warning: there is no queue %q now; the nearest is %q\n", name, suggest.Nearest(name, known))
	}
}

// addStates is the flag -state.
func (s *selection) addStates(text string) error {
	s.query.States = append(s.query.States, strings.Split(text, ",")...)
	return nil
}

// withZone is format.Time with the name of the time zone.
func withZone(at time.Time) string { return at.Local().Format(time.DateTime + " MST") }
