package sched_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestDistinctGPUs(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{
		{GPUs: 4, MemoryMB: 4096},
		{GPUs: 3, MemoryMB: 4096, DeviceConfig: "slice_milli = 50"},
		{GPUs: 1, MemoryMB: 4096, SimulateConfig: `compute_mode = "exclusive_process"`},
	}})
	if c.NomadBefore("1.11.1") {
		c.Run("one member on a node", withJobs(testDistinctWithoutSlicePins))
		c.Together(map[string]harness.Subtest{"independent": withJobs(testDistinctIndependent), "exclusive": withJobs(testExclusiveMode)})
		return
	}
	c.Together(map[string]harness.Subtest{
		"node-1": func(_ *testing.T, c *harness.Cluster) {
			c.Run("members", withJobs(testDistinctMembers))
			c.Run("growth", withJobs(testDistinctGrowth))
		},
		"node-2": func(_ *testing.T, c *harness.Cluster) {
			c.Run("preference", withJobs(testDistinctPreference))
			c.Run("independent", withJobs(testDistinctIndependent))
		},
		"node-3": withJobs(testExclusiveMode),
	})
}

func distinct(more meta) meta {
	m := meta{"gang_distinct_gpus": "true"}
	maps.Copy(m, more)
	return m
}

func fractions(count, milli int) []group { return []group{{name: "w", count: count, milli: milli}} }

// gpusBooked returns the GPU of each share that Nomad has booked for a job's members.
func (c *jobs) gpusBooked(status harness.Status) (uuids []string) {
	for _, m := range status.Members {
		for _, device := range c.Alloc(m.AllocID).AllocatedResources.Tasks["main"].Devices {
			uuids = append(uuids, device.Name)
		}
	}
	slices.Sort(uuids)
	return uuids
}

func (c *jobs) requireDistinct(status harness.Status, shares int) {
	c.t.Helper()
	booked := c.gpusBooked(status)
	require.Len(c.t, booked, shares)
	require.Len(c.t, slices.Compact(booked), shares, "shares of %s are on one GPU", status.ID)
}

// Left to choose, Nomad would keep four members apart in about one try of ten.
func testDistinctMembers(t *testing.T, c *jobs) {
	for i, milli := range []int{100, 100, 500, 500} {
		id := fmt.Sprint("apart-", i)
		status := c.run(job{id: id, node: "node-1", meta: distinct(nil), groups: fractions(4, milli)})
		c.requireDistinct(status, 4)
		assert.Equal(t, 1, status.Attempt)
		// Each second gang is placed beside the first.
		if i%2 == 1 {
			c.StopJobs(fmt.Sprint("apart-", i-1), id)
		}
	}
	c.submit(job{id: "five", node: "node-1", meta: distinct(nil), groups: fractions(5, 100)})
	c.waits("five", "4 of 5 members fit on the empty cluster, so it can never start")
	c.waits("five", "1 short of the different GPUs that gang_distinct_gpus asks for by 1")

	shares := c.run(job{id: "shares", node: "node-1", meta: distinct(nil), groups: []group{{name: "w", count: 2, milli: 100, shares: 2}}})
	c.requireDistinct(shares, 4)
}

// An older Nomad would book too few slices for a share that is pinned to some.
func testDistinctWithoutSlicePins(t *testing.T, c *jobs) {
	c.submit(job{id: "one-node", node: "node-1", meta: distinct(nil), groups: fractions(2, 500)})
	c.waits("one-node", "at 1 member, the most that gang_distinct_gpus allows until Nomad is upgraded to 1.11.1")
	c.AddNode(harness.NodeSpec{GPUs: 1})
	c.requireDistinct(c.run(job{id: "two-nodes", meta: distinct(nil), groups: fractions(2, 500)}), 2)
	c.requireDistinct(c.run(job{id: "large", node: "node-1", meta: distinct(nil), groups: fractions(2, 600)}), 2)
	c.StopJobs("one-node", "two-nodes", "large")

	status := c.run(job{id: "prefers", node: "node-1", meta: meta{"gang_framework": "pytorch"}, groups: fractions(8, 500)})
	assert.Equal(t, 1, status.Attempt)
	assert.Contains(t, strings.Join(status.Warnings, "\n"), "doesn't use NCCL; Nomad before 1.11.1 keeps a group's shares apart only if")
}

func testDistinctGrowth(_ *testing.T, c *jobs) {
	c.run(job{id: "blocker", node: "node-1", groups: gpus(2)})
	elastic := []group{{name: "w", count: 6, milli: 100, meta: meta{"gang_min": "1"}}}
	c.requireDistinct(c.run(job{id: "grows", node: "node-1", meta: distinct(meta{"gang_grow": "true"}), groups: elastic}), 2)
	c.exit("blocker", "w", 0)
	c.requireDistinct(c.WaitStatus("grows", "4 members", func(s harness.Status) bool { return len(s.Members) >= 4 }), 4)
}

func testDistinctPreference(t *testing.T, c *jobs) {
	const warning = `NCCL refuses two ranks on one GPU: set gang_distinct_gpus = "true"`
	pytorch := meta{"gang_framework": "pytorch"}
	ranks := job{id: "ranks", node: "node-2", meta: pytorch, groups: []group{{name: "master", count: 1, milli: 130}, {name: "w", count: 2, milli: 130}}}
	assert.NotContains(t, strings.Join(c.plan(ranks).Warnings, "\n"), warning)
	status := c.run(ranks)
	c.requireDistinct(status, 3)
	assert.NotContains(t, strings.Join(status.Warnings, "\n"), warning)

	crowded := job{id: "crowded", node: "node-2", meta: pytorch, groups: fractions(4, 100)}
	assert.Contains(t, strings.Join(c.plan(crowded).Warnings, "\n"), warning)
	assert.Contains(t, strings.Join(c.run(crowded).Warnings, "\n"), warning)

	elastic := job{id: "elastic", node: "node-2", meta: pytorch, groups: []group{{name: "w", count: 4, milli: 100, meta: meta{"gang_min": "1"}}}}
	assert.Contains(t, strings.Join(c.plan(elastic).Warnings, "\n"), `group "w" has 3 of its 4 members`)

	crowded.meta = meta{"gang_framework": "pytorch", "gang_distinct_gpus": "false"}
	assert.NotContains(t, strings.Join(c.plan(crowded).Warnings, "\n"), warning)
}

func testDistinctIndependent(_ *testing.T, c *jobs) {
	c.submit(job{id: "array", node: "node-2", meta: distinct(meta{"gang_mode": "independent"}), groups: fractions(4, 100)})
	c.requireDistinct(c.WaitStatus("array", "3 members that run, and one that waits for a GPU", func(s harness.Status) bool {
		return strings.Contains(s.Reason, "3 of 4 members run") && strings.Contains(s.Reason, "1 with GPUs taken by other members, under gang_distinct_gpus")
	}), 3)
	c.exit("array", "w", 0)
	c.WaitState("array", "succeeded")
}

func testExclusiveMode(_ *testing.T, c *jobs) {
	c.submit(job{id: "half", node: "node-3", groups: fractions(1, 500)})
	c.waits("half", "1 with GPUs in exclusive compute mode, which take no fractions without MPS")
	c.run(job{id: "whole", node: "node-3", groups: gpus(1)})
}
