// Package outcomes_test holds what Caravan reports of a job against what the job's commands did.
// Every cluster here has ACLs on, and its controller has the least policy.
package outcomes_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

type meta = map[string]string

const quickRestarts = "restart_delay = \"200ms\"\n"

func start(t *testing.T, config string, nodes ...harness.NodeSpec) *harness.Cluster {
	t.Parallel()
	return harness.Start(t, harness.Options{Nodes: nodes, ACL: true, Controller: harness.ControllerSpec{Config: quickRestarts + config}})
}

func one(group probe.Group) []probe.Group { return []probe.Group{group} }

// startsStay checks that no further command starts, for many times the restart_delay.
func startsStay(c *harness.Cluster, p *probe.Probe, total int) {
	c.T().Helper()
	c.Consistently("no further command of "+p.ID+" starts", 2*time.Second, func() bool { return len(p.Starts()) == total })
}

// endsAs waits for a job's end, which must be in a state.
func endsAs(c *harness.Cluster, job, state string) harness.Status {
	c.T().Helper()
	status := c.WaitState(job, "succeeded", "failed", "cancelled", "invalid")
	require.Equal(c.T(), state, status.State, status.JSON)
	return status
}

func waitGone(c *harness.Cluster, starts ...probe.Start) {
	c.T().Helper()
	c.Eventually("the commands to be gone", func() bool { return !probe.AnyAlive(starts) })
}
