package act

import (
	"context"
	"errors"
	"slices"
	"sync"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// DoForParent carries out an action on a parent, which may be nil, and then its orders for its derived jobs.
// known has the current versions of those jobs.
func (a *Actor) DoForParent(ctx context.Context, parent *state.Job, action *life.Action, orders life.Orders, known map[jobspec.Key]*jobspec.Job) Result {
	c := a.begin(parent)
	return c.end(a.lifeTurns.take(ctx, func() error {
		if action != nil {
			if err := c.write(ctx, action); err != nil {
				return err
			}
		}
		err := c.giveOrders(ctx, orders)
		return errors.Join(err, c.readDerivedJobs(ctx, orders, known))
	}))
}

// DerivedJobsOf returns the derived jobs that some orders are about.
func DerivedJobsOf(orders life.Orders) []jobspec.Key {
	keys := slices.Concat(orders.Stop, orders.Purge)
	for _, start := range slices.Concat(orders.Start, orders.Update) {
		keys = append(keys, start.Key())
	}
	return keys
}

func (c *call) giveOrders(ctx context.Context, orders life.Orders) error {
	stop := func(purge bool) func(context.Context, jobspec.Key) error {
		return func(ctx context.Context, key jobspec.Key) error { return c.client.Stop(ctx, key, purge) }
	}
	if err := errors.Join(forEach(ctx, c.spareTurns, orders.Stop, stop(false)), forEach(ctx, c.spareTurns, orders.Purge, stop(true))); err != nil {
		return err
	}
	if orders.Then == nil {
		return forEach(ctx, c.spareTurns, orders.Start, c.startDerived)
	}
	if err := forEach(ctx, c.spareTurns, orders.Update, c.updateDerived); err != nil {
		return err
	}
	return c.write(ctx, orders.Then)
}

// readDerivedJobs reads what the orders have changed. Its events may be late, and the same orders would
// be given again until then.
func (c *call) readDerivedJobs(ctx context.Context, orders life.Orders, known map[jobspec.Key]*jobspec.Job) error {
	var mutex sync.Mutex
	return forEach(ctx, c.spareTurns, DerivedJobsOf(orders), func(ctx context.Context, key jobspec.Key) error {
		job, err := c.client.AnyJob(ctx, key)
		if err == nil {
			mutex.Lock()
			defer mutex.Unlock()
			c.result.Reads = append(c.result.Reads, nomad.JobRead{Key: key, Before: known[key], Found: job})
		}
		return err
	})
}

func (c *call) startDerived(ctx context.Context, start life.DerivedStart) error {
	raw, err := c.gang.Job.Spec.Derive(start.DerivedID, start.Rank)
	if err != nil {
		return err
	}
	if start.Replaces != nil {
		_, err = c.client.Replace(ctx, start.Replaces, raw)
		return err
	}
	err = c.client.Create(ctx, start.Key(), raw, nil)
	if errors.Is(err, nomad.ErrConflict) {
		// An earlier write that seemed to fail may have made it.
		if job, errRead := c.client.Job(ctx, start.Key()); job != nil && job.Spec != nil && job.Spec.Derived() {
			return errRead
		}
	}
	return err
}

// updateDerived submits a derived job again, as its parent now has it. Its own life does the rest.
func (c *call) updateDerived(ctx context.Context, update life.DerivedStart) error {
	raw, err := c.gang.Job.Spec.DeriveAgain(update.DerivedID, update.Replaces.Spec)
	if err != nil {
		c.log.Warn("a replica is replaced, since it can't be changed in place", "namespace", c.key.Namespace, "job", c.key.ID, "error", err)
		return c.client.Stop(ctx, update.Key(), false)
	}
	_, err = c.client.Replace(ctx, update.Replaces, raw)
	return err
}
