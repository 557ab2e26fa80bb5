package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"
)

// Query returns the options that send a request of API to this view's namespace.
func (c *Cluster) Query() *api.QueryOptions { return &api.QueryOptions{Namespace: c.namespace} }

// Allocs returns all allocations of a job, the oldest first, then by name.
func (c *Cluster) Allocs(job string) []*api.AllocationListStub {
	c.t.Helper()
	allocs, _, err := c.API.Jobs().Allocations(job, true, c.Query())
	require.NoError(c.t, err)
	slices.SortFunc(allocs, func(a, b *api.AllocationListStub) int {
		return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return allocs
}

// LiveAllocs returns the allocations of a job that still hold resources.
func (c *Cluster) LiveAllocs(job string) []*api.AllocationListStub {
	c.t.Helper()
	return slices.DeleteFunc(c.Allocs(job), func(alloc *api.AllocationListStub) bool {
		return slices.Contains([]string{api.AllocClientStatusComplete, api.AllocClientStatusFailed, api.AllocClientStatusLost}, alloc.ClientStatus)
	})
}

// WaitAllocs waits until exactly count allocations of a job have a client status, and returns those.
func (c *Cluster) WaitAllocs(job string, count int, clientStatus string) []*api.AllocationListStub {
	c.t.Helper()
	var found []*api.AllocationListStub
	c.Poll(fmt.Sprintf("%d allocations of %s to be %s", count, job, clientStatus), func() error {
		all := c.Allocs(job)
		found = slices.DeleteFunc(slices.Clone(all), func(alloc *api.AllocationListStub) bool { return alloc.ClientStatus != clientStatus })
		if len(found) != count {
			return fmt.Errorf("there are:\n%s", describeAllocs(all))
		}
		return nil
	})
	return found
}

// Alloc returns an allocation in full.
func (c *Cluster) Alloc(id string) *api.Allocation {
	c.t.Helper()
	alloc, _, err := c.API.Allocations().Info(id, c.Query())
	require.NoError(c.t, err)
	return alloc
}

// StopJobs runs `nomad job stop` on each job, and waits until none holds resources.
func (c *Cluster) StopJobs(jobs ...string) {
	c.t.Helper()
	for _, job := range jobs {
		c.Nomad("job", "stop", "-detach", "-yes", job)
	}
	for _, job := range jobs {
		c.Eventually("the allocations of "+job+" to end", func() bool { return len(c.LiveAllocs(job)) == 0 })
	}
}

// Collect runs Nomad's garbage collection until it has removed some jobs that have ended.
func (c *Cluster) Collect(jobs ...string) {
	c.t.Helper()
	for _, job := range jobs {
		c.Eventually("Nomad to collect "+job, func() bool {
			require.NoError(c.t, c.API.System().GarbageCollect())
			_, _, err := c.API.Jobs().Info(job, c.Query())
			return err != nil && strings.Contains(err.Error(), "404")
		})
	}
}
