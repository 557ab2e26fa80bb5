package nomad

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/jobspec"
)

const everywhere = api.AllNamespacesNamespace

// Each calls do for every item, Workers at a time, and returns the results in order. It stops
// at the first error.
func Each[In, Out any](ctx context.Context, items []In, do func(context.Context, In) (Out, error)) ([]Out, error) {
	results := make([]Out, len(items))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Workers)
	for i, item := range items {
		group.Go(func() (err error) {
			results[i], err = do(ctx, item)
			return err
		})
	}
	return results, group.Wait()
}

// List brings the mirror up to date without events, and reads only what has changed. Jobs come
// first and allocations last, so that the allocations of a settled job are all there.
func (m *Mirror) List(ctx context.Context, c *Client) error {
	for _, list := range []func(context.Context, *Client) error{m.listNodes, m.listJobs, m.listEvals, m.listAllocs} {
		if err := list(ctx, c); err != nil {
			return err
		}
	}
	m.Index = max(m.Index, m.listed[topicJob])
	for key, e := range m.Entries {
		if _, needed := m.needed(key); e.Job == nil && len(e.Allocs) == 0 && !needed {
			delete(m.Entries, key)
		}
	}
	return nil
}

type stub struct {
	ID, Namespace string
	ModifyIndex   uint64
}

func (m *Mirror) listNodes(ctx context.Context, c *Client) error {
	var stubs []stub
	index, err := c.get(ctx, everywhere, "/v1/nodes", &stubs)
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	present := map[string]bool{}
	var changed []string
	for _, s := range stubs {
		present[s.ID] = true
		if old := m.Nodes[s.ID]; old == nil || old.ModifyIndex < s.ModifyIndex {
			changed = append(changed, s.ID)
		}
	}
	for id := range m.Nodes {
		if !present[id] {
			m.setNode(id, nil)
		}
	}
	nodes, err := Each(ctx, changed, c.node)
	if err != nil {
		return err
	}
	for i, node := range nodes {
		m.setNode(changed[i], node)
	}
	m.listed[topicNode] = index
	return nil
}

func (m *Mirror) listJobs(ctx context.Context, c *Client) error {
	var stubs []stub
	index, err := c.get(ctx, everywhere, "/v1/jobs", &stubs)
	if err != nil {
		return fmt.Errorf("list jobs: %w", err)
	}
	present := map[jobspec.Key]bool{}
	var changed []jobspec.Key
	for _, s := range stubs {
		key := jobspec.Key{Namespace: s.Namespace, ID: s.ID}
		present[key] = true
		if old := m.Entry(key).Job; old == nil || old.ModifyIndex < s.ModifyIndex {
			changed = append(changed, key)
		}
	}
	// A list leaves out what the token may not read, so a job is gone only if Nomad says so.
	for key, e := range m.Entries {
		if e.Job != nil && !present[key] {
			changed = append(changed, key)
		}
	}
	if err := m.ReadJobs(ctx, c, changed); err != nil {
		return err
	}
	m.listed[topicJob] = index
	return nil
}

// ReadJobs brings some jobs up to date.
func (m *Mirror) ReadJobs(ctx context.Context, c *Client, keys []jobspec.Key) error {
	jobs, err := Each(ctx, keys, c.anyJob)
	if err != nil {
		return err
	}
	for i, job := range jobs {
		m.SetJob(keys[i], job)
	}
	return nil
}

// anyJob also reads a job whose ID ends like one of Nomad's routes, so that its submitter can be told
// to rename it. The route of its versions still works.
func (c *Client) anyJob(ctx context.Context, key jobspec.Key) (*jobspec.Job, error) {
	if !jobspec.IDClashesWithRoute(key.ID) || !strings.Contains(key.ID, "/") {
		return c.Job(ctx, key)
	}
	var out struct{ Versions []json.RawMessage }
	if _, err := c.get(ctx, key.Namespace, jobPath(key)+"/versions", &out); err != nil && !notFound(err) {
		return nil, fmt.Errorf("read job %s: %w", key, err)
	}
	if len(out.Versions) == 0 {
		return nil, nil
	}
	return c.jobs.Read(out.Versions[0])
}

