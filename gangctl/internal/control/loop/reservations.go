package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/reserve"
	"caravan/internal/sched"
	"caravan/internal/suggest"
)

// This file is about operators' advance reservations. Each change reads their variable, and writes it back checked by
// its index, on the caller's goroutine. The loop only takes in the result.

// reviewInterval is how often the variable is read again while it is in use. A write that seemed to fail, or that of
// an earlier leader, may have arrived since, and a reserved GPU may have been lost.
const reviewInterval = 10 * time.Second

// reservations keeps the loop's copy of the advance reservations, and what the scheduler is shown of them.
type reservations struct {
	*core
	// turn is held from a read of the variable until the loop has the result, so results arrive in their order.
	turn chan struct{}
	// inUse says that the variable exists, or that a write may have made it.
	inUse, reviewing bool
	reviewedAt       time.Time

	// shown is for the reservations and the cluster of shownFor, until shownUntil if that isn't zero.
	shown      []sched.AdvanceReservation
	shownFor   shownReservations
	shownUntil time.Time
}

type shownReservations struct {
	stored  *record.Reservations
	cluster *fit.Cluster
}

// load goes on without a variable that can't be decoded, since no job would start otherwise.
func (r *reservations) load(ctx context.Context) error {
	stored, err := r.store.LoadReservations(ctx)
	if errors.As(err, new(*record.Unreadable)) {
		r.log.Error("no reservation holds until their variable is mended or deleted", "error", err)
		stored, r.inUse, err = &record.Reservations{}, true, nil
	}
	if err == nil {
		r.adopt(stored)
	}
	return err
}

func (r *reservations) adopt(stored *record.Reservations) {
	if known := r.jobs.Reservations; known == nil || known.Index != stored.Index {
		r.jobs.Reservations = stored
	}
	r.inUse = r.inUse || stored.Index != 0
}

// addTo completes a snapshot. It passes the same slice for as long as it can, as the scheduler asks.
func (r *reservations) addTo(taken *sched.Snapshot) {
	t := r.jobs
	if t.Reservations == nil || len(t.Reservations.All) == 0 {
		return
	}
	if key := (shownReservations{t.Reservations, t.Cluster}); key != r.shownFor || !r.shownUntil.IsZero() && !t.Now.Before(r.shownUntil) {
		r.shownFor = key
		r.shown, r.shownUntil = reserve.ForScheduler(t.Reservations.All, t.Cluster.Sched, t.Now)
	}
	if len(r.shown) > 0 {
		taken.Advance, taken.StopTime = r.shown, longestStop(&t.State).Seconds()
	}
}

// longestStop returns the most time that any running job may take to save and exit.
func longestStop(s *state.State) time.Duration {
	var longest time.Duration
	for _, j := range s.Jobs {
		if j.HasSpec() && j.InAttempt() {
			if signal, grace := j.Checkpoint(); signal != "" {
				longest = max(longest, grace)
			}
		}
	}
	return longest + nomad.MaxKillTimeout
}

// reviewReservationsIfDue reads the variable again, and replaces the reserved GPUs that are out of service.
func (c *Controller) reviewReservationsIfDue() {
	r := &c.reservations
	if !r.inUse || r.reviewing || !r.isDue(r.reviewedAt.Add(reviewInterval)) {
		return
	}
	r.reviewing = true
	r.workers.start(func(ctx context.Context) func() {
		_, err := c.changeReservations(ctx, func(cluster reserve.Cluster, all []reserve.Reservation) ([]reserve.Reservation, bool, error) {
			mended, changed := cluster.ReplaceLostGPUs(all)
			return mended, changed, nil
		})
		return func() {
			r.reviewing, r.reviewedAt = false, time.Now()
			r.warnOf(err, "could not review the reservations")
		}
	})
}

// A reservationChange returns what is to become of the reservations that haven't ended, and whether that differs.
type reservationChange func(reserve.Cluster, []reserve.Reservation) (_ []reserve.Reservation, changed bool, _ error)

