package device_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/booking"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
	"caravan/internal/version"
)

// TestPluginAlone has neither the controller nor our driver.
func TestPluginAlone(t *testing.T) {
	t.Parallel()
	gpus := gputest.GPUs(t.Name(), 4)
	gpus[0].NVLinks, gpus[1].NVLinks = []int{1, 1}, []int{0, 0}
	gpus[1].Model, gpus[1].MemoryMiB, gpus[1].NUMANode, gpus[1].UnlistedMiB = "L40S", 46068, 1, 123
	gpus[1].ReservedMiB, gpus[1].Fabric = 568, &gputest.Fabric{State: gputest.FabricCompleted, ClusterUUID: [16]byte{0xab, 15: 1}, Clique: 7}
	gpus[2].MIG = true
	standIn := gputest.New(t, gpus)
	node := onStandIn(standIn, `ignored_gpu_ids = ["`+gpus[3].UUID+`"]`, `slice_change_delay = "1s"`)
	node.NoDriver = true
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{node}, NoController: true})

	c.Run("fingerprint", func(t *testing.T, c *harness.Cluster) {
		group := groups(c, 1, 2)[gpus[1].UUID]
		require.Equal(t, "nvidia/milligpu/"+gpus[1].UUID, group.ID())
		require.Len(t, group.Instances, 1000)
		attributes := map[string]string{}
		for name, value := range group.Attributes {
			attributes[name] = value.String()
		}
		assert.Equal(t, map[string]string{
			"uuid": gpus[1].UUID, "model": "L40S", "index": "1", "memory": "46068 MiB", "numa_node": "1", "links": "0:102",
			"simulated": "false", "power": "700 W", "bar1": "131072 MiB", "pci_bandwidth": "63008 MB/s", "cores_clock": "1980 MHz",
			"memory_clock": "2619 MHz", "driver_version": "570.00", "persistence_mode": "Enabled", "compute_capability": "9.0",
			"pci_bus_id": "0000:11:00.0", "plugin_version": version.Number, "display_state": "Disabled", "usable_memory": "45500 MiB",
			"compute_mode": "default", "nvlink_domain": "ab000000-0000-0000-0000-000000000001.7",
		}, attributes)
		waitLog(c, 1, "leaving a GPU in MIG mode to NVIDIA's plugin")
	})

	c.Run("stats", func(t *testing.T, c *harness.Cluster) {
		c.Eventually("stats", func() bool { return strings.Contains(c.Nomad("node", "status", c.Node(1).ID), "123 / 46068 MiB") })
		assert.Regexp(t, `Temperature += 41 C`, c.Nomad("node", "status", "-stats", c.Node(1).ID))
	})

	small := attribute("memory", "<", "50 GiB")
	c.Run("a share lies on one GPU", func(t *testing.T, c *harness.Cluster) {
		env := job{name: "first", devices: milli(600, small)}.run(c)
		assert.Subset(t, env, map[string]string{
			names.EnvCUDADevices: gpus[1].UUID, names.EnvNvidiaDevices: gpus[1].UUID, names.EnvGPUMilli: "600", names.EnvGPUMemory: "27300",
		})

		bookings, err := booking.FromEnv(job{name: "two", devices: milli(100, small) + milli(200, small)}.run(c))
		require.NoError(t, err)
		require.Len(t, bookings, 2)
		assert.Equal(t, "300", booking.Env(bookings)[names.EnvGPUMilli])

		job{name: "too-much", devices: milli(101, small)}.isBlocked(t, c)
		c.StopJobs("too-much", "two")
	})

	c.Run("the compute mode changes while the plugin runs", func(t *testing.T, c *harness.Cluster) {
		standIn.UpdateGPU(t, 1, func(g *gputest.GPU) { g.ComputeMode = gputest.ComputeExclusive })
		exclusive := attribute(names.AttrComputeMode, "=", names.ComputeExclusive)
		bookings, err := booking.FromEnv(job{name: "exclusive", devices: milli(100, small, exclusive)}.run(c))
		require.NoError(t, err)
		assert.True(t, bookings[0].Exclusive)
		assert.EqualValues(t, 568, bookings[0].ReservedMiB)
		c.StopJobs("exclusive")
	})

	c.Run("a new slice size waits for running tasks", func(t *testing.T, c *harness.Cluster) {
		node.DeviceConfig += "\nslice_milli = 50"
		require.NoError(t, c.Node(1).Configure(node))
		c.Restart(c.Node(1))
		waitHealth(c, gpus[1].UUID, "busy: its slices change from 1 to 50 milli")
		idle := groups(c, 1, 2)[gpus[0].UUID]
		assert.Equal(t, "milligpu_x50", idle.Type)
		assert.Len(t, idle.Instances, 20)

		job{name: "whole", devices: device("nvidia/milligpu_x50", 20, small)}.isBlocked(t, c)
		c.KillPlugin(c.Node(1), names.DevicePlugin)
		c.Consistently("the GPU to stay booked", 3*time.Second, func() bool { return len(c.Allocs("whole")) == 0 })
		c.StopJobs("first")
		env := variables(c, c.WaitAllocs("whole", 1, "running")[0].ID)
		assert.Subset(t, env, map[string]string{names.EnvCUDADevices: gpus[1].UUID, names.EnvGPUMilli: "1000"})
	})
}

