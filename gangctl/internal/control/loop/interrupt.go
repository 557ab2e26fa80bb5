package loop

import (
	"context"
	"errors"
	"maps"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// Nomad lets a member that it was told to stop finish its download first. Our driver can end that, and
// since none of the member's tasks is running, a small job of its own carries the request to the node.

const (
	// interruptRetry is the time between two requests, and interruptPatience how long the member's room
	// counts as coming free.
	interruptRetry    = 10 * time.Second
	interruptPatience = 30 * time.Second
)

// interruption is when the downloads of an allocation were first and last asked to end.
type interruption struct{ first, last time.Time }

// mayInterrupt reports whether an allocation's node can end what it downloads. An image is pulled
// by another driver.
func (c *Controller) mayInterrupt(alloc *nomad.Alloc) bool {
	node := c.mirror.Nodes[alloc.NodeID]
	return node != nil && node.Attributes[names.NodeAttrInterrupts] == "true" && node.Unavailable() == "" && !alloc.PullsImage()
}

// stuckInDownload reports whether an allocation would keep its room even if it were told to stop.
func (c *Controller) stuckInDownload(alloc *nomad.Alloc) bool {
	if !alloc.Downloading() {
		return false
	}
	asked, known := c.interruptions[alloc.ID]
	return !c.mayInterrupt(alloc) || known && time.Since(asked.first) > interruptPatience
}

// interruptDownloads runs the job for each member that needs it, and purges those that have served.
func (c *Controller) interruptDownloads(ctx context.Context) {
	now, stuck := time.Now(), map[string]bool{}
	var due []*nomad.Alloc
	var jobs []*jobspec.Job
	for key, entry := range c.mirror.Entries {
		if entry.Job != nil && entry.Job.InterruptedAlloc() != "" {
			jobs = append(jobs, entry.Job)
		}
		for _, alloc := range entry.Allocs {
			if !alloc.Leaving || !alloc.Live() || !alloc.Downloading() || c.gangs[key] == nil || !c.mayInterrupt(alloc) {
				continue
			}
			asked, known := c.interruptions[alloc.ID]
			if !known {
				asked.first = now
			}
			if now.Sub(asked.last) >= interruptRetry {
				asked.last, due = now, append(due, alloc)
			}
			c.interruptions[alloc.ID], stuck[alloc.ID] = asked, true
			c.wakeAt(asked.last.Add(interruptRetry))
		}
	}
	maps.DeleteFunc(c.interruptions, func(id string, _ interruption) bool { return !stuck[id] })
	errAsk := each(ctx, due, func(ctx context.Context, alloc *nomad.Alloc) error {
		raw, err := jobspec.InterruptJob(alloc.Job.Namespace, alloc.ID, &c.mirror.Nodes[alloc.NodeID].Node, now)
		if err != nil {
			return err
		}
		return c.client.Submit(ctx, jobspec.InterruptKey(alloc.Job.Namespace, alloc.ID), raw, nil)
	})
	errPurge := each(ctx, jobs, func(ctx context.Context, job *jobspec.Job) error {
		if stuck[job.InterruptedAlloc()] {
			return nil
		}
		return c.client.Stop(ctx, job.Key, true)
	})
	if err := errors.Join(errAsk, errPurge); err != nil && ctx.Err() == nil {
		c.log.Warn("could not interrupt the download of a stopped member", "error", err)
	}
}