// changeReservations stores a change, and returns a state that shows it. Any goroutine but the loop's may call it.
func (c *Controller) changeReservations(ctx context.Context, change reservationChange) (*state.State, error) {
	r := &c.reservations
	select {
	case r.turn <- struct{}{}:
		defer func() { <-r.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for an earlier change of the reservations: %w", ctx.Err())
	}
	published, err := c.State(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := r.store.LoadReservations(ctx)
	if errors.As(err, new(*record.Unreadable)) {
		return nil, Refusal(err.Error() + "; mend or delete that variable")
	}
	if err != nil {
		return nil, err
	}
	now := time.Now()
	all, changed, errChange := change(published.ClusterToReserve(now), reserve.Current(stored.All, now))
	if changed && errChange == nil {
		stored, errChange = r.save(ctx, all, stored)
	}
	if stored.Index == published.Reservations.Index {
		return published, errChange
	}
	if err := r.workers.ask(ctx, func(reply func(error)) {
		r.adopt(stored)
		r.replyAfterCycle(reply, nil)
	}); err != nil || errChange != nil {
		return nil, cmp.Or(errChange, err)
	}
	return c.State(ctx)
}

// save returns before if it fails.
func (r *reservations) save(ctx context.Context, all []reserve.Reservation, before *record.Reservations) (*record.Reservations, error) {
	// From here on the loop looks for the write, even if the caller gives up.
	if err := r.workers.ask(ctx, func(reply func(error)) {
		r.inUse = true
		reply(nil)
	}); err != nil {
		return before, err
	}
	saved, err := r.store.SaveReservations(ctx, all, before.Index)
	switch {
	case errors.Is(err, record.ErrTooManyReservations):
		return before, Refusal(err.Error())
	case err != nil:
		return before, fmt.Errorf("the change may or may not be stored, so see gangctl reserve list: %w", err)
	}
	return saved, nil
}

// Reservations returns a state with the reservations as they are stored now.
func (c *Controller) Reservations(ctx context.Context) (*state.State, error) {
	return c.changeReservations(ctx, func(reserve.Cluster, []reserve.Reservation) ([]reserve.Reservation, bool, error) {
		return nil, false, nil
	})
}

// Reserve books and stores a reservation, and returns a state in which it holds.
func (c *Controller) Reserve(ctx context.Context, wanted reserve.Reservation) (*state.State, error) {
	published, err := c.changeReservations(ctx, func(cluster reserve.Cluster, all []reserve.Reservation) ([]reserve.Reservation, bool, error) {
		booked, err := cluster.Book(wanted, all)
		if err != nil {
			return nil, false, Refusal(err.Error())
		}
		return append(all, booked), true, nil
	})
	if err == nil {
		c.log.Info("reservation is made", "reservation", wanted.Name, "user", wanted.CreatedBy)
	}
	return published, err
}

// DeleteReservation ends a reservation at once.
func (c *Controller) DeleteReservation(ctx context.Context, name, user string) error {
	_, err := c.changeReservations(ctx, func(_ reserve.Cluster, all []reserve.Reservation) ([]reserve.Reservation, bool, error) {
		var known []string
		for i, r := range all {
			if r.Name == name {
				return slices.Delete(all, i, i+1), true, nil
			}
			known = append(known, r.Name)
		}
		problem := fmt.Sprintf("there is no reservation %.80q", name)
		if len(known) > 0 {
			problem += fmt.Sprintf("; the nearest is %q", suggest.Nearest(name, known))
		}
		return nil, false, Refusal(problem)
	})
	if err == nil {
		c.log.Info("reservation is deleted", "reservation", name, "user", user)
	}
	return err
}

// checkReservations refuses an update with which a running job, or one of its derived jobs, would come to run in
// a reservation for others.
func (u *updates) checkReservations(j *state.Job, update report.Update, described *sched.Gang) error {
	t := u.jobs
	if t.Snapshot == nil || len(t.Snapshot.Advance) == 0 {
		return nil
	}
	inTheWayOf := t.Config.Sched.InTheWayOf(t.Snapshot)
	for _, key := range append([]jobspec.Key{j.Key}, t.Derived[j.Key]...) {
		gang := u.decider.builder.Gang(key)
		if gang == nil || gang.Phase != sched.Active {
			continue
		}
		updated := *gang
		if update.Walltime != nil {
			updated.Walltime = described.Walltime
		}
		if update.Queue != nil {
			updated.Queue = described.Queue
		}
		before := inTheWayOf(gang)
		for _, r := range inTheWayOf(&updated) {
			if !slices.Contains(before, r) {
				return Refusal(fmt.Sprintf("job %s would then run in the reservation %q, %s, which isn't for it", j.Key, r.Name, r.When))
			}
		}
	}
	return nil
}
