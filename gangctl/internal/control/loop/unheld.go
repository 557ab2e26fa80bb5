package loop

import (
	"context"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// evictUnheld stops jobs that took GPUs without the hold, if the config says so.
func (c *Controller) evictUnheld(ctx context.Context) {
	if !c.config.StopUnheld {
		return
	}
	var tasks []task
	for key, entry := range c.mirror.Entries {
		if job := entry.Job; job == nil || job.Form != jobspec.Plain || job.Stop || c.gangs[key] != nil || !holdsGPUs(entry) {
			continue
		}
		g := &gang{key: key}
		c.gangs[key] = g
		c.refresh(g, entry.Job, time.Now())
		tasks = append(tasks, task{g, func(ctx context.Context) error {
			if err := c.act(ctx, g, g.StopUnheld()); err != nil {
				return err
			}
			if err := c.client.Stop(ctx, key, false); err != nil {
				return err
			}
			return c.recover(ctx, g)
		}})
	}
	c.work(ctx, tasks)
}

func holdsGPUs(entry *nomad.Entry) bool {
	for _, alloc := range entry.Allocs {
		if alloc.Live() && !alloc.Leaving && len(alloc.Holdings.GPUs) > 0 {
			return true
		}
	}
	return false
}
