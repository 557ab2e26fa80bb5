package nomadtest

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// SliceMilli is the size of the slices of every GPU. Coarse ones keep the JSON short.
const SliceMilli = 50

type node struct{ api.Node }

func (n *node) connected() bool { return n.Status == api.NodeStatusReady }

func (n *node) acceptsPlacements() bool {
	return n.connected() && n.SchedulingEligibility == api.NodeSchedulingEligible
}

func newNode(id string, gpus int) *node {
	const plenty = 1 << 20
	resources := &api.NodeResources{
		Cpu: api.NodeCpuResources{CpuShares: plenty}, Memory: api.NodeMemoryResources{MemoryMB: plenty},
		Disk: api.NodeDiskResources{DiskMB: plenty}, Networks: []*api.NetworkResource{{Mode: "host"}},
	}
	for i := range gpus {
		gpu := &api.NodeDeviceResource{Vendor: names.Vendor, Type: names.DeviceType(SliceMilli), Name: fmt.Sprint("GPU-", id, "-", i)}
		for slice := range names.WholeGPU / SliceMilli {
			gpu.Instances = append(gpu.Instances, &api.NodeDevice{ID: fmt.Sprintf("%.3x-%d", sha256.Sum256([]byte(gpu.Name)), slice), Healthy: true})
		}
		resources.Devices = append(resources.Devices, gpu)
	}
	return &node{api.Node{
		ID: id, Name: id, NodePool: api.NodePoolDefault, Status: api.NodeStatusReady, SchedulingEligibility: api.NodeSchedulingEligible,
		Drivers:       map[string]*api.DriverInfo{names.Driver: {Detected: true, Healthy: true}},
		Attributes:    map[string]string{names.NodeAttrSignals: "true", "nomad.service_discovery": "true", "kernel.name": "linux"},
		NodeResources: resources, ModifyIndex: 1,
	}}
}

// changeNode publishes a change, and evaluates the jobs that it may concern.
func (n *Nomad) changeNode(index int, change func(*node)) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	node := n.nodes[index]
	change(node)
	n.nodeChanged(node)
	for _, a := range n.allocs {
		if a.node == node && a.live() {
			n.evaluate(a.JobID, "node-update")
		}
	}
	n.evaluateBlockedJobs()
}

func (n *Nomad) nodeChanged(node *node) {
	node.ModifyIndex = n.nextIndex()
	n.publish("Node", "NodeEvent", node)
}

// MakeExclusive puts a GPU into the exclusive compute mode, and returns its UUID. Call it before Run.
func (n *Nomad) MakeExclusive(node, gpu int) string {
	device := n.nodes[node].NodeResources.Devices[gpu]
	device.Attributes = map[string]*api.Attribute{names.AttrComputeMode: {StringVal: new(names.ComputeExclusive)}}
	return device.Name
}

// SetModel names the model of a node's GPUs.
func (n *Nomad) SetModel(index int, model string) {
	n.changeNode(index, func(node *node) {
		for _, device := range node.NodeResources.Devices {
			if device.Attributes == nil {
				device.Attributes = map[string]*api.Attribute{}
			}
			device.Attributes[names.AttrModel] = &api.Attribute{StringVal: new(model)}
		}
	})
}

// Disconnect cuts a node off from the servers. Its commands go on.
func (n *Nomad) Disconnect(index int) { n.changeNode(index, n.markUnreachable) }

// Crash ends a node's commands, and cuts it off.
func (n *Nomad) Crash(index int) {
	n.changeNode(index, func(node *node) {
		n.markUnreachable(node)
		for _, a := range n.onClients {
			if a.node == node {
				a.crash()
			}
		}
	})
}

func (n *Nomad) markUnreachable(node *node) {
	node.Status = api.NodeStatusDown
	if slices.ContainsFunc(n.allocs, func(a *alloc) bool {
		disconnect := a.group().Disconnect
		return a.node == node && a.live() && disconnect != nil && disconnect.LostAfter != nil && *disconnect.LostAfter > 0
	}) {
		node.Status = api.NodeStatusDisconnected
	}
}

// Reconnect brings a node back.
func (n *Nomad) Reconnect(index int) {
	n.changeNode(index, func(node *node) { node.Status = api.NodeStatusReady })
}

// Drain starts to drain a node. It stays ineligible afterwards, until EndDrain.
func (n *Nomad) Drain(index int, deadline time.Duration) {
	n.changeNode(index, func(node *node) {
		node.SchedulingEligibility = api.NodeSchedulingIneligible
		node.DrainStrategy = &api.DrainStrategy{
			DrainSpec: api.DrainSpec{Deadline: deadline}, StartedAt: time.Now(), ForceDeadline: time.Now().Add(deadline),
		}
	})
}

// EndDrain makes a node eligible again.
func (n *Nomad) EndDrain(index int) {
	n.changeNode(index, func(node *node) { node.SchedulingEligibility, node.DrainStrategy = api.NodeSchedulingEligible, nil })
}

// drain is the drainer. It moves services as their migrate blocks allow, and all else at the deadline.
func (n *Nomad) drain() {
	for _, node := range n.nodes {
		if node.DrainStrategy == nil || n.random.IntN(4) > 0 {
			continue
		}
		left := n.allocsWhere(func(a *alloc) bool { return a.node == node && a.live() })
		overdue := !time.Now().Before(node.DrainStrategy.ForceDeadline)
		for _, a := range left {
			if !a.DesiredTransition.ShouldMigrate() && (overdue || n.mayMigrate(a)) {
				n.migrate(a, "node-drain")
			}
		}
		if overdue || len(left) == 0 {
			node.DrainStrategy = nil
			n.nodeChanged(node)
		}
	}
}

// mayMigrate reports whether enough members of a service's group would go on running. As in Nomad, a
// member counts once it has been judged either healthy or unhealthy.
func (n *Nomad) mayMigrate(a *alloc) bool {
	job := n.jobs[a.JobID]
	group := job.LookupTaskGroup(a.TaskGroup)
	if job.batch() || group == nil || group.Migrate == nil {
		return false
	}
	judged := n.allocsWhere(func(other *alloc) bool {
		return other.JobID == a.JobID && other.TaskGroup == a.TaskGroup && !other.terminal() &&
			other.DeploymentStatus != nil && !other.DesiredTransition.ShouldMigrate()
	})
	return len(judged) > *group.Count-*group.Migrate.MaxParallel
}
