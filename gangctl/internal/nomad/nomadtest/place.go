package nomadtest

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/gate"
	"caravan/internal/names"
)

const nodeID, sliceIDs = "${node.unique.id}", "${device.ids}"

// constraintsHold reports whether a node ID or a GPU UUID passes the hold and the pins. Any other
// constraint counts as met.
func constraintsHold(constraints []*api.Constraint, value string) bool {
	return !slices.ContainsFunc(constraints, func(c *api.Constraint) bool {
		pin := c.LTarget == nodeID && c.Operand == "=" || c.Operand == api.ConstraintSetContainsAny && c.LTarget != sliceIDs
		neverMet := c.Operand == "is_not_set" && !strings.HasPrefix(c.LTarget, "${") // A literal is always set.
		return isHold(c) || neverMet || pin && !listsValue(c, value)
	})
}

func isHold(c *api.Constraint) bool { return c.LTarget == jobspec.HoldAttribute }

func listsValue(c *api.Constraint, value string) bool {
	return slices.Contains(strings.Split(c.RTarget, ","), value)
}

func allowsNode(job *api.Job, group *api.TaskGroup, node *node) bool {
	return constraintsHold(slices.Concat(job.Constraints, group.Constraints), node.ID) && missingVolume(group) == ""
}

// missingVolume names a CSI volume of the group, since the model has none.
func missingVolume(group *api.TaskGroup) string {
	for _, volume := range group.Volumes {
		if volume.Type == "csi" {
			return volume.Source
		}
	}
	return ""
}

// place returns a new allocation on a random node that has room for it beside the others, or nil.
func (n *Nomad) place(job *api.Job, group *api.TaskGroup, number int, others []*alloc) *alloc {
	for _, i := range n.random.Perm(len(n.nodes)) {
		node := n.nodes[i]
		if !node.acceptsPlacements() || !allowsNode(job, group, node) {
			continue
		}
		// Allocations that are stopping still hold their GPUs.
		neighbours := slices.DeleteFunc(slices.Clone(others), func(a *alloc) bool { return a.node != node || !a.live() })
		if exceedsDistinctProperty(job, group, neighbours) {
			continue
		}
		if a := n.newAlloc(job, group, number, node); n.book(a, append(neighbours, a)) {
			return a
		}
	}
	return nil
}

// exceedsDistinctProperty reports whether a node already has as many of a group's members as its
// distinct_property allows. The model assumes that the property is the node's ID.
func exceedsDistinctProperty(job *api.Job, group *api.TaskGroup, neighbours []*alloc) bool {
	own := 0
	for _, a := range neighbours {
		if a.JobID == *job.ID && a.TaskGroup == *group.Name && !a.terminal() {
			own++
		}
	}
	return slices.ContainsFunc(group.Constraints, func(c *api.Constraint) bool {
		most, err := strconv.Atoi(c.RTarget)
		return c.Operand == api.ConstraintDistinctProperty && err == nil && own >= most
	})
}

func (n *Nomad) newAlloc(job *api.Job, group *api.TaskGroup, number int, node *node) *alloc {
	a := &alloc{job: job, node: node, AllocationListStub: api.AllocationListStub{
		ID: fmt.Sprintf("%08x-%04x-0", n.random.Uint32(), n.random.IntN(1<<16)), Namespace: api.DefaultNamespace,
		JobID: *job.ID, JobType: *job.Type, JobVersion: *job.Version, CreateTime: time.Now().UnixNano(),
		Name: fmt.Sprintf("%s.%s[%d]", *job.ID, *group.Name, number), TaskGroup: *group.Name, NodeID: node.ID,
		DesiredStatus: api.AllocDesiredStatusRun, ClientStatus: api.AllocClientStatusPending,
		AllocatedResources: &api.AllocatedResources{Tasks: map[string]*api.AllocatedTaskResources{}},
	}}
	for i := range gate.PortCount("") {
		a.AllocatedResources.Shared.Ports = append(a.AllocatedResources.Shared.Ports, api.PortMapping{Label: gate.PortLabel(i), HostIP: "127.0.0.1"})
	}
	a.clientState = newClientState(group)
	a.history = Member{
		Alloc: a.ID, Job: a.JobID, Group: a.TaskGroup, Node: node.ID, Number: number, Count: *group.Count,
		Token: a.admission.Token, Inherits: a.admission.Previous, Env: group.Tasks[0].Env, Placed: time.Now(),
	}
	if !a.main.needsPreparation() {
		recordNow(&a.history.Ready)
	}
	return a
}

// book fills each device block of an allocation from one GPU, and reports whether it could.
func (n *Nomad) book(a *alloc, onNode []*alloc) bool {
	gpus := a.node.NodeResources.Devices
	for _, task := range a.group().Tasks {
		booked := &api.AllocatedTaskResources{}
		a.AllocatedResources.Tasks[task.Name] = booked
		for _, block := range task.Resources.Devices {
			milli, order := int(*block.Count)*names.SliceMilli(path.Base(block.Name)), n.random.Perm(len(gpus))
			i := slices.IndexFunc(order, func(g int) bool { return len(freeSlices(gpus[g], block, onNode))*SliceMilli >= milli })
			if i < 0 {
				return false
			}
			gpu := gpus[order[i]]
			booked.Devices = append(booked.Devices, &api.AllocatedDeviceResource{
				Vendor: gpu.Vendor, Type: gpu.Type, Name: gpu.Name, DeviceIDs: freeSlices(gpu, block, onNode)[:milli/SliceMilli],
			})
			a.history.Shares = append(a.history.Shares, Share{gpu.Name, milli})
		}
	}
	return true
}

// allowsSlice reports whether a pin allows a slice. As in Nomad, the ID is the pattern and the pin's list the text.
func allowsSlice(c *api.Constraint, id string) bool {
	if c.Operand == "!=" {
		return id != c.RTarget
	}
	return strings.Contains(c.RTarget, id)
}

// freeSlices returns the slices of a GPU that a block may have.
func freeSlices(gpu *api.NodeDeviceResource, block *api.RequestedDevice, onNode []*alloc) []string {
	if !constraintsHold(block.Constraints, gpu.Name) {
		return nil
	}
	var taken, free []string
	for _, a := range onNode {
		for _, task := range a.AllocatedResources.Tasks {
			for _, device := range task.Devices {
				taken = append(taken, device.DeviceIDs...)
			}
		}
	}
	for _, slice := range gpu.Instances {
		excluded := slices.ContainsFunc(block.Constraints, func(c *api.Constraint) bool { return c.LTarget == sliceIDs && !allowsSlice(c, slice.ID) })
		if !excluded && !slices.Contains(taken, slice.ID) {
			free = append(free, slice.ID)
		}
	}
	return free
}
