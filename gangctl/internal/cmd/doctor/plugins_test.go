package doctor_test

import (
	"net/http"
	"testing"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

func withoutDriver(c *cluster) { c.nodes[0].Drivers = nil }

func withoutGPUs(c *cluster) { c.nodes[0].NodeResources.Devices = nil }

// withNvidiaPlugin adds GPUs that NVIDIA's plugin offers.
func withNvidiaPlugin(uuids ...string) change {
	return func(c *cluster) {
		group := &api.NodeDeviceResource{Vendor: names.Vendor, Type: names.NvidiaType, Name: "T4"}
		for _, uuid := range uuids {
			group.Instances = append(group.Instances, &api.NodeDevice{ID: uuid, Healthy: true})
		}
		c.nodes[0].NodeResources.Devices = append(c.nodes[0].NodeResources.Devices, group)
	}
}

// withPluginBlocks lets the node tell a config whose plugin blocks have these labels.
func withPluginBlocks(labels ...string) change {
	return func(c *cluster) {
		c.clientConfig = &clientConfig{PluginDir: "/opt/plugins"}
		for _, label := range labels {
			c.clientConfig.Plugins = append(c.clientConfig.Plugins, struct{ Name string }{label})
		}
	}
}

func TestNodes(t *testing.T) {
	second := withNode(soundNode("n2", "GPU-c"))
	down := func(c *cluster) { c.nodes[0].Status = api.NodeStatusDown }
	testCheck(t, "nodes",
		given("all are ready", second).says(),
		given("one is down", second, down).says(`warning: The node is down.*\[n1\].*nomad system gc`),
		given("the only one is down", down).says("warning: The node is down", "error: No node is ready"),
		given("one can't be read", second, refusing(http.StatusInternalServerError, "/v1/node/id-n2")).says(`warning: The node can't be read.*\[n2\]`),
		given("none can be listed", refusing(http.StatusForbidden, "/v1/nodes")).says("error: The nodes can't be listed.*node read"),
	)
}

func TestTheDriverOnANode(t *testing.T) {
	second, bothBlocks := withNode(soundNode("n2", "GPU-c")), withPluginBlocks(names.DriverPlugin, names.DevicePlugin)
	option := func(name, value string) change {
		return func(c *cluster) { c.clientConfig.Client.Options = attributes{name: value} }
	}
	saying := func(healthy bool, description string) change {
		return func(c *cluster) {
			c.nodes[0].Drivers[names.Driver] = &api.DriverInfo{Detected: true, Healthy: healthy, HealthDescription: description}
		}
	}
	const missing = "error: The driver is missing, so no member of a gang can run here"
	testCheck(t, "plugins",
		given("it runs", second).says("ok: The driver runs on 2 of 2 nodes, and 2 offer GPUs"),
		given("it is unhealthy", saying(false, "no cgroups")).says(`error: The driver says: no cgroups\. \[n1\]`),
		given("it is healthy, but has a problem", saying(true, "MPS is down")).says("error: The driver says: MPS is down"),
		given("no node has it", withoutDriver).says(missing, "error: No node has the driver"),
		given("the config is unknown", second, withoutDriver).says(missing+`\. \[n1\].*With agent read`),
		given("Nomad only remembers it", second, withAttributes(attributes{names.NodeAttrVersion: ""})).says(missing),
		given("it has no block", second, withoutDriver, withPluginBlocks("docker", names.DevicePlugin)).says(missing+": .*no block for it.*/opt/plugins"),
		given("its label is wrong", second, withoutDriver, withPluginBlocks("caravan", names.DevicePlugin)).
			says(missing+`: its block has the wrong label, "caravan".*plugin "nomad-driver-caravan"`),
		given("its file is missing", second, withoutDriver, bothBlocks).says(missing+": .*no such program.*/opt/plugins"),
		given("the allowlist lacks it", second, withoutDriver, bothBlocks, option("driver.allowlist", "docker")).says(missing+": .*bars it"),
		given("the allowlist has it", second, withoutDriver, bothBlocks, option("driver.allowlist", "docker, caravan")).says(missing+": .*no such program"),
		given("the denylist has it", second, withoutDriver, bothBlocks, option("driver.denylist", "caravan")).says(missing+": .*bars it"),
		given("a node that has nothing of ours", second, withoutDriver, withoutGPUs, withAttributes(attributes{names.NodeAttrNVML: ""}), withPluginBlocks()).
			says("warning: The driver is missing"),
		given("another node answers at its address", second, bothBlocks, func(c *cluster) { c.nodes[1].Drivers = nil }).says(missing+`\. \[n2\]`),
	)
}

func TestANodeThatOffersNoGPUs(t *testing.T) {
	bare := func(c *cluster) {
		withoutGPUs(c)
		withNode(soundNode("n2", "GPU-c"))(c)
	}
	noNVML := withAttributes(attributes{names.NodeAttrNVML: "no such file"})
	driverBlock, bothBlocks := withPluginBlocks(names.DriverPlugin), withPluginBlocks(names.DriverPlugin, names.DevicePlugin)
	const passes = "ok: The driver runs on 2 of 2 nodes, and 1 offer GPUs"
	testCheck(t, "plugins",
		given("it is meant to have none", bare, noNVML, driverBlock).says(passes),
		given("it may be meant to have none", bare, noNVML).says("note: No GPUs are offered, and NVML .*no such file.*None for a node without GPUs", passes),
		given("NVIDIA's plugin has them", bare, withNvidiaPlugin("GPU-a")).says("note: NVIDIA's plugin offers the GPUs here", passes),
		given("the plugin lacks NVML", bare, noNVML, bothBlocks).says("error: The device plugin is configured, but NVML .*no such file.*nvidia-smi"),
		given("the plugin finds none", bare, bothBlocks).says("error: The device plugin is configured, but offers no GPUs.*/opt/plugins.*ignored_gpu_ids"),
		given("the plugin has no block", bare, driverBlock).says(`error: NVML works here.*no block for it.*add plugin "nomad-device-caravan"`),
		given("its label is wrong", bare, withPluginBlocks(names.DriverPlugin, "milligpu")).says(`error: The device plugin is not loaded.*"milligpu"`),
		given("it is the only node", withoutGPUs, noNVML, driverBlock).says("error: No node offers GPUs"),
	)
}

func TestVersions(t *testing.T) {
	oldDriver := withAttributes(attributes{names.NodeAttrVersion: "0.0.1"})
	testCheck(t, "versions",
		given("one release").says("ok: All that runs has version"),
		given("an old driver", oldDriver).says(`warning: The driver has version 0.0.1, and the controller .*\[n1\] Install one release`),
		given("and no controller", oldDriver, withController(nil)).says("warning: The driver has version 0.0.1, and this gangctl"),
		given("an old device plugin", withGPUAttribute(names.AttrPluginVersion, "0.0.1")).says(`warning: The device plugin has version 0.0.1.*\[n1\]`),
		given("a newer controller", withController(&report.Health{OK: true, Leader: true, Version: "99.0.0"})).
			says("warning: This gangctl .* the controller 99.0.0", "warning: The driver", "warning: The device plugin"),
		given("a driver without signals", withAttributes(attributes{names.NodeAttrSignals: "", names.NodeAttrGPUIDs: ""})).says("warning: .*too old to hold commands back"),
		given("a driver without gang_ipc", withAttributes(attributes{names.NodeAttrGPUIDs: ""})).says("warning: .*too old for gang_ipc"),
	)
}
