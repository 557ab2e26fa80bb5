package loop

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// task is work on one gang.
type task struct {
	gang *gang
	// first, if set, runs before the gang is moved along its life.
	first func(context.Context) error
}

// advance moves gangs along their lives as far as they can go.
func (c *Controller) advance(ctx context.Context, gangs []*gang) {
	var tasks []task
	for _, g := range gangs {
		switch {
		case g.trouble != nil && g.Now.Before(g.retryAt):
			c.wakeAt(g.retryAt)
		case g.trouble != nil:
			tasks = append(tasks, task{g, func(ctx context.Context) error { return c.recover(ctx, g) }})
		case g.lacksAdmitted() || g.Next() != nil:
			tasks = append(tasks, task{gang: g})
		default:
			c.wakeFor(g)
		}
	}
	c.work(ctx, tasks)
}

func (c *Controller) wakeFor(g *gang) {
	c.wakeAt(g.Wake())
}

// work does tasks side by side. An error holds up only its own gang.
func (c *Controller) work(ctx context.Context, tasks []task) {
	_, _ = nomad.Each(ctx, tasks, func(ctx context.Context, t task) (struct{}, error) {
		if err := c.run(ctx, t); err != nil {
			c.fail(t.gang, err)
		}
		return struct{}{}, nil
	})
	for _, t := range tasks {
		if g := t.gang; g.trouble != nil {
			c.wakeAt(g.retryAt)
		} else {
			c.wakeFor(g)
		}
		c.mirror.SetJob(t.gang.key, t.gang.Job)
	}
}

func (c *Controller) run(ctx context.Context, t task) error {
	const mostActions = 32
	if t.first != nil {
		if err := t.first(ctx); err != nil {
			return err
		}
	}
	g := t.gang
	if g.lacksAdmitted() {
		if err := c.findAdmitted(ctx, g); err != nil {
			return err
		}
	}
	for range mostActions {
		action := g.Next()
		if action == nil {
			return nil
		}
		if err := c.act(ctx, g, action); err != nil {
			return err
		}
	}
	return errors.New("the job doesn't come to rest")
}

// acts returns a task that starts with an action.
func (c *Controller) acts(g *gang, action *life.Action) task {
	return task{g, func(ctx context.Context) error { return c.act(ctx, g, action) }}
}

func (c *Controller) act(ctx context.Context, g *gang, a *life.Action) error {
	if err := c.writeGates(ctx, g, a.CloseGates, nil); err != nil {
		return err
	}
	if err := c.writeRecord(ctx, g, a); err != nil {
		return err
	}
	if a.Register != nil || a.Create != nil || a.Revert != nil || a.StopJob {
		if err := c.changeJob(ctx, g, a); err != nil {
			return errors.Join(err, c.despiteRefusal(ctx, g, a, err))
		}
	}
	if err := c.openGates(ctx, g, a.OpenGates); err != nil {
		return err
	}
	for group := range a.OpenGates {
		g.OpenedGates[group] = true
	}
	c.signal(ctx, g, a.Signals)
	if err := each(ctx, a.StopAllocs, c.client.StopAlloc); err != nil {
		return err
	}
	for _, alloc := range a.StopAllocs {
		g.StopSent[alloc.ID] = true
	}
	g.backoff = 0
	return nil
}

// despiteRefusal does what can't wait until Nomad takes the job again, as while it has
// reject_job_registration set.
func (c *Controller) despiteRefusal(ctx context.Context, g *gang, a *life.Action, err error) error {
	// Nomad also answers with 500 for trouble that passes, as while it elects a leader.
	status := nomad.Status(err)
	if a.IfRefused == nil || status == 0 || status == http.StatusNotFound || strings.Contains(err.Error(), "leader") {
		return nil
	}
	defer func(wait time.Duration) { g.backoff = wait }(g.backoff)
	return c.act(ctx, g, a.IfRefused)
}

func (c *Controller) writeRecord(ctx context.Context, g *gang, a *life.Action) error {
	if a.AddToHistory != nil {
		if err := c.history.Add(ctx, a.AddToHistory); err != nil {
			return err
		}
	}
	switch {
	case a.DeleteRecord:
		if err := c.store.Delete(ctx, g.Record); err != nil {
			return err
		}
		g.Record = nil
	case a.Save != nil:
		saved, err := c.store.Save(ctx, a.Save)
		if err != nil {
			return err
		}
		c.announce(g, saved)
		g.Record = saved
	default:
		return nil
	}
	c.refresh(g, g.Job, time.Now())
	return nil
}

// announce logs and counts a change of phase.
func (c *Controller) announce(g *gang, r *record.Record) {
	if g.Record != nil && g.Record.Phase == r.Phase {
		return
	}
	state := string(r.Phase)
	switch r.Phase {
	case record.Running:
		since := r.Submitted
		if len(r.PastAttempts) > 0 {
			since = r.PastAttempts[len(r.PastAttempts)-1].Ended
		}
		c.hooks.Started(r.Current.Queue, r.Current.Started.Sub(since))
	case record.Stopping:
		c.hooks.Stopped(r.Current.Cause)
	case record.Done:
		state = string(r.Outcome)
	}
	c.log.Info("job is "+state, "namespace", r.Namespace, "job", r.ID, "attempt", r.Attempt, "reason", r.Reason)
}

func (c *Controller) changeJob(ctx context.Context, g *gang, a *life.Action) error {
	job, err := c.writeJob(ctx, g, a)
	if err != nil {
		return err
	}
	if a.NextStage {
		g.Stages = g.Stages[1:]
	}
	c.refresh(g, job, time.Now())
	return nil
}

// writeJob returns the job as it is afterwards.
func (c *Controller) writeJob(ctx context.Context, g *gang, a *life.Action) (_ *jobspec.Job, err error) {
	switch {
	case a.StopJob:
		err = c.client.Stop(ctx, g.key, false)
	case a.Revert != nil:
		c.log.Warn("an update is unhealthy, and is reverted", "namespace", g.key.Namespace, "job", g.key.ID, "to_version", *a.Revert)
		err = c.client.Revert(ctx, g.Job, *a.Revert)
	case a.Create != nil:
		c.log.Warn("Nomad collected a job in mid-run, which is registered anew", "namespace", g.key.Namespace, "job", g.key.ID)
		var raw []byte
		if raw, err = a.Create.JSON(); err == nil {
			err = c.client.CreateFrom(ctx, g.key, raw, nil)
		}
	default:
		raw, err := a.Register.JSON()
		if err != nil {
			return nil, err
		}
		return c.client.Replace(ctx, g.Job, raw)
	}
	if err != nil {
		return nil, err
	}
	return c.client.Job(ctx, g.key)
}

// signal holds nothing up: a task that can't be reached is tried again, or stopped all the same.
func (c *Controller) signal(ctx context.Context, g *gang, signals []life.Signal) {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	failures, _ := nomad.Each(ctx, signals, func(ctx context.Context, s life.Signal) (failure, _ error) {
		return c.client.Signal(ctx, g.key.Namespace, s.Alloc, s.Task, s.Name), nil
	})
	for i, err := range failures {
		g.Signalled[signals[i]] = err == nil
		if err != nil {
			g.ResendAt = time.Now().Add(patience)
			c.log.Warn("could not signal a member", "namespace", g.key.Namespace, "job", g.key.ID, "error", err, "retry_in", patience)
		}
	}
}

func each[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	_, err := nomad.Each(ctx, items, func(ctx context.Context, item T) (struct{}, error) { return struct{}{}, do(ctx, item) })
	return err
}
