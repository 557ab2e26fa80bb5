package loop

import (
	"context"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// apply carries out the decision: at most one thing for each gang in a cycle.
func (c *Controller) apply(ctx context.Context) {
	defer c.renewPromises()
	var tasks []task
	taken := map[*gang]bool{}
	take := func(id string) *gang {
		g := c.snapshot.gangs[id]
		if taken[g] || g.trouble != nil || !g.held() {
			return nil
		}
		taken[g] = true
		return g
	}
	for _, stop := range c.vet(ctx) {
		if g := take(stop.Gang); g != nil {
			tasks = append(tasks, c.stop(g, stop))
		}
	}
	for _, id := range c.decision.Warnings {
		if g := take(id); g != nil && g.Phase() == record.Running {
			if action := g.WarnOfWalltime(); action != nil {
				tasks = append(tasks, c.acts(g, action))
			}
		}
	}
	// A stop changes what can be decided, though Nomad may have no event to send about it.
	if len(tasks) > 0 {
		c.wakeAt(time.Now())
	}
	var air *airspace
	placing := map[jobspec.Key]bool{}
	for _, admission := range c.decision.Admissions {
		if air == nil {
			air = c.newAirspace()
		}
		g := take(admission.Gang)
		if g == nil || g.mindsSiblings() && placing[g.part.Parent] {
			continue
		}
		admitting := c.admit(air, g, admission.Members)
		if tasks = append(tasks, admitting...); len(admitting) > 0 && g.mindsSiblings() {
			placing[g.part.Parent] = true
		}
	}
	c.work(ctx, tasks)
	for _, t := range tasks {
		if r := t.gang.refusal; r != nil && time.Now().Before(r.expires) {
			c.wakeAt(time.Now())
		}
	}
}

func (c *Controller) stop(g *gang, stop sched.Stop) task {
	switch {
	case stop.Kind == sched.Cancel:
		return c.acts(g, g.End(record.Cancelled, stop.Reason))
	case stop.Kind == sched.Timeout:
		return c.acts(g, g.End(record.Failed, stop.Reason))
	case stop.Kind == sched.Shrink && g.Phase() == record.Running:
		c.log.Info("job is shrinking", "namespace", g.key.Namespace, "job", g.key.ID, "reason", stop.Reason)
		c.hooks.Stopped(record.Preempted)
		return c.acts(g, c.withPromise(g.Shrink(stop.Keep, stop.Reason), c.snapshot.gangs[stop.For]))
	}
	return c.acts(g, c.withPromise(g.Stop(record.Preempted, stop.Reason), c.snapshot.gangs[stop.For]))
}

func (c *Controller) lacks() map[jobspec.Key][]sched.Lack {
	lacks := map[jobspec.Key][]sched.Lack{}
	for id, wait := range c.decision.Waits() {
		if len(wait.Lacks) > 0 {
			lacks[c.snapshot.gangs[id].key] = wait.Lacks
		}
	}
	return lacks
}
