package sched_test

import (
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// The only fit is 400 + 300 + 300 on each GPU, and whichever group Nomad places first can spoil that.
func TestGroupsWithoutASafeOrder(t *testing.T) {
	t.Parallel()
	node := harness.NodeSpec{GPUs: 2, MemoryMB: 4096, DeviceConfig: "slice_milli = 50"}
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{node, node}})
	c.Run("on one node", fillsGPUs(2, job{id: "one-node", node: "node-1", groups: []group{
		{name: "large", count: 2, milli: 400}, {name: "small", count: 4, milli: 300},
	}}))
	c.Run("on two nodes", fillsGPUs(4, job{id: "two-nodes", groups: []group{
		{name: "large", count: 4, milli: 400}, {name: "small", count: 8, milli: 300},
	}}))
	c.Run("with two shares for a member", fillsGPUs(2, job{id: "pairs", node: "node-2", groups: []group{
		{name: "large", count: 2, milli: 400}, {name: "small", count: 2, milli: 300, shares: 2},
	}}))
}

// fillsGPUs returns a test that a job starts at the first try, with every slice of some GPUs.
func fillsGPUs(gpus int, j job) harness.Subtest {
	return withJobs(func(t *testing.T, c *jobs) {
		status := c.run(j)
		slicesByGPU := map[string]int{}
		for _, m := range status.Members {
			for _, device := range c.Alloc(m.AllocID).AllocatedResources.Tasks["main"].Devices {
				slicesByGPU[device.Name] += len(device.DeviceIDs)
			}
		}
		assert.Len(t, slicesByGPU, gpus)
		for uuid, booked := range slicesByGPU {
			assert.Equal(t, 1000/50, booked, uuid)
		}
		assert.Len(t, c.Allocs(j.id), len(status.Members), "there was an earlier try")
	})
}

// Nomad replaces a task at every new version of its job if two of its device blocks have one name and differ.
func TestMembersOfSeveralSharesOutlastNewVersions(t *testing.T) {
	t.Parallel()
	node := harness.NodeSpec{GPUs: 6, MemoryMB: 4096, DeviceConfig: "slice_milli = 50"}
	c := harness.Start(t, harness.Options{
		Nodes: []harness.NodeSpec{node, node}, Controller: harness.ControllerSpec{Config: "preemption {\nmin_run_time = \"0s\"\n}"},
	})
	c.Together(map[string]harness.Subtest{
		"whole GPUs grow and shrink": withJobs(testGrowAndShrinkInPlace),
		"a service's file again": withJobs(func(_ *testing.T, c *jobs) {
			for _, j := range []job{
				{id: "whole", kind: "service", node: "node-2", groups: []group{{name: "w", count: 2, milli: 2000}}},
				{id: "fractions", kind: "service", node: "node-2", groups: []group{{name: "w", count: 2, milli: 100, shares: 5}}},
			} {
				before := c.run(j)
				c.submit(j)
				c.waitReadmitted(j.id)
				c.requireKept(before, 2)
			}
		}),
	})
}

func testGrowAndShrinkInPlace(t *testing.T, c *jobs) {
	c.run(job{id: "blocker", node: "node-1", groups: gpus(2)})
	elastic := []group{{name: "w", count: 3, milli: 2000, meta: meta{"gang_min": "1"}}}
	before := c.run(job{id: "elastic", node: "node-1", priority: 10, meta: meta{"gang_grow": "true"}, groups: elastic})
	require.Len(t, before.Members, 2)

	c.exit("blocker", "w", 0)
	c.WaitStatus("elastic", "3 members", func(s harness.Status) bool { return len(s.Members) == 3 })
	c.requireKept(before, 3)

	c.run(job{id: "urgent", node: "node-1", priority: 90, groups: gpus(2)})
	c.requireKept(before, 3)
}

// waitReadmitted waits until a service that was submitted again has its admitted form back, and Nomad has evaluated that.
func (c *jobs) waitReadmitted(id string) {
	c.Eventually("allocations of a later version", func() bool {
		return !slices.ContainsFunc(c.LiveAllocs(id), func(a *api.AllocationListStub) bool { return a.JobVersion < 3 })
	})
}

// requireKept checks that a job still has the members that it had, and how many allocations it has had in all.
func (c *jobs) requireKept(before harness.Status, allocs int) {
	c.t.Helper()
	for _, m := range before.Members {
		require.Equal(c.t, api.AllocDesiredStatusRun, c.Alloc(m.AllocID).DesiredStatus, "rank %d of %s", m.Rank, before.ID)
	}
	require.Len(c.t, c.Allocs(before.ID), allocs)
}
