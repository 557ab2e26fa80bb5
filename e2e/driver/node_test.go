package driver_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/admission"
	"caravan/internal/names"
)

// TestOperatorsChoices takes one node through a power cut and a loss of privileges.
func TestOperatorsChoices(t *testing.T) {
	needRoot(t)
	t.Parallel()
	spec := harness.NodeSpec{Isolation: "required", DriverConfig: "allow_root = true"}
	c := harness.Start(t, harness.Options{NoController: true, Nodes: []harness.NodeSpec{spec}})
	c.Together(map[string]harness.Subtest{
		"root stays inside": testConfinedRoot,
		"jobs can't unveil": func(t *testing.T, c *harness.Cluster) {
			assert.Contains(t, refusal(t, c, "", job{script: "echo ran", config: `unveil = ["r:/home"]`}), "needs unveil_by_task = true")
		},
	})
	c.Run("power cut", testPowerCut)
	c.Run("no privileges", testCannotIsolate)
}

func testConfinedRoot(t *testing.T, c *harness.Cluster) {
	const isRoot = "test $(id -u) = 0"
	assert.Equal(t, isRoot+"\n", output(t, c, "", job{task: `user = "root"`, script: attempts(
		isRoot, "mknod /dev/n c 1 5", "mount -t tmpfs x /tmp", "umount private", "touch /etc/caravan-test",
		"test -w /proc/sys/kernel/core_pattern", "test -w /sys/fs/cgroup", "readlink /proc/1/fd/0", "ls "+c.Node(1).Dir+"/alloc/.caravan",
	)}))
}

func testPowerCut(t *testing.T, c *harness.Cluster) {
	a := start(t, c, "", job{script: idle, group: soloPorts + "restart {\n attempts = 2\n delay = \"100ms\"\n}", admission: &admission.Task{Token: t.Name(), Solo: true}})
	require.NoError(t, harness.PowerOff(c.Node(1)))
	c.Restart(c.Node(1))
	assert.True(t, a.wait("main").Failed)
	assert.Contains(t, a.events("main"), "refused a second start")
	assert.Equal(t, 1, strings.Count(a.stdout(), "ready"))
	assert.Empty(t, a.processes())
}

// testCannotIsolate takes from the agent the capability to make namespaces.
func testCannotIsolate(t *testing.T, c *harness.Cluster) {
	setpriv, err := exec.LookPath("setpriv")
	require.NoError(t, err)
	node := c.Node(1)
	harness.Stop(node)
	node.Args = append([]string{setpriv, "--bounding-set=-sys_admin"}, node.Args...)
	require.NoError(t, node.Start())
	c.Eventually("the driver to be unhealthy", func() bool { return !nodeInfo(t, c).Drivers[names.Driver].Healthy })
	assert.Regexp(t, `can't be isolated: .*not permitted.*isolation = "none"`, nodeInfo(t, c).Drivers[names.Driver].HealthDescription)
	assert.Equal(t, "none", nodeInfo(t, c).Attributes[names.NodeAttrIsolation])
}
