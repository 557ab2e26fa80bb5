package nomad

import (
	"context"
	"fmt"
	"slices"

	"caravan/gangctl/internal/jobspec"
)

// Removal is how a job left Nomad, as its event told.
type Removal struct {
	// Job is as it was last.
	Job *jobspec.Job
	// Collected tells garbage collection from a purge.
	Collected bool
}

// The types of a job's events. The first is for both a stop and a purge.
const (
	jobDeregistered = "JobDeregistered"
	jobCollected    = "JobBatchDeregistered"
)

// readRemoval returns the change for an event about a job that Nomad no longer has. now is the job
// that has taken its ID since, or nil.
func (c *Client) readRemoval(ctx context.Context, removal Removal, now *jobspec.Job, index uint64) (func(*Mirror), error) {
	key := removal.Job.Key
	// A purge deletes the job's allocations without an event. Older versions of Nomad keep them.
	var kept []stub
	if !removal.Collected && !jobspec.Unreachable(key.ID) {
		if _, err := c.get(ctx, key.Namespace, jobPath(key)+"/allocations?all=true", &kept); err != nil && !notFound(err) {
			return nil, fmt.Errorf("list the allocations of job %s: %w", key, err)
		}
	}
	return func(m *Mirror) {
		e := m.ensure(key)
		// The mirror may already have a newer job of that name.
		if e.Job != nil && e.Job.CreateIndex <= removal.Job.CreateIndex {
			e.Job = nil
		}
		if removal.Job.CreateIndex >= e.gone {
			e.Removal, e.gone = &removal, removal.Job.CreateIndex
		}
		if now != nil {
			m.SetJob(key, now)
		}
		if !removal.Collected {
			e.Allocs = slices.DeleteFunc(slices.Clone(e.Allocs), func(a *Alloc) bool {
				return a.Live() && a.CreateIndex < index && !slices.ContainsFunc(kept, func(s stub) bool { return s.ID == a.ID })
			})
		}
	}, nil
}
