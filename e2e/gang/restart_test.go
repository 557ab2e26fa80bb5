package gang_test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestFailuresRestartTheGangUpToItsLimit(t *testing.T) {
	c := start(t, 1, 1)
	p := submitPuppet(t, c, "failing", `meta={gang_max_restarts="1"}`)
	first := p.waitStarts(2, 2)
	p.exit(3, first[1])

	second := p.waitStarts(4, 2)
	assert.Equal(t, 2, second[0].attempt)
	assert.False(t, anyAlive(first))
	p.exit(3, second[0])

	p.waitHoldsNothing("failed")
	assert.False(t, anyAlive(second))
	assert.Regexp(t, `\b3\b`, c.Status(p.name).Reason, "the reason gives the exit code")
	p.startsStay(4)
}

func TestMemberDiesWhileItsClientIsDown(t *testing.T) {
	c := start(t, 2, 2)
	ours := submitPuppet(t, c, "ours", "members=4", "milli=500")
	first := ours.waitStarts(4, 4)
	killWhileClientIsDown(t, c, first[1])
	second := ours.waitStarts(8, 4)
	assert.Equal(t, 2, second[0].attempt)
	assert.False(t, anyAlive(first))
	c.StopJobs(ours.name)

	// Nomad starts a raw_exec task again by itself, which the controller can only notice.
	other := submitPuppet(t, c, "other", "members=4", "milli=500", "driver=raw_exec")
	killWhileClientIsDown(t, c, other.waitStarts(4, 4)[1])
	c.Eventually("the second attempt to be all that runs", func() bool {
		alive := slices.DeleteFunc(other.starts(), func(s started) bool { return !s.alive() })
		return len(alive) == 4 && !slices.ContainsFunc(alive, func(s started) bool { return s.attempt != 2 })
	})
}

func killWhileClientIsDown(t *testing.T, c *harness.Cluster, member started) {
	t.Helper()
	c.Eventually("Nomad to know that the member runs", func() bool {
		task := c.Alloc(member.alloc).TaskStates["main"]
		return task != nil && task.State == "running"
	})
	node := c.NodeOf(member.alloc)
	harness.Stop(node)
	require.NoError(t, syscall.Kill(member.pid, syscall.SIGKILL))
	c.Eventually("the member to die", func() bool { return !member.alive() })
	c.Restart(node)
}

func TestLostNodeMovesTheGangWhole(t *testing.T) {
	t.Parallel()
	o := options(harness.Nodes(3, 1))
	o.ServerConfig = harness.FastHeartbeats
	c := harness.Start(t, o)
	p := submitPuppet(t, c, "gang", "milli=1000", `meta={gang_max_restarts="0"}`)
	first := p.waitStarts(2, 2)

	require.NoError(t, harness.PowerOff(c.NodeOf(first[0].alloc)))
	second := p.waitStarts(4, 2)
	assert.Equal(t, 2, second[0].attempt, "a lost node uses up no restart")
	assert.False(t, anyAlive(first))
}
