package sched_test

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

type plan struct {
	Warnings        []string `json:"warnings"`
	Verdict, Reason string
	Preempts        []string
	Members         []harness.Member
}

func (c *jobs) plan(j job) (p plan) {
	c.t.Helper()
	result := c.TryGangctl("plan", "-json", c.WriteFile("job.nomad.hcl", c.hcl(j)))
	require.NoError(c.t, json.Unmarshal([]byte(result.Stdout), &p), result.Stderr)
	return p
}

func testPreemption(t *testing.T, c *jobs) {
	urgent := job{id: "urgent", node: "node-2", priority: 90, groups: gpus(1)}
	p := c.plan(urgent)
	require.Equal(t, []string{"start", "node-2"}, []string{p.Verdict, p.Members[0].Node})

	low := c.run(job{id: "low", node: "node-2", priority: 20, groups: gpus(1), meta: meta{"gang_max_restarts": "0"}})
	c.run(job{id: "kept", node: "node-2", priority: 10, groups: gpus(1), meta: meta{"gang_preemptible": "false"}})
	c.Eventually("the plan to preempt", func() bool { p = c.plan(urgent); return p.Verdict == "preempt" })
	require.Len(t, p.Preempts, 1)
	require.Contains(t, p.Preempts[0], "low")
	p = c.plan(job{id: "both", node: "node-2", priority: 90, groups: gpus(2)})
	require.Equal(t, "wait", p.Verdict)
	require.Contains(t, p.Reason, "of 2 nodes, 1 ")
	require.NotZero(t, c.TryNomad("job", "inspect", "urgent").Code, "a plan registers nothing")

	c.run(urgent)
	require.Contains(t, c.Output(low.Members[0].AllocID, "main"), "signalled")
	require.Zero(t, c.waits("low", "0 of 1").Restarts)
	require.Equal(t, 1, c.Status("kept").Attempt)
	c.exit("urgent", "w", 0)
	c.WaitAttempt("low", 2)
}

func testReclaim(t *testing.T, c *jobs) {
	c.run(job{id: "borrower", node: "node-2", priority: 90, groups: gpus(2), meta: meta{"gang_queue": "vision"}})
	c.Eventually("the loan to show", func() bool { return c.queue("vision").Borrowed == 1 && c.queue("lab").Used == 2 })
	c.run(job{id: "owner", node: "node-2", groups: gpus(1), meta: meta{"gang_queue": "speech"}})
	c.waits("borrower", "1 of 2 members fit")
}

func testKeptRoom(t *testing.T, c *jobs) {
	c.run(job{id: "opener", groups: noGPUs("w")})
	c.submit(job{id: "older", node: "node-2", groups: gpus(2), meta: meta{"gang_after_success": "opener"}})
	changing := job{id: "changing", node: "node-2", groups: gpus(1)}
	first := c.run(changing)
	c.exit("opener", "w", 0)
	c.waits("older", "1 of 2 members fit")

	changing.groups[0].memory = 100
	c.submit(changing)
	require.Equal(t, first.Members[0].GPUs, c.WaitAttempt("changing", 2).Members[0].GPUs)
	require.Empty(t, c.Allocs("older"))
}

func testElastic(t *testing.T, c *jobs) {
	size := func(members int) harness.Status {
		return c.WaitStatus("elastic", "its size to change", func(s harness.Status) bool {
			return s.State == "running" && len(s.Members) == members && len(c.LiveAllocs("elastic")) == members
		})
	}
	c.run(job{id: "neighbour", node: "node-1", groups: gpus(1)})
	first := c.run(job{id: "elastic", node: "node-1", meta: meta{"gang_grow": "true"},
		groups: []group{{name: "w", count: 3, milli: 1000, meta: meta{"gang_min": "1"}}}})
	require.Len(t, first.Members, 2)

	c.exit("neighbour", "w", 0)
	c.WaitStdout(size(3).Members[2].AllocID, "main", "started")

	c.run(job{id: "pressing", node: "node-1", priority: 90, groups: gpus(2)})
	last := size(1)
	require.Equal(t, []any{1, first.Members[0].AllocID}, []any{last.Attempt, last.Members[0].AllocID})
}

func testPreemptedByNomad(t *testing.T, c *jobs) {
	c.Nomad("operator", "scheduler", "set-config", "-preempt-batch-scheduler=true")
	defer c.Nomad("operator", "scheduler", "set-config", "-preempt-batch-scheduler=false")
	c.run(job{id: "pair", node: "node-1", priority: 20, meta: meta{"gang_max_restarts": "0"}, groups: []group{{name: "w", count: 2, memory: 1500}}})
	c.submit(job{id: "intruder", node: "node-1", priority: 90, unheld: true, groups: []group{{name: "w", count: 1, memory: 1500}}})

	require.Zero(t, c.waits("pair", "1 of 2 members fit").Restarts)
	require.True(t, slices.ContainsFunc(c.Allocs("pair"), func(a *api.AllocationListStub) bool { return a.PreemptedByAllocation != "" }))
	c.exit("intruder", "w", 0)
	require.Len(t, c.WaitAttempt("pair", 2).Members, 2)
}
