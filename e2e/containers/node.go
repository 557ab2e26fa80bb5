//go:build docker || podman

package containers

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

// Image is the name under which each engine has RootFS. Like NVIDIA's CUDA images, it sets ImageEnv.
const (
	Image    = "localhost/caravan-test:1"
	ImageEnv = "ENV NVIDIA_VISIBLE_DEVICES=all"
)

// GPUs are the node's, in the stand-in for NVML. Tasks can have 80000 MiB of each.
var GPUs = func() []gputest.GPU {
	gpus := gputest.GPUs("containers", 8)
	for i := range gpus {
		gpus[i].ReservedMiB = gpus[i].MemoryMiB - 80000
	}
	return gpus
}()

// DeviceNode is the name under /dev of the GPU with an index in GPUs.
func DeviceNode(index int) string { return fmt.Sprint("nvidia", index) }

// Engine describes a running engine to Nomad.
type Engine struct {
	// Driver is the task driver's name, and Plugins has its program unless Nomad has it built in.
	Driver  string
	Plugins []string
	// PluginBlock configures the driver.
	PluginBlock string
	// TaskConfig is what every task needs in its config.
	TaskConfig string
}

// Rig is a cluster of one node that has an engine and GPUs.
type Rig struct {
	*harness.Cluster
	Engine Engine
	NVML   *gputest.StandIn
}

const clientConfig = `
client {
  network_interface           = %q
  cni_path                    = "/usr/lib/cni"
  bridge_network_hairpin_mode = true
}
`

// Start starts a cluster that stops when the test ends.
func Start(t *testing.T, engine Engine) Rig {
	nvml := gputest.New(t, GPUs)
	c := harness.Start(t, harness.Options{
		Nodes: []harness.NodeSpec{{
			Plugins: engine.Plugins, Drivers: []string{engine.Driver},
			Meta:         map[string]string{names.NodeMetaAddress: NodeAddress},
			Env:          []string{"LD_LIBRARY_PATH=" + nvml.Dir},
			DeviceConfig: fmt.Sprintf("dev_root = %q", makeDeviceNodes(t)),
			AgentConfig:  fmt.Sprintf(clientConfig, nodeInterface) + engine.PluginBlock,
		}},
		Controller: harness.ControllerSpec{Config: `preemption { min_run_time = "0s" }`},
	})
	c.Eventually("the node to have the engine and the GPUs", func() bool {
		node, _, err := c.API.Nodes().Info(c.Node(1).ID, nil)
		require.NoError(t, err)
		driver := node.Drivers[engine.Driver]
		return driver != nil && driver.Healthy && len(node.NodeResources.Devices) == len(GPUs)
	})
	return Rig{c, engine, nvml}
}

// makeDeviceNodes returns a folder with the nodes of NVIDIA's driver. Each is /dev/null by another name.
func makeDeviceNodes(t *testing.T) string {
	dir := harness.TempDir(t)
	nodes := []string{"nvidiactl", "nvidia-uvm", "nvidia-uvm-tools"}
	for i := range GPUs {
		nodes = append(nodes, DeviceNode(i))
	}
	for _, name := range nodes {
		require.NoError(t, unix.Mknod(filepath.Join(dir, name), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))))
	}
	return dir
}

// Run runs a subtest on the cluster, and then stops the jobs that it has left.
func (r Rig) Run(name string, test func(*testing.T, Rig)) {
	r.Cluster.Run(name, func(t *testing.T, c *harness.Cluster) {
		defer func() {
			for _, status := range c.Statuses() {
				if len(c.LiveAllocs(status.ID)) > 0 || status.State == "queued" {
					c.StopJobs(status.ID)
				}
			}
		}()
		test(t, Rig{c, r.Engine, r.NVML})
	})
}
