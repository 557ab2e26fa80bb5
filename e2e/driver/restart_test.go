package driver_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/admission"
	"caravan/internal/names"
)

const untilTold = `until test -e go; do sleep 0.1; done; `

// testRestarts kills the plugin and then the client under tasks in every state. It needs two free GPUs.
func testRestarts(t *testing.T, c *harness.Cluster) {
	survivor := start(t, c, "survivor", job{script: `echo ready; ` + untilTold + `echo after; exit 41`})
	unseen := start(t, c, "unseen", job{script: `echo ready; ` + untilTold + `exit 42`})
	waiting := waitAtGate(t, c)
	kept := keepBack(t, c, "kept")
	slow := start(t, c, "slow", job{
		script: `trap 'echo stopping; ` + untilTold + `exit' INT; ` + idle, milli: []int{1000, 1000},
		task: `kill_timeout = "10m"`,
	})
	slow.stop()
	c.WaitStdout(slow.id, "main", "stopping")

	node := c.Node(1)
	c.KillPlugin(node, names.DriverPlugin)
	c.Eventually("exec to work again", func() bool { return survivor.exec("true").Code == 0 })

	plugin := harness.PluginPID(node, names.DriverPlugin)
	node.Kill()
	require.NoError(t, syscall.Kill(plugin, syscall.SIGKILL))
	unseen.touch("go")
	c.Eventually("a task to end while nothing watches", func() bool { return len(unseen.processes()) == 0 })
	c.Restart(node)

	assert.Equal(t, 42, unseen.exit().ExitCode)
	assert.Equal(t, "ready\n", unseen.stdout())
	survivor.touch("go")
	assert.Equal(t, 41, survivor.exit().ExitCode)
	assert.Equal(t, "ready\nafter\n", survivor.stdout())

	assert.Empty(t, c.Stdout(waiting.id, "early"))
	waiting.writeRoster("this attempt")
	assert.False(t, waiting.wait("late").Failed)
	assert.Equal(t, []string{"rank 0\n", "ran\n", "rank 0\n"},
		[]string{c.Output(waiting.id, "early"), c.Output(waiting.id, "main"), c.Output(waiting.id, "late")})

	assert.Empty(t, kept.stdout())
	kept.signal(admission.ReleaseSignal)
	assert.Zero(t, kept.exit().ExitCode)
	assert.Equal(t, "1\n", kept.stdout())

	c.Submit(job{script: "echo ran", milli: []int{1000}}.hcl("next"))
	c.Consistently("the slow task to keep its GPUs", time.Second, func() bool {
		return len(slow.processes()) > 0 && len(c.LiveAllocs(slow.job)) == 1 && len(c.Allocs("next")) == 0
	})
	slow.touch("go")
	next := c.WaitAllocs("next", 1, "complete")[0]
	assert.Equal(t, "ran\n", c.WaitStdout(next.ID, "main", "\n"))
}
