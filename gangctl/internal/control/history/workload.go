package history

import (
	"context"
	"time"

	"caravan/gangctl/internal/report"
)

// Workload is List with what a simulation needs of each run: its jobspec, and the bookings of it and of all its
// derived jobs.
func (s *Store) Workload(ctx context.Context, namespaces []string, query report.HistoryQuery, now time.Time) (report.RunPage, error) {
	return s.readPage(ctx, namespaces, query, func(t *tx, runs []Run, page *report.RunPage) error {
		bookings := 0
		for i, run := range runs {
			// Large arrays end a page early.
			if bookings > 10*query.Limit {
				page.Next = encodeCursor(micros(runs[i-1].Submitted), key(runs[i-1].ID))
				break
			}
			out, err := t.workloadOf(ctx, &run, now)
			if err != nil {
				return err
			}
			page.Runs, bookings = append(page.Runs, out), bookings+len(out.Bookings)
		}
		return nil
	})
}

func (t *tx) workloadOf(ctx context.Context, run *Run, now time.Time) (report.Run, error) {
	out, q := reportRun(run), t.statement()
	derived, err := column[string](ctx, t, q, `SELECT id FROM runs WHERE parent_run <> '' AND parent_run = `+q.arg(key(run.ID)))
	if err != nil {
		return out, err
	}
	attempts, err := t.attemptsOf(ctx, append(derived, key(run.ID)))
	if err != nil {
		return out, err
	}
	for _, a := range attempts {
		for _, m := range a.Members {
			out.Bookings = append(out.Bookings, reportBooking(&a, m, now))
			out.Add(out.Bookings[len(out.Bookings)-1].GPUHours)
		}
	}
	out.Jobspec, err = t.jobspec(ctx, run.ID)
	return out, err
}
