package nomad

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// Removal is how a job left Nomad, as its event told.
type Removal struct {
	// Job is its last version.
	Job *jobspec.Job
	// Collected is true for a garbage collection, and false for a purge.
	Collected bool
	// index is that of the event.
	index uint64
	// accidental says that the job is one of the client's accidentalJobs, of which only the allocations matter.
	accidental bool
}

// The types of a job's events. The first is for both a stop and a purge.
const (
	jobDeregistered = "JobDeregistered"
	jobCollected    = "JobBatchDeregistered"
)

// lookUpStop finds out whether the job of a deregistration was stopped or purged.
func (c *Client) lookUpStop(ctx context.Context, removal Removal) (func(*Mirror), error) {
	key := removal.Job.Key
	current, err := c.jobAt(ctx, key, removal.index)
	if err != nil {
		return nil, err
	}
	if current != nil && c.accidentalJobs.contains(current) {
		current = nil
	}
	if current != nil && current.CreateIndex == removal.Job.CreateIndex {
		return func(m *Mirror) { m.setJob(current) }, nil
	}
	// A purge deletes the job's allocations without an event. Older versions of Nomad keep them.
	kept, err := c.AllocIDs(ctx, key)
	return func(m *Mirror) {
		m.removeJob(removal)
		if current != nil {
			m.setJob(current)
		}
		m.dropAllocs(key, func(a *Alloc) bool { return a.Live() && a.CreateIndex < removal.index && !kept[a.ID] })
	}, err
}

func (m *Mirror) removeJob(removal Removal) {
	e := m.edit(removal.Job.Key)
	// The mirror may already have a newer job of that name.
	if e.Job != nil && e.Job.CreateIndex <= removal.Job.CreateIndex {
		e.Job = nil
	}
	// A lookup that is answered late takes a job that was stopped, and then collected, for purged.
	outdated := e.Removal != nil && e.Removal.index > removal.index
	if removal.Job.CreateIndex >= e.goneCreateIndex && !removal.accidental && !outdated {
		e.Removal, e.goneCreateIndex = &removal, removal.Job.CreateIndex
	}
}

// AllocIDs returns the IDs of Nomad's allocations of a job, and of earlier jobs with the same key.
func (c *Client) AllocIDs(ctx context.Context, key jobspec.Key) (map[string]bool, error) {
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

// MaxKillTimeout is the longest kill_timeout that a client allows by default.
const MaxKillTimeout = 30 * time.Second

// Exiting reports whether an allocation was told to stop, and has yet to. That leaves out one whose node
// is out of touch, which may last for days.
func (m *Mirror) Exiting(a *Alloc) bool {
	if !a.Live() || !a.Leaving {
		return false
	}
	node := m.nodes[a.NodeID]
	return !a.Lost() || node != nil && node.Status == api.NodeStatusReady
}

// EndExiting ends those of a job's exiting allocations that Nomad no longer has. It may collect
// one before its client has reported its end, and then sends no event. Each counts as having ended now, or when
// it would have been killed if that is earlier.
func (m *Mirror) EndExiting(key jobspec.Key, gone func(*Alloc) bool) {
	m.changeAllocs(key, func(a *Alloc) bool { return m.Exiting(a) && gone(a) }, func(a *Alloc) {
		a.Status, a.EndIndex = api.AllocClientStatusComplete, a.ModifyIndex
		if !a.Modified.IsZero() {
			a.Modified = a.Modified.Add(min(max(0, time.Since(a.Modified)), MaxKillTimeout))
		}
	})
}
