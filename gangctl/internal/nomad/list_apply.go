package nomad

import (
	"context"
	"maps"

	"caravan/gangctl/internal/jobspec"
)

// Retention says whether a job's ended allocations, and its Removal, stay in the mirror though Nomad has
// collected them. since is the index after which an allocation must have been made to stay.
type Retention func(jobspec.Key) (since uint64, keep bool)

// List brings a mirror up to date that is new, or has missed events. A listing that is under way is then ignored.
func (m *Mirror) List(ctx context.Context, c *Client, retention Retention) error {
	listing := m.BeginListing()
	listing.afterGap = true
	err := listing.Fetch(ctx, c)
	m.ApplyListing(listing, retention)
	return err
}

// BeginListing starts a comparison with Nomad's lists, during which the mirror goes on taking events.
func (m *Mirror) BeginListing() *Listing {
	m.listing = &Listing{
		known: make(map[jobspec.Key]Entry, len(m.entries)), knownNodes: m.Nodes(),
		nodes: map[string]*Node{}, evals: map[jobspec.Key]Entry{}, goneAllocs: map[jobspec.Key]map[string]bool{},
		indexes: map[string]uint64{}, jobEvents: map[jobspec.Key]bool{}, nodeEvents: map[string]bool{},
	}
	for key, e := range m.entries {
		m.listing.known[key] = *e
	}
	return m.listing
}

func (l *Listing) noteEvent(job jobspec.Key, node string) {
	if l != nil {
		l.jobEvents[job], l.nodeEvents[node] = true, true
	}
}

// ApplyListing makes the changes that Fetch has found, as far as that got. Where a job or a node has had
// an event meanwhile, the listing may be the older of the two, so only what it found gone counts.
func (m *Mirror) ApplyListing(l *Listing, retention Retention) {
	if l != m.listing {
		return
	}
	m.listing = nil
	for id, node := range l.nodes {
		if !l.nodeEvents[id] {
			m.setNode(id, node)
		}
	}
	for _, read := range l.jobs {
		if !l.jobEvents[read.Key] || read.Found == nil {
			m.ApplyRead(read)
		}
	}
	if _, complete := l.indexes[topicAlloc]; !complete {
		return
	}
	for key, listed := range l.evals {
		if !l.jobEvents[key] {
			e := m.edit(key)
			e.pendingEvals, e.Resubmitted = listed.pendingEvals, max(e.Resubmitted, listed.Resubmitted)
		}
	}
	for _, alloc := range l.allocs {
		if !l.jobEvents[alloc.Job] {
			m.setAlloc(alloc)
		}
	}
	m.dropCollected(l, retention)
	if len(l.jobEvents) == 0 {
		// Nothing was left out, so the mirror is at least as new as the lists. It also has all that came before the
		// last listing's evaluations, of which one that Nomad has collected may have left no other trace.
		m.Index = max(m.Index, m.listedIndexes[topicEval])
		maps.Copy(m.listedIndexes, l.indexes)
		m.Index = max(m.Index, m.listedIndexes[topicJob])
	}
}

func (m *Mirror) dropCollected(l *Listing, retention Retention) {
	for key, gone := range l.goneAllocs {
		since, keep := retention(key)
		m.EndExiting(key, func(a *Alloc) bool { return gone[a.ID] })
		m.dropAllocs(key, func(a *Alloc) bool { return gone[a.ID] && (a.Live() || !keep || a.CreateIndex <= since) })
		m.changeAllocs(key, func(a *Alloc) bool { return gone[a.ID] && !a.Collected }, func(a *Alloc) { a.Collected = true })
	}
	for key, e := range m.entries {
		if e.Job != nil || len(e.Allocs) > 0 || len(e.lookups) > 0 || l.jobEvents[key] {
			continue
		}
		if _, keep := retention(key); !keep {
			delete(m.entries, key)
			m.changes.Jobs[key] = true
		}
	}
}
