// Package harness starts local clusters for end-to-end tests, and drives them as a user would.
//
// Every method fails the test on an error, unless its name starts with Try. Static ports of
// test jobs belong below 10000: clusters take theirs from above.
package harness

import (
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/localcluster"
)

type (
	// Options describes a cluster. Start fills in Dir, AwaitLeader and those Programs that are empty.
	Options = localcluster.Config
	// NodeSpec describes a client.
	NodeSpec = localcluster.NodeSpec
	// ControllerSpec describes a controller.
	ControllerSpec = localcluster.ControllerSpec
)

// FastHeartbeats is an Options.ServerConfig with which a silent client is down in about 10 s, not 30.
const FastHeartbeats = `server {
  min_heartbeat_ttl = "2s"
  heartbeat_grace   = "6s"
}`

// Nodes returns count nodes with gpus simulated GPUs each.
func Nodes(count, gpus int) []NodeSpec { return localcluster.Nodes(count, gpus) }

// Cluster is a local cluster as one test sees it, in one namespace.
type Cluster struct {
	*localcluster.Cluster
	programs  localcluster.Programs
	t         testing.TB
	namespace string
	env       []string
	// through is the controller whose proxy this view uses, or nil for the first that is running.
	through *localcluster.Controller
}

// Start starts a cluster that stops when the test ends. A test that fails gets the ends of the
// logs in its output, and keeps the cluster's folder.
//
// Start waits while too many clusters are running. Subtests that share a cluster must therefore
// not call t.Parallel, which could wait for those that wait here: use Together.
func Start(t testing.TB, options Options) *Cluster {
	t.Helper()
	options.Programs = withBuiltPrograms(t, options.Programs)
	TakeSlot(t)
	options.Dir, options.AwaitLeader = TempDir(t), true
	cluster, err := localcluster.Start(t.Context(), options)
	require.NoError(t, err)
	c := &Cluster{Cluster: cluster, programs: options.Programs, t: t, namespace: "default"}
	t.Cleanup(func() {
		if t.Failed() {
			c.logState()
		}
		assert.NoError(t, cluster.Stop())
	})
	return c
}

// TempDir returns a folder with a short path that every user can enter. It is removed when the
// test has passed.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "caravan-")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("kept %s", dir)
			return
		}
		assert.NoError(t, localcluster.RemoveAll(dir))
	})
	return dir
}

// For returns the same cluster for a subtest.
func (c *Cluster) For(t testing.TB) *Cluster {
	view := *c
	view.t = t
	return &view
}

// T returns the test that this view's methods fail.
func (c *Cluster) T() testing.TB { return c.t }

// In returns the same cluster, with commands and queries going to a namespace.
func (c *Cluster) In(namespace string) *Cluster {
	view := c.WithEnv("NOMAD_NAMESPACE=" + namespace)
	view.namespace = namespace
	return view
}

// WithEnv returns the same cluster, with further KEY=VALUE entries for its commands.
func (c *Cluster) WithEnv(env ...string) *Cluster {
	view := *c
	view.env = append(append([]string{}, c.env...), env...)
	return &view
}

// Programs returns the paths of what the cluster runs.
func (c *Cluster) Programs() localcluster.Programs { return c.programs }

// Processes returns the servers, the nodes and the controllers.
func (c *Cluster) Processes() (all []*localcluster.Process) {
	for _, server := range c.Servers {
		all = append(all, server.Process)
	}
	for _, node := range c.Nodes {
		all = append(all, node.Process)
	}
	for _, controller := range c.Controllers {
		all = append(all, controller.Process)
	}
	return all
}

// Node returns node-NUMBER, counted from 1.
func (c *Cluster) Node(number int) *localcluster.Node { return c.Nodes[number-1] }

// NodeOf returns the node of an allocation.
func (c *Cluster) NodeOf(allocID string) *localcluster.Node {
	c.t.Helper()
	name := c.Alloc(allocID).NodeName
	return c.Nodes[slices.IndexFunc(c.Nodes, func(node *localcluster.Node) bool { return node.Name == name })]
}

// Controller returns the first controller.
func (c *Cluster) Controller() *localcluster.Controller { return c.Controllers[0] }

// AddNode starts one more client, and waits until it is ready.
func (c *Cluster) AddNode(spec NodeSpec) *localcluster.Node {
	c.t.Helper()
	node, err := c.StartNode(spec)
	require.NoError(c.t, err)
	require.NoError(c.t, node.WaitReady(c.t.Context()))
	return node
}

// AddController starts one more controller, and waits until it listens.
func (c *Cluster) AddController(spec ControllerSpec) *localcluster.Controller {
	c.t.Helper()
	controller, err := c.Cluster.AddController(c.t.Context(), spec)
	require.NoError(c.t, err)
	return controller
}

// Token returns a new token that has only the given ACL rules.
func (c *Cluster) Token(name, rules string) string {
	c.t.Helper()
	token, err := c.NewToken(c.t.Context(), name, rules)
	require.NoError(c.t, err)
	return token
}
