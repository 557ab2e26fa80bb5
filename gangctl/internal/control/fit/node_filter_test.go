package fit_test

import (
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

func TestPoolsAndDatacenters(t *testing.T) {
	for _, test := range []struct {
		name              string
		nodePool, jobPool string
		datacenters       []string
		cause             string
	}{
		{name: "a job without a pool is in the default one", nodePool: "default"},
		{name: "and in no other", nodePool: "gpu", cause: `not in node pool "default"`},
		{name: "a named pool", nodePool: "gpu", jobPool: "gpu"},
		{name: "a named pool leaves out the default one", nodePool: "default", jobPool: "gpu", cause: `not in node pool "gpu"`},
		{name: "the pool all has every node", nodePool: "gpu", jobPool: "all"},
		{name: "one of several datacenters", nodePool: "default", datacenters: []string{"west", "us.east-1"}},
		{name: "other datacenters", nodePool: "default", datacenters: []string{"us", "east-1"}, cause: "not in datacenter us or east-1"},
		{name: "any datacenter", nodePool: "default", datacenters: []string{"*"}},
		{name: "a wildcard", nodePool: "default", datacenters: []string{"us.*-1"}},
		{name: "only the star is special", nodePool: "default", datacenters: []string{"us.east.*"}, cause: "not in datacenter us.east.*"},
	} {
		node, job := readyNode("n"), jobOf(jobtest.Task("t"))
		node.NodePool, node.Datacenter = test.nodePool, "us.east-1"
		job.NodePool, job.Datacenters = &test.jobPool, test.datacenters
		assert.Equal(t, test.cause, nodeCause(t, node, job), test.name)
	}
}

func TestAGroupNeedsTheDriverOfEveryTaskAndOurs(t *testing.T) {
	healthy := &api.DriverInfo{Detected: true, Healthy: true}
	for _, test := range []struct {
		name    string
		drivers map[string]*api.DriverInfo
		cause   string
	}{
		{"both", map[string]*api.DriverInfo{"docker": healthy, names.Driver: healthy}, ""},
		{"not installed", map[string]*api.DriverInfo{names.Driver: healthy}, `without a healthy driver "docker"`},
		{"not detected", map[string]*api.DriverInfo{"docker": {}, names.Driver: healthy}, `without a healthy driver "docker"`},
		{"not healthy", map[string]*api.DriverInfo{"docker": {Detected: true}, names.Driver: healthy}, `without a healthy driver "docker"`},
		{"none for the gate", map[string]*api.DriverInfo{"docker": healthy}, `without a healthy driver "caravan"`},
	} {
		node, task := readyNode("n"), jobtest.Task("t")
		node.Drivers, task.Driver = test.drivers, "docker"
		assert.Equal(t, test.cause, nodeCause(t, node, jobOf(task)), test.name)
	}
}

func TestNetworksAndPorts(t *testing.T) {
	node := readyNode("n")
	node.NetworkModes = []string{"host", "bridge"}
	node.Addresses = map[string][]string{"default": {"10.0.0.1"}, "storage": {"10.1.0.1"}}
	node.Meta["fast"] = "storage"
	node.ReservedResources.Networks.ReservedHostPorts = "22, 8500-8600"
	static := func(port api.Port) api.NetworkResource { return api.NetworkResource{ReservedPorts: []api.Port{port}} }
	dynamic := func(port api.Port) api.NetworkResource { return api.NetworkResource{DynamicPorts: []api.Port{port}} }
	for _, test := range []struct {
		name           string
		network        api.NetworkResource
		cause          string
		claims         []string
		needsNomadPlan bool
	}{
		{name: "bridge mode", network: api.NetworkResource{Mode: "bridge"}},
		{name: "no network at all", network: api.NetworkResource{Mode: "none"}},
		{name: "an unknown CNI network", network: api.NetworkResource{Mode: "cni/lab"}, cause: `without the network mode "cni/lab"`},
		{name: "a dynamic port", network: dynamic(api.Port{To: 22})},
		{name: "a static port", network: static(api.Port{Value: 8601}), claims: []string{"port 8601"}},
		{name: "on the default network by name", network: static(api.Port{Value: 80, HostNetwork: "default"}), claims: []string{"port 80"}},
		{name: "with ignore_collision", network: static(api.Port{Value: 80, IgnoreCollision: true})},
		{name: "a reserved port", network: static(api.Port{Value: 22}), cause: "reserving port 22", claims: []string{"port 22"}},
		{name: "the first of a reserved range", network: static(api.Port{Value: 8500}), cause: "reserving port 8500", claims: []string{"port 8500"}},
		{name: "the last of a reserved range", network: static(api.Port{Value: 8600}), cause: "reserving port 8600", claims: []string{"port 8600"}},
		{name: "a named host network", network: static(api.Port{Value: 80, HostNetwork: "storage"}), needsNomadPlan: true},
		{name: "one that a variable names", network: dynamic(api.Port{HostNetwork: "${meta.fast}"}), needsNomadPlan: true},
		{name: "a missing one", network: dynamic(api.Port{HostNetwork: "public"}), cause: `without the host network "public"`, needsNomadPlan: true},
	} {
		job := jobOf(jobtest.Task("t"))
		job.TaskGroups[0].Networks = []*api.NetworkResource{&test.network}
		demand := clusterOf(node).Demand(specOf(t, job), nil)
		assert.Equal(t, test.cause, nodeCause(t, node, job), test.name)
		assert.Equal(t, test.claims, demand.Groups[0].Claims, test.name)
		assert.Equal(t, test.needsNomadPlan, demand.NeedsNomadPlan, test.name)
	}
}

func TestAStaticPortInATasksResourcesIsClaimedToo(t *testing.T) {
	task := jobtest.Task("t")
	task.Resources.Networks = []*api.NetworkResource{{ReservedPorts: []api.Port{{Label: "http", Value: 80}}}}
	require.Equal(t, []string{fit.PortClaim(80)}, groupOf(t, clusterOf(readyNode("n")), task).Claims)
}

func TestVolumes(t *testing.T) {
	node := readyNode("n")
	node.HostVolumes = map[string]*api.HostVolumeInfo{"scratch": {}, "models": {ReadOnly: true}, "dynamic": {ID: "volume-1"}, "shard[0]": {}}
	for _, test := range []struct {
		name           string
		request        api.VolumeRequest
		cause          string
		needsNomadPlan bool
	}{
		{name: "writable", request: api.VolumeRequest{Type: "host", Source: "scratch"}},
		{name: "reading a writable one", request: api.VolumeRequest{Type: "host", Source: "scratch", ReadOnly: true}},
		{name: "reading a read-only one", request: api.VolumeRequest{Type: "host", Source: "models", ReadOnly: true}},
		{name: "writing a read-only one", request: api.VolumeRequest{Type: "host", Source: "models"}, cause: `with the host volume "models" read-only`},
		{name: "the source counts, not the label", request: api.VolumeRequest{Type: "host", Source: "data"}, cause: `without the host volume "data"`},
		{name: "dynamic", request: api.VolumeRequest{Type: "host", Source: "dynamic"}, needsNomadPlan: true},
		{name: "per_alloc adds an index to the source", request: api.VolumeRequest{Type: "host", Source: "shard", PerAlloc: true}, needsNomadPlan: true},
		{name: "CSI", request: api.VolumeRequest{Type: "csi", Source: "remote"}, needsNomadPlan: true},
	} {
		job := jobOf(jobtest.Task("t"))
		job.TaskGroups[0].Volumes = map[string]*api.VolumeRequest{"scratch": &test.request}
		assert.Equal(t, test.cause, nodeCause(t, node, job), test.name)
		assert.Equal(t, test.needsNomadPlan, clusterOf(node).Demand(specOf(t, job), nil).NeedsNomadPlan, test.name)
	}
}

func TestDevicesOfOtherPlugins(t *testing.T) {
	node := readyNode("n")
	node.OtherDevices = []string{"amd/gpu/MI300", "xilinx/fpga/u250"}
	for requested, offered := range map[string]bool{
		"fpga": true, "xilinx/fpga": true, "xilinx/fpga/u250": true, "amd/gpu": true,
		"tpu": false, "xilinx": false, "intel/fpga": false, "xilinx/gpu": false, "xilinx/fpga/u50": false,
	} {
		job := jobOf(deviceTask(requested, 1))
		assert.Equal(t, offered, nodeCause(t, node, job) == "", requested)
		assert.True(t, clusterOf(node).Demand(specOf(t, job), nil).NeedsNomadPlan, requested)
	}
}

func TestCoresNUMAAndAllocationLimitsAreLeftToNomadsPlan(t *testing.T) {
	needsPlan := func(node *nomad.Node, resources api.Resources) bool {
		task := jobtest.Task("t")
		task.Resources = &resources
		return clusterOf(node).Demand(specOf(t, jobOf(task)), nil).NeedsNomadPlan
	}
	plain, limited := readyNode("plain"), readyNode("limited")
	limited.NodeMaxAllocs = 10
	assert.False(t, needsPlan(plain, api.Resources{CPU: new(500)}))
	assert.True(t, needsPlan(plain, api.Resources{Cores: new(2)}))
	assert.True(t, needsPlan(plain, api.Resources{NUMA: &api.NUMAResource{Affinity: "require"}}))
	assert.True(t, needsPlan(limited, api.Resources{CPU: new(500)}))
}

func TestWithoutNodesKeepsTheEarlierCause(t *testing.T) {
	free, ineligible := readyNode("free"), readyNode("ineligible")
	ineligible.SchedulingEligibility = api.NodeSchedulingIneligible
	c := clusterOf(free, ineligible)
	narrowed := c.WithoutNodes(groupOf(t, c, jobtest.Task("t")).Nodes, map[string]string{"free": "refused", "ineligible": "refused", "gone": "refused"})
	require.Equal(t, []string{"refused", "ineligible"}, causesByNode(narrowed.Cause, narrowed.Causes))
}

func TestANodeThatIsOutOfServicePassesTheLastingFilter(t *testing.T) {
	ready, draining, down, sick, elsewhere := readyNode("ready"), readyNode("draining"), readyNode("down"), readyNode("sick"), readyNode("elsewhere")
	draining.DrainStrategy, down.Status, sick.Drivers[names.Driver].Healthy = &api.DrainStrategy{}, api.NodeStatusDown, false
	elsewhere.NodePool, elsewhere.Status = "other", api.NodeStatusDown
	const otherPool = `not in node pool "default"`

	c := clusterOf(ready, draining, down, sick, elsewhere)
	f := groupOf(t, c, jobtest.Task("t")).Nodes
	require.Equal(t, []string{"", "draining", "down", `without a healthy driver "caravan"`, otherPool}, causesByNode(f.Cause, f.Causes))
	require.Equal(t, []string{"", "", "", "", otherPool}, causesByNode(f.Lasting.Cause, f.Lasting.Causes))
	require.Same(t, f.Lasting, c.WithoutNodes(f, map[string]string{"ready": "refused"}).Lasting)

	c = clusterOf(ready, elsewhere)
	f = groupOf(t, c, jobtest.Task("t")).Nodes
	require.Nil(t, f.Lasting)
	require.Same(t, f, c.WithoutNodes(f, map[string]string{"ready": "refused"}).Lasting)
}

func TestAGPUOfAnotherVendorIsLeftToItsPlugin(t *testing.T) {
	amd := readyNode("amd")
	amd.OtherDevices = []string{"amd/gpu/MI300"}
	task := jobtest.Task("t", 1)
	task.Resources.Devices[0].Name = "gpu"
	task.Resources.Devices[0].Constraints = []*api.Constraint{{LTarget: "${device.vendor}", Operand: "=", RTarget: "amd"}}
	group := groupOf(t, clusterOf(readyNode("nvidia", "T4"), amd), task)
	require.Empty(t, group.Variants)
	require.Equal(t, []string{`without a device "gpu"`, ""}, causesByNode(group.Nodes.Cause, group.Nodes.Causes))
}
