package nomad

import (
	"context"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// Removal is how a job left Nomad, as its event told.
type Removal struct {
	// Job is as it was last.
	Job *jobspec.Job
	// Collected tells garbage collection from a purge.
	Collected bool
	// stray says that the job was one of the client's strays, of which only the allocations matter.
	stray bool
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
	var kept map[string]bool
	if !removal.Collected {
		var err error
		if kept, err = c.allocIDs(ctx, key); err != nil {
			return nil, err
		}
	}
	return func(m *Mirror) {
		e := m.ensure(key)
		// The mirror may already have a newer job of that name.
		if e.Job != nil && e.Job.CreateIndex <= removal.Job.CreateIndex {
			e.Job = nil
		}
		if removal.Job.CreateIndex >= e.gone && !removal.stray {
			e.Removal, e.gone = &removal, removal.Job.CreateIndex
		}
		if now != nil {
			m.SetJob(key, now)
		}
		if !removal.Collected {
			e.Allocs = slices.DeleteFunc(slices.Clone(e.Allocs), func(a *Alloc) bool {
				return a.Live() && a.CreateIndex < index && !kept[a.ID]
			})
		}
	}, nil
}

// allocIDs returns those of the allocations that Nomad has of any job with a key.
func (c *Client) allocIDs(ctx context.Context, key jobspec.Key) (map[string]bool, error) {
	var stubs []stub
	if _, err := c.get(ctx, key.Namespace, jobPath(key)+"/allocations?all=true", &stubs); err != nil && !notFound(err) {
		return nil, fmt.Errorf("list the allocations of job %s: %w", key, err)
	}
	ids := map[string]bool{}
	for _, s := range stubs {
		ids[s.ID] = true
	}
	return ids, nil
}

// Exiting names the jobs with an allocation that was told to stop, and has yet to. Of jobs without the
// hold, only those with GPUs matter.
func (m *Mirror) Exiting() []jobspec.Key {
	var keys []jobspec.Key
	for key, e := range m.Entries {
		held := e.Job != nil && e.Job.Form != jobspec.Plain
		if slices.ContainsFunc(e.Allocs, func(a *Alloc) bool { return m.exiting(a) && (held || len(a.Holdings.GPUs) > 0) }) {
			keys = append(keys, key)
		}
	}
	return keys
}

// exiting leaves out an allocation whose node is out of touch, which may last for days.
func (m *Mirror) exiting(a *Alloc) bool {
	if !a.Live() || !a.Leaving {
		return false
	}
	node := m.Nodes[a.NodeID]
	return !a.Lost() || node != nil && node.Status == api.NodeStatusReady
}

// CheckExiting ends those of some jobs' exiting allocations that Nomad no longer has. It may collect
// one before its client has reported its end, and then sends no event.
func (m *Mirror) CheckExiting(ctx context.Context, c *Client, keys []jobspec.Key) error {
	present, err := Each(ctx, keys, c.allocIDs)
	if err != nil {
		return err
	}
	for i, key := range keys {
		m.endExiting(m.Entry(key), func(a *Alloc) bool { return !present[i][a.ID] })
	}
	return nil
}

func (m *Mirror) endExiting(e *Entry, gone func(*Alloc) bool) {
	for i, alloc := range e.Allocs {
		if m.exiting(alloc) && gone(alloc) {
			ended := *alloc
			ended.Status, ended.EndIndex = api.AllocClientStatusComplete, alloc.ModifyIndex
			e.Allocs[i] = &ended
		}
	}
}