func (m *Mirror) listEvals(ctx context.Context, c *Client) error {
	var evals []wireEval
	filter := fmt.Sprintf("Status == %q or TriggeredBy == %q", evalPending, evalRegister)
	index, err := c.get(ctx, everywhere, "/v1/evaluations?filter="+url.QueryEscape(filter), &evals)
	if err != nil {
		return fmt.Errorf("list evaluations: %w", err)
	}
	for _, e := range m.Entries {
		e.pending = nil
	}
	for _, eval := range evals {
		c.setEval(m, eval)
	}
	m.listed[topicEval] = index
	// A registration since the list of jobs may have made a new version, such as a stopped one.
	// Without that version it would look like the user asking for the old one again.
	var overtaken []jobspec.Key
	for key, e := range m.Entries {
		if e.Job != nil && e.Resubmitted > max(e.Job.Index, m.listed[topicJob]) {
			overtaken = append(overtaken, key)
		}
	}
	return m.ReadJobs(ctx, c, overtaken)
}

// listAllocs asks for resources, with their thousands of slice IDs, only if it meets an
// allocation that is new to it.
func (m *Mirror) listAllocs(ctx context.Context, c *Client) error {
	known := map[string]bool{}
	for _, e := range m.Entries {
		for _, alloc := range e.Allocs {
			known[alloc.ID] = true
		}
	}
	var stubs []*wireAlloc
	index, err := c.get(ctx, everywhere, "/v1/allocations", &stubs)
	if err != nil {
		return fmt.Errorf("list allocations: %w", err)
	}
	allocs, err := Each(ctx, stubs, func(ctx context.Context, s *wireAlloc) (*Alloc, error) {
		if known[s.ID] {
			return s.alloc(), nil
		}
		return c.alloc(ctx, s)
	})
	if err != nil {
		return err
	}
	present := map[string]bool{}
	for _, alloc := range allocs {
		if alloc != nil {
			present[alloc.ID] = true
			m.setAlloc(alloc)
		}
	}
	if err := m.dropAllocs(ctx, c, func(a *Alloc) bool { return !present[a.ID] }); err != nil {
		return err
	}
	m.listed[topicAlloc] = index
	return nil
}

// dropAllocs reads again each job that loses a live allocation. A purge takes a job with its
// allocations, and one that came after the list of jobs must not look like the loss of members.
func (m *Mirror) dropAllocs(ctx context.Context, c *Client, gone func(*Alloc) bool) error {
	var bereft []jobspec.Key
	for key, e := range m.Entries {
		if e.Job != nil && slices.ContainsFunc(e.Allocs, func(a *Alloc) bool { return a.Live() && gone(a) }) {
			bereft = append(bereft, key)
		}
	}
	if err := m.ReadJobs(ctx, c, bereft); err != nil {
		return err
	}
	for key, e := range m.Entries {
		since, needed := m.needed(key)
		m.endExiting(e, gone)
		e.Allocs = slices.DeleteFunc(e.Allocs, func(a *Alloc) bool { return gone(a) && (a.Live() || !needed || a.CreateIndex <= since) })
	}
	return nil
}

// alloc reads the resources that a stub lacks. It asks the list, since an allocation that is
// read by itself comes with its whole job. It returns nil if the allocation is gone.
func (c *Client) alloc(ctx context.Context, s *wireAlloc) (*Alloc, error) {
	var found []*wireAlloc
	if _, err := c.get(ctx, s.Namespace, "/v1/allocations?resources=true&task_states=false&prefix="+s.ID, &found); err != nil {
		return nil, fmt.Errorf("read allocation %s: %w", s.ID, err)
	}
	if len(found) == 0 {
		return nil, nil
	}
	s.AllocatedResources = found[0].AllocatedResources
	return s.alloc(), nil
}
