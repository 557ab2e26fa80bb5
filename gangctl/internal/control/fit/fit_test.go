// Where these tests say what a jobspec means, they follow Nomad's documentation of the block in question.
// e2e/fit compares this package with a real Nomad.
package fit_test

import (
	"fmt"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/jobspec/jobtest"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// readyNode returns a node that is in service, with a GPU of 16000 MiB for each model. A GPU's UUID is
// the node's ID followed by the GPU's index.
func readyNode(id string, models ...string) *nomad.Node {
	n := &nomad.Node{NetworkModes: []string{"host"}, Node: api.Node{
		ID: id, Datacenter: "dc1", NodePool: api.NodePoolDefault, Status: api.NodeStatusReady, SchedulingEligibility: api.NodeSchedulingEligible,
		Drivers:    map[string]*api.DriverInfo{names.Driver: {Detected: true, Healthy: true}},
		Attributes: map[string]string{}, Meta: map[string]string{}, ReservedResources: &api.NodeReservedResources{},
	}}
	for i, model := range models {
		n.GPUs = append(n.GPUs, nomad.GPU{UUID: fmt.Sprint(id, i), Model: model, Index: i, MemoryMiB: 16000, UsableMiB: 16000, SliceMilli: 1})
	}
	return n
}

// nodesInRacks returns a node with one GPU for each rack. The nodes are named n0, n1 and so on.
func nodesInRacks(racks ...string) []*nomad.Node {
	var nodes []*nomad.Node
	for i, rack := range racks {
		n := readyNode(fmt.Sprint("n", i), "T4")
		if rack != "" {
			n.Meta["rack"] = rack
		}
		nodes = append(nodes, n)
	}
	return nodes
}

func clusterOf(nodes ...*nomad.Node) *fit.Cluster { return fit.NewCluster(nodes, nil) }

// jobOf returns a held job whose one group has one member with these tasks.
func jobOf(tasks ...*api.Task) *api.Job { return jobtest.Held("j", jobtest.Group("g", 1, tasks...)) }

func specOf(t *testing.T, job *api.Job) *jobspec.Spec {
	t.Helper()
	spec := jobtest.Read(t, job).Spec
	require.NoError(t, spec.Problem)
	return spec
}

func firstGroup(t *testing.T, c *fit.Cluster, job *api.Job) sched.Group {
	t.Helper()
	return c.Demand(specOf(t, job), nil).Groups[0]
}

func groupOf(t *testing.T, c *fit.Cluster, task *api.Task) sched.Group {
	t.Helper()
	return firstGroup(t, c, jobOf(task))
}

// nodeCause returns why a job's first group can't run on a node, or "" if it can.
func nodeCause(t *testing.T, node *nomad.Node, job *api.Job) string {
	t.Helper()
	filter := firstGroup(t, clusterOf(node), job).Nodes
	return causesByNode(filter.Cause, filter.Causes)[0]
}

// causesByNode returns a filter's cause for each node, or "" where it has none.
func causesByNode(numbers []uint16, causes []string) []string {
	texts := make([]string, len(numbers))
	for i, number := range numbers {
		if number > 0 {
			texts[i] = causes[number-1]
		}
	}
	return texts
}

// deviceTask returns a task with one device block.
func deviceTask(name string, count uint64, constraints ...*api.Constraint) *api.Task {
	task := jobtest.Task("t", count)
	task.Resources.Devices[0].Name, task.Resources.Devices[0].Constraints = name, constraints
	return task
}

// allowedGPUs returns the UUIDs of the GPUs that a variant's first share may have.
func allowedGPUs(c *fit.Cluster, variant sched.Variant) []string {
	var uuids []string
	for n, node := range c.Nodes {
		for i, gpu := range node.GPUs {
			if filter := variant.Shares[0].GPUs; filter == nil || filter.Mask[n]&(1<<i) != 0 {
				uuids = append(uuids, gpu.UUID)
			}
		}
	}
	return uuids
}
