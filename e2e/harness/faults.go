package harness

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/internal/localcluster"
	"caravan/internal/localcluster/proctree"
	"caravan/internal/names"
)

// Agent is a server, a node or a controller.
type Agent interface {
	Start() error
	WaitReady(context.Context) error
	Running() bool
	Signal(syscall.Signal)
	Kill()
}

// Pause freezes an agent until Resume.
func Pause(agent Agent) { agent.Signal(syscall.SIGSTOP) }

// Resume undoes Pause.
func Resume(agent Agent) { agent.Signal(syscall.SIGCONT) }

// Stop asks an agent to end and waits for that. It kills one that takes more than 30 s. A node's
// tasks go on.
func Stop(agent Agent) {
	agent.Signal(syscall.SIGTERM)
	Resume(agent)
	for deadline := time.Now().Add(30 * time.Second); agent.Running() && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	agent.Kill()
}

// PowerOff kills a node with its plugins and tasks, as a crash of the machine would.
func PowerOff(node *localcluster.Node) error {
	defer node.Kill()
	return proctree.KillAll(node.Dir)
}

// PluginPID returns the process that a node uses for a plugin, such as names.DriverPlugin, or 0.
// A node that was killed goes on with the driver of its last run.
func PluginPID(node *localcluster.Node, plugin string) (pid int) {
	parent := node.PID()
	for _, process := range proctree.List() {
		if args := process.Args(); len(args) != 1 || !strings.HasSuffix(args[0], "/"+plugin) {
			continue
		}
		if process.Parent == parent {
			return process.PID
		}
		if plugin == names.DriverPlugin && process.BelongsTo(node.Dir) {
			pid = process.PID
		}
	}
	return pid
}

// Restart stops a server, a node or a controller if it is running, starts it, and waits until it is ready.
func (c *Cluster) Restart(agent Agent) {
	c.t.Helper()
	Stop(agent)
	require.NoError(c.t, agent.Start())
	require.NoError(c.t, agent.WaitReady(c.t.Context()))
}

// KillPlugin kills a plugin of a node, such as names.DriverPlugin. Nomad starts it again by itself.
func (c *Cluster) KillPlugin(node *localcluster.Node, plugin string) {
	c.t.Helper()
	var pid int
	c.Eventually(fmt.Sprintf("%s to run on %s", plugin, node.Name), func() bool {
		pid = PluginPID(node, plugin)
		return pid != 0
	})
	require.NoError(c.t, syscall.Kill(pid, syscall.SIGKILL))
}
