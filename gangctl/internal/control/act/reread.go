package act

import (
	"context"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
)

// Reread reads a job and its record again, after work that may have half happened. A save that is in doubt
// is shut out first. It could otherwise arrive when it is no longer wanted, as a preemption for a job
// that has started elsewhere.
func (a *Actor) Reread(ctx context.Context, j *state.Job) Result {
	c := a.begin(j)
	return c.end(a.lifeTurns.take(ctx, func() error {
		if j.Failure != nil && j.Failure.SaveInDoubt {
			if err := a.store.Fence(ctx, j.Key); err != nil {
				c.result.SaveInDoubt = true
				return err
			}
		}
		r, err := a.store.Load(ctx, j.Key)
		if err == nil {
			err = c.readJob(ctx)
		}
		if err == nil {
			c.noteRecord(r)
		}
		return err
	}))
}

// FindAdmitted reads the version of a job that its attempt runs, from one of the attempt's allocations.
func (a *Actor) FindAdmitted(ctx context.Context, j *state.Job) Result {
	var best *nomad.Alloc
	for _, alloc := range j.AttemptAllocs() {
		if best == nil || alloc.Live() && !alloc.Leaving {
			best = alloc
		}
	}
	c := a.begin(j)
	return c.end(a.lifeTurns.take(ctx, func() error {
		job, err := a.client.JobOf(ctx, best)
		c.result.Versions = append(c.result.Versions, job)
		return err
	}))
}
