package fit_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// node returns one that is in service, with a GPU of 16000 MiB for each model.
func node(id string, models ...string) *nomad.Node {
	n := &nomad.Node{NetworkModes: []string{"host"}, Node: api.Node{
		ID: id, NodePool: api.NodePoolDefault, Status: api.NodeStatusReady, SchedulingEligibility: api.NodeSchedulingEligible,
		Drivers: map[string]*api.DriverInfo{names.Driver: {Detected: true, Healthy: true}},
	}}
	for i, model := range models {
		n.GPUs = append(n.GPUs, nomad.GPU{UUID: fmt.Sprint(id, i), Model: model, Index: i, MemoryMiB: 16000, UsableMiB: 16000, SliceMilli: 1})
	}
	return n
}

func groupOf(t *testing.T, c *fit.Cluster, task *api.Task) sched.Group {
	spec := jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 1, task))).Spec
	require.NoError(t, spec.Problem)
	return c.Demand(spec, nil).Groups[0]
}

// byNode returns the cause of each node, or "".
func byNode(numbers []uint16, causes []string) []string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		if number > 0 {
			texts[i] = causes[number-1]
		}
	}
	return texts
}

func TestANodeThatIsOutOfServicePassesTheLastingFilter(t *testing.T) {
	ready, draining, down, sick, elsewhere := node("ready"), node("draining"), node("down"), node("sick"), node("elsewhere")
	draining.DrainStrategy, down.Status, sick.Drivers[names.Driver].Healthy = &api.DrainStrategy{}, api.NodeStatusDown, false
	elsewhere.NodePool, elsewhere.Status = "other", api.NodeStatusDown
	const otherPool = `not in node pool "default"`

	c := fit.NewCluster([]*nomad.Node{ready, draining, down, sick, elsewhere}, nil)
	f := groupOf(t, c, jobtest.Task("t")).Nodes
	require.Equal(t, []string{"", "draining", "down", `without a healthy driver "caravan"`, otherPool}, byNode(f.Cause, f.Causes))
	require.Equal(t, []string{"", "", "", "", otherPool}, byNode(f.Lasting.Cause, f.Lasting.Causes))
	require.Same(t, f.Lasting, c.WithoutNodes(f, map[string]string{"ready": "refused"}).Lasting)

	c = fit.NewCluster([]*nomad.Node{ready, elsewhere}, nil)
	f = groupOf(t, c, jobtest.Task("t")).Nodes
	require.Nil(t, f.Lasting)
	require.Same(t, f, c.WithoutNodes(f, map[string]string{"ready": "refused"}).Lasting)
}

func TestAShareThatIsLargerThanTheGPUsSaysSo(t *testing.T) {
	c := fit.NewCluster([]*nomad.Node{node("a", "T4"), node("b")}, nil)
	f := groupOf(t, c, jobtest.Task("t").SetMeta("gang_gpu_memory", "20000MiB")).Variants[0].Shares[0].GPUs
	require.Equal(t, []string{"with GPUs smaller than 20000 MiB", ""}, byNode(f.Cause, f.Causes))
}

func TestOnlyAConvertedBlockKeepsToOneModel(t *testing.T) {
	c := fit.NewCluster([]*nomad.Node{node("mixed", "T4", "A100", "H100", "A100", "H100"), node("alike", "T4", "T4")}, nil)
	masks := func(label string, count uint64) (all [][]uint64) {
		task := jobtest.Task("t", count)
		task.Resources.Devices[0].Name = label
		for _, variant := range groupOf(t, c, task).Variants {
			if f := variant.Shares[0].GPUs; f != nil {
				all = append(all, f.Mask)
			}
		}
		return all
	}
	require.Equal(t, [][]uint64{{0b01010, 0b11}, {0b10100, 0b11}}, masks("nvidia/gpu", 2))
	require.Empty(t, masks("nvidia/gpu", 1))
	require.Empty(t, masks("nvidia/milligpu", 2000))
}

func TestAGroupThatNeedsBothModelsOfANodeGetsThem(t *testing.T) {
	c := fit.NewCluster([]*nomad.Node{node("mixed", "T4", "A100", "H100", "A100", "H100")}, nil)
	task := jobtest.Task("t", 2)
	task.Resources.Devices[0].Name = "nvidia/gpu"
	variants := c.Demand(jobtest.Read(t, jobtest.Held("j", jobtest.Group("g", 2, task))).Spec, nil).Groups[0].Variants
	require.Equal(t, []uint64{0b11110}, variants[len(variants)-1].Shares[0].GPUs.Mask)
}

func TestAGPUOfAnotherVendorIsLeftToItsPlugin(t *testing.T) {
	amd := node("amd")
	amd.OtherDevices = []string{"amd/gpu/MI300"}
	task := jobtest.Task("t", 1)
	task.Resources.Devices[0].Name = "gpu"
	task.Resources.Devices[0].Constraints = []*api.Constraint{{LTarget: "${device.vendor}", Operand: "=", RTarget: "amd"}}
	group := groupOf(t, fit.NewCluster([]*nomad.Node{node("nvidia", "T4"), amd}, nil), task)
	require.Empty(t, group.Variants)
	require.Equal(t, []string{`without a device "gpu"`, ""}, byNode(group.Nodes.Cause, group.Nodes.Causes))
}
