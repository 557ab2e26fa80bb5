package nomad

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

const allNamespaces = api.AllNamespacesNamespace

// Listing compares a mirror with Nomad's lists, to find the changes that had no event. The mirror's owner calls
// BeginListing and ApplyListing. Fetch, which does all the reading and comparing, comes between them, and
// may run on another goroutine while the mirror takes events.
type Listing struct {
	// known and knownNodes are the mirror as it was at the beginning. Fetch keeps their jobs current.
	known      map[jobspec.Key]Entry
	knownNodes map[string]*Node
	// afterGap says that events were missed, so that many allocations may have changed.
	afterGap bool

	// Fetch fills these in. A node that is gone is nil. The allocations are those that have changed, and
	// evals has an entry for each job whose evaluations differ from the mirror's, with only those fields set.
	nodes      map[string]*Node
	jobs       []JobRead
	evals      map[jobspec.Key]Entry
	allocs     []*Alloc
	goneAllocs map[jobspec.Key]map[string]bool
	// indexes has the Raft index of each topic whose list was read completely.
	indexes map[string]uint64

	// The mirror notes here what has had an event since the beginning.
	jobEvents  map[jobspec.Key]bool
	nodeEvents map[string]bool
}

// Fetch reads the lists, and then only what has changed. Jobs come first and allocations last, so that the
// allocations of a settled job are all there.
func (l *Listing) Fetch(ctx context.Context, c *Client) error {
	for _, list := range []func(context.Context, *Client) error{l.fetchNodes, l.fetchJobs, l.fetchEvals, l.fetchAllocs} {
		if err := list(ctx, c); err != nil {
			return err
		}
	}
	return nil
}

type stub struct {
	ID, Namespace string
	ModifyIndex   uint64
}

func (l *Listing) fetchNodes(ctx context.Context, c *Client) error {
	var stubs []stub
	index, err := c.get(ctx, allNamespaces, "/v1/nodes", &stubs)
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	present := map[string]bool{}
	var changed []string
	for _, s := range stubs {
		present[s.ID] = true
		if old := l.knownNodes[s.ID]; old == nil || old.ModifyIndex < s.ModifyIndex {
			changed = append(changed, s.ID)
		}
	}
	for id := range l.knownNodes {
		if !present[id] {
			l.nodes[id] = nil
		}
	}
	nodes, err := Each(ctx, changed, c.node)
	if err != nil {
		return err
	}
	for i, node := range nodes {
		l.nodes[changed[i]] = node
	}
	l.indexes[topicNode] = index
	return nil
}

func (l *Listing) fetchJobs(ctx context.Context, c *Client) error {
	var stubs []stub
	index, err := c.get(ctx, allNamespaces, "/v1/jobs", &stubs)
	if err != nil {
		return fmt.Errorf("list jobs: %w", err)
	}
	present := map[jobspec.Key]bool{}
	var changed []jobspec.Key
	for _, s := range stubs {
		key := jobspec.Key{Namespace: s.Namespace, ID: s.ID}
		present[key] = true
		if old := l.known[key].Job; old == nil || old.ModifyIndex < s.ModifyIndex {
			changed = append(changed, key)
		}
	}
	// A list leaves out what the token may not read, so a job is gone only if Nomad says so.
	for key, e := range l.known {
		if e.Job != nil && !present[key] {
			changed = append(changed, key)
		}
	}
	if err := l.readJobs(ctx, c, changed); err != nil {
		return err
	}
	l.indexes[topicJob] = index
	return nil
}

func (l *Listing) readJobs(ctx context.Context, c *Client, keys []jobspec.Key) error {
	jobs, err := Each(ctx, keys, c.AnyJob)
	if err != nil {
		return err
	}
	for i, key := range keys {
		if jobs[i] != nil && c.accidentalJobs.contains(jobs[i]) {
			jobs[i] = nil
		}
		e := l.known[key]
		l.jobs = append(l.jobs, JobRead{Key: key, Before: e.Job, Found: jobs[i]})
		e.Job = jobs[i]
		l.known[key] = e
	}
	return nil
}

