// Package outcomes_test holds what Caravan reports of a job against what the job's commands did.
// Every cluster here has ACLs on, and its controller has the least policy.
package outcomes_test

import (
	"testing"
	"time"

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

func waitGone(c *harness.Cluster, starts ...probe.Start) {
	c.T().Helper()
	c.Eventually("the commands to be gone", func() bool { return !probe.AnyAlive(starts) })
}
