package replay

import (
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/reserve"
)

// reservations is the advance reservations of a run.
type reservations struct {
	booked []reserve.Reservation
	// shownUntil is when the snapshot's must be made anew, or zero for never.
	shownUntil time.Time
	// settledAt is the latest moment that is known to change anything, apart from the weeks coming round.
	settledAt float64
}

// bookReservations books them in their order on the empty cluster, as the controller would.
func (r *run) bookReservations() error {
	cluster := reserve.Cluster{Now: trace.Moment(0), Config: r.Config, Snapshot: &r.snapshot}
	for _, wanted := range r.Reservations {
		booked, err := cluster.Book(wanted, r.reserved.booked)
		if err != nil {
			return fmt.Errorf("reservation %q: %w", wanted.Name, err)
		}
		r.reserved.booked = append(r.reserved.booked, booked)
		r.reserved.settledAt = max(r.reserved.settledAt, reserve.Seconds(booked.End))
		r.reserved.shownUntil = cluster.Now
	}
	return nil
}

// showReservations brings those of the snapshot up to date, and reports whether they may concern a job.
func (r *run) showReservations() bool {
	if until := r.reserved.shownUntil; !until.IsZero() && r.snapshot.Now >= reserve.Seconds(until) {
		r.snapshot.Advance, r.reserved.shownUntil = reserve.ForScheduler(r.reserved.booked, r.snapshot.Nodes, trace.Moment(r.snapshot.Now))
	}
	return len(r.snapshot.Advance) > 0 && len(r.present) > 0
}

// noteProgress is told of a job that has arrived or started. A start counts for nothing once a job has lost all its
// work to reservations several times.
func (r *run) noteProgress(j *job) {
	const mostInVain = 3
	if !r.LoseWork || j.Vacated < mostInVain {
		r.reserved.settledAt = max(r.reserved.settledAt, r.snapshot.Now, j.endsAt)
	}
}

// onlyWeeksPass reports whether weekly reservations would keep a run going for ever from a moment on, for jobs that
// never get enough time between them.
func (r *run) onlyWeeksPass(moment float64) bool {
	const twoWeeks = 14 * 24 * 3600
	return len(r.future) == 0 && moment > r.reserved.settledAt+twoWeeks && slices.ContainsFunc(r.reserved.booked, func(b reserve.Reservation) bool { return b.Weekly })
}