func TestPluginWaitsForNVML(t *testing.T) {
	t.Parallel()
	standIn := gputest.New(t, gputest.GPUs(t.Name(), 1))
	library := standIn.Library() + ".late"
	node := harness.NodeSpec{NoDriver: true, DeviceConfig: "poll_interval = \"100ms\"\nnvml_library = \"" + library + `"`}
	unseeded := harness.NodeSpec{NoDriver: true, DeviceConfig: "simulate {\ncount = 1\n}"}
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{node, unseeded, unseeded}, NoController: true})

	waitLog(c, 1, library+": cannot open shared object file")
	groups(c, 1, 0)
	require.NoError(t, os.Link(standIn.Library(), library))
	groups(c, 1, 1)

	c.Run("simulated GPUs keep UUIDs of their own", func(t *testing.T, c *harness.Cluster) {
		uuid := slices.Collect(maps.Keys(groups(c, 2, 1)))[0]
		assert.NotContains(t, groups(c, 3, 1), uuid)
		unseeded.DeviceConfig = "simulate {\ncount = 2\n}"
		require.NoError(t, c.Node(2).Configure(unseeded))
		c.Restart(c.Node(2))
		assert.Equal(t, "true", groups(c, 2, 2)[uuid].Attributes[names.AttrSimulated].String())
	})

	c.Run("simulated GPUs meet constraints written for real ones", func(t *testing.T, c *harness.Cluster) {
		capability := func(value string) string { return attribute("compute_capability", "version", value) }
		simulated, driver := attribute(names.AttrSimulated, "=", "true"), attribute("driver_version", "version", ">= 535.104")
		job{name: "hopper", devices: milli(10, simulated, driver, capability(">= 9.0"))}.run(c)
		job{name: "blackwell", devices: milli(10, capability(">= 10.0"))}.isBlocked(t, c)
		c.StopJobs("hopper", "blackwell")
	})

	c.Run("a bad config stops the agent", func(t *testing.T, c *harness.Cluster) {
		harness.Stop(c.Node(3))
		require.NoError(t, c.Node(3).Configure(harness.NodeSpec{NoDriver: true, DeviceConfig: "slice_milli = 7"}))
		require.NoError(t, c.Node(3).Start())
		waitLog(c, 3, "config.slice_milli: 7 is not 1, 10 or 50")
		c.Eventually("the agent to end", func() bool { return !c.Node(3).Running() })
	})
}
