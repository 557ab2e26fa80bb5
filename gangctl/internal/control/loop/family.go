package loop

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// newGang notes whether a job's ID is that of a part.
func newGang(key jobspec.Key) *gang {
	g := &gang{key: key}
	if part, ok := jobspec.ParseDerivedID(key); ok {
		g.part = &part
	}
	return g
}

// derived reports whether the job is a part of another. The ID alone could be a coincidence.
func (g *gang) derived() bool {
	if g.part == nil {
		return false
	}
	if !g.held() {
		return g.Record != nil && g.Record.Derived
	}
	return g.Job.Spec.Derived()
}

// parent returns nil unless the job is a part of one that runs as parts.
func (c *Controller) parent(g *gang) *gang {
	if !g.derived() {
		return nil
	}
	if parent := c.gangs[g.part.Parent]; parent != nil && parent.Record != nil && parent.Record.DerivedJobs != nil {
		return parent
	}
	return nil
}

func (c *Controller) parts(parent jobspec.Key) []life.DerivedJob {
	var parts []life.DerivedJob
	for _, g := range c.families[parent] {
		// One that was purged before it was ever admitted can be made again.
		if g.held() || g.Job == nil && g.Phase() != record.Queued {
			parts = append(parts, life.DerivedJob{DerivedID: *g.part, Gang: &g.Gang})
		}
	}
	return parts
}

// directFamilies starts and stops parts. Each job gets one step in a cycle.
func (c *Controller) directFamilies(ctx context.Context) {
	parents := slices.Collect(maps.Keys(c.families))
	for key, g := range c.gangs {
		if _, listed := c.families[key]; !listed && g.held() && g.Job.Spec.Kind != jobspec.Gang {
			parents = append(parents, key)
		}
	}
	var tasks []task
	var touched []jobspec.Key
	for _, key := range parents {
		g := c.gangs[key]
		if g == nil && c.unreadableRecord(key) != "" || g != nil && g.trouble != nil {
			continue
		}
		if g == nil {
			// It stands in for the purged job, to remember an error until the retry.
			g = newGang(key)
			c.refresh(g, c.mirror.Entry(key).Job, time.Now())
		}
		action, orders, wake := g.NextForDerived(c.parts(key))
		c.wakeAt(wake)
		if action == nil && c.readyToSplit(g) {
			action = g.Split()
		}
		keys := slices.Concat(orders.Stop, orders.Purge)
		for _, start := range slices.Concat(orders.Start, orders.Update) {
			keys = append(keys, start.Key())
		}
		if action != nil || orders.Then != nil || len(keys) > 0 {
			c.gangs[key], touched = g, append(touched, keys...)
			tasks = append(tasks, task{g, func(ctx context.Context) error { return c.direct(ctx, g, action, orders) }})
		}
	}
	if len(tasks) == 0 {
		return
	}
	c.work(ctx, tasks)
	if err := c.mirror.ReadJobs(ctx, c.client, touched); err == nil {
		c.wakeAt(time.Now())
	}
}

func (c *Controller) readyToSplit(g *gang) bool {
	if !g.held() || g.Job.Spec.Kind == jobspec.Gang || g.Job.Spec.Kind == jobspec.Launcher {
		return false
	}
	return g.Admissible() && c.describe(g).problem == nil && dependenciesMet(c.dependencies(g))
}

func dependenciesMet(after []sched.Dependency) bool {
	return !slices.ContainsFunc(after, func(d sched.Dependency) bool { return !d.Met() })
}

func (c *Controller) direct(ctx context.Context, g *gang, action *life.Action, orders life.Orders) error {
	if action != nil {
		if err := c.act(ctx, g, action); err != nil {
			return err
		}
	}
	stop := func(purge bool) func(context.Context, jobspec.Key) error {
		return func(ctx context.Context, key jobspec.Key) error { return c.client.Stop(ctx, key, purge) }
	}
	if err := errors.Join(each(ctx, orders.Stop, stop(false)), each(ctx, orders.Purge, stop(true))); err != nil {
		return err
	}
	if orders.Then != nil {
		if err := each(ctx, orders.Update, func(ctx context.Context, update life.DerivedStart) error { return c.updatePart(ctx, g, update) }); err != nil {
			return err
		}
		return c.act(ctx, g, orders.Then)
	}
	return each(ctx, orders.Start, func(ctx context.Context, start life.DerivedStart) error {
		raw, err := g.Job.Spec.Derive(start.DerivedID, start.Rank)
		switch {
		case err != nil:
		case start.Replaces != nil:
			_, err = c.client.Replace(ctx, start.Replaces, raw)
		default:
			err = c.client.CreateFrom(ctx, start.Key(), raw, nil)
		}
		if errors.Is(err, nomad.ErrConflict) && start.Replaces == nil {
			if job, errRead := c.client.Job(ctx, start.Key()); job != nil && job.Spec != nil && job.Spec.Derived() {
				return errRead
			}
		}
		return err
	})
}

// updatePart submits a part again, as its parent now has it. The part's own life does the rest.
func (c *Controller) updatePart(ctx context.Context, parent *gang, update life.DerivedStart) error {
	raw, err := parent.Job.Spec.DeriveAgain(update.DerivedID, update.Replaces.Spec)
	if err != nil {
		c.log.Warn("a replica is replaced, since it can't be changed in place", "namespace", parent.key.Namespace, "job", parent.key.ID, "error", err)
		return c.client.Stop(ctx, update.Key(), false)
	}
	_, err = c.client.Replace(ctx, update.Replaces, raw)
	return err
}
