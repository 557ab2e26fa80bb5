// Package gpustats reads the real use of GPUs from the device stats of Nomad's clients.
package gpustats

import (
	"context"
	"maps"
	"net/url"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/report"
)

const (
	// maxAge is how long an answer or a failure is cached. It is the device plugin's default interval
	// between samples.
	maxAge                = 10 * time.Second
	timeout               = 3 * time.Second
	maxConcurrentRequests = 4
)

// Cache reads a node's stats on demand, and for Nodes at most once in maxAge however many callers ask. It is
// safe for concurrent use.
type Cache struct {
	nomad *api.Client
	slots chan struct{}

	mu      sync.Mutex
	entries map[string]*entry
}

// entry is one request. Its other fields are set before done is closed.
type entry struct {
	done     chan struct{}
	at       time.Time
	use      []report.GPUUse
	readings map[string]gpuuse.Reading
}

// New returns a cache that asks with the client's token, which needs node read.
func New(nomad *api.Client) *Cache {
	return &Cache{nomad: nomad, slots: make(chan struct{}, maxConcurrentRequests), entries: map[string]*entry{}}
}

// Nodes returns the use of the nodes' GPUs. It leaves out nodes that don't answer, and those
// that have not answered when ctx ends.
func (c *Cache) Nodes(ctx context.Context, nodeIDs []string) []report.GPUUse {
	use := []report.GPUUse{}
	for _, e := range c.request(nodeIDs, maxAge) {
		if e.await(ctx) {
			use = append(use, e.use...)
		}
	}
	return use
}

// Readings returns the totals of the nodes' GPUs by UUID, read anew. It leaves out nodes as Nodes does, and the GPUs
// that aren't being measured.
func (c *Cache) Readings(ctx context.Context, nodeIDs []string) map[string]gpuuse.Reading {
	readings := map[string]gpuuse.Reading{}
	for _, e := range c.request(nodeIDs, 0) {
		if e.await(ctx) {
			maps.Copy(readings, e.readings)
		}
	}
	return readings
}

// await reports whether the request has finished before ctx has ended.
func (e *entry) await(ctx context.Context) bool {
	select {
	case <-e.done:
	case <-ctx.Done():
	}
	return e.finished()
}

// request asks the nodes that aren't being asked, and have no answer of at most some age.
func (c *Cache) request(nodeIDs []string, age time.Duration) []*entry {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(_ string, e *entry) bool { return e.finished() && time.Since(e.at) > maxAge })
	entries := make([]*entry, len(nodeIDs))
	for i, id := range nodeIDs {
		if e := c.entries[id]; e == nil || e.finished() && time.Since(e.at) >= age {
			c.entries[id] = &entry{done: make(chan struct{})}
			go c.fetch(id, c.entries[id])
		}
		entries[i] = c.entries[id]
	}
	return entries
}

func (e *entry) finished() bool {
	select {
	case <-e.done:
		return true
	default:
		return false
	}
}

// fetch fills in an entry. It doesn't use the context of the caller that started it, since other
// callers may be waiting too.
func (c *Cache) fetch(nodeID string, e *entry) {
	defer close(e.done)
	c.slots <- struct{}{}
	defer func() { <-c.slots }()
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	stats, err := c.nomad.Nodes().Stats(url.QueryEscape(nodeID), new(api.QueryOptions).WithContext(ctx))
	e.at = time.Now()
	if err == nil {
		e.use, e.readings = read(stats.DeviceStats)
	}
}