func (l *Listing) fetchEvals(ctx context.Context, c *Client) error {
	var evals []wireEval
	filter := fmt.Sprintf("Status == %q or TriggeredBy == %q", evalPending, evalRegister)
	index, err := c.get(ctx, allNamespaces, "/v1/evaluations?filter="+url.QueryEscape(filter), &evals)
	if err != nil {
		return fmt.Errorf("list evaluations: %w", err)
	}
	for _, eval := range evals {
		if !c.accidentalJobs.createdAt(eval.CreateIndex) {
			e := l.evals[eval.job()]
			e.noteEval(eval)
			l.evals[eval.job()] = e
		}
	}
	// A registration since the list of jobs may have made a new version, such as a stopped one.
	// Without that version it would look like the user asking for the old one again.
	var registeredSince []jobspec.Key
	for key, known := range l.known {
		listed := l.evals[key]
		if known.Job != nil && max(known.Resubmitted, listed.Resubmitted) > max(known.Job.Index, l.indexes[topicJob]) {
			registeredSince = append(registeredSince, key)
		}
		if listed.Resubmitted > known.Resubmitted || !slices.Equal(listed.pendingEvals, known.pendingEvals) {
			l.evals[key] = listed
		} else {
			delete(l.evals, key)
		}
	}
	if err := l.readJobs(ctx, c, registeredSince); err != nil {
		return err
	}
	l.indexes[topicEval] = index
	return nil
}

// fetchAllocs asks for resources, with their thousands of slice IDs, only for an allocation that is new to
// it. The states of the tasks are most of a list, and are left out of it when few will be needed.
func (l *Listing) fetchAllocs(ctx context.Context, c *Client) error {
	unlisted := map[string]*Alloc{}
	for _, e := range l.known {
		for _, alloc := range e.Allocs {
			unlisted[alloc.ID] = alloc
		}
	}
	var stubs []*wireAlloc
	index, err := c.get(ctx, allNamespaces, fmt.Sprint("/v1/allocations?task_states=", l.afterGap), &stubs)
	if err != nil {
		return fmt.Errorf("list allocations: %w", err)
	}
	var toRead []*wireAlloc
	for _, s := range stubs {
		switch known := unlisted[s.ID]; {
		case known != nil && known.ModifyIndex >= s.ModifyIndex:
		case known != nil && l.afterGap:
			l.allocs = append(l.allocs, s.alloc())
		default:
			toRead = append(toRead, s)
			continue
		}
		delete(unlisted, s.ID)
	}
	read, err := Each(ctx, toRead, func(ctx context.Context, s *wireAlloc) (*Alloc, error) { return c.alloc(ctx, s, !l.afterGap) })
	if err != nil {
		return err
	}
	for _, alloc := range read {
		if alloc != nil {
			l.allocs = append(l.allocs, alloc)
			delete(unlisted, alloc.ID)
		}
	}
	if err := l.noteGoneAllocs(ctx, c, unlisted); err != nil {
		return err
	}
	l.indexes[topicAlloc] = index
	return nil
}

// noteGoneAllocs reads again each job that loses a live allocation. A purge takes a job with its
// allocations, and one that came after the list of jobs must not look like the loss of members.
func (l *Listing) noteGoneAllocs(ctx context.Context, c *Client, gone map[string]*Alloc) error {
	var toRead []jobspec.Key
	for _, alloc := range gone {
		if l.goneAllocs[alloc.Job] == nil {
			l.goneAllocs[alloc.Job] = map[string]bool{}
		}
		l.goneAllocs[alloc.Job][alloc.ID] = true
	}
	for key, ids := range l.goneAllocs {
		if e := l.known[key]; e.Job != nil && slices.ContainsFunc(e.Allocs, func(a *Alloc) bool { return a.Live() && ids[a.ID] }) {
			toRead = append(toRead, key)
		}
	}
	return l.readJobs(ctx, c, toRead)
}

// alloc reads the resources that a stub lacks, and the states of its tasks if it lacks those too. It asks
// the list, since an allocation that is read by itself comes with its whole job. It returns nil if the
// allocation is gone.
func (c *Client) alloc(ctx context.Context, s *wireAlloc, withTasks bool) (*Alloc, error) {
	var found []*wireAlloc
	endpoint := fmt.Sprintf("/v1/allocations?resources=true&task_states=%t&prefix=%s", withTasks, s.ID)
	if _, err := c.get(ctx, s.Namespace, endpoint, &found); err != nil {
		return nil, fmt.Errorf("read allocation %s: %w", s.ID, err)
	}
	switch {
	case len(found) == 0:
		return nil, nil
	case withTasks:
		return found[0].alloc(), nil
	}
	s.AllocatedResources = found[0].AllocatedResources
	return s.alloc(), nil
}
