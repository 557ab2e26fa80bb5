package nomad

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unique"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
	"caravan/internal/sched"
)

// Node is a client. It is immutable, and lacks NodeResources, whose slices are too many to keep.
type Node struct {
	api.Node
	Capacity sched.Resources
	CoreCPU  int64
	// GPUs is in the order of their indexes.
	GPUs []GPU
	// OtherDevices names the device groups of other plugins, as "vendor/type/name".
	OtherDevices []string
	NetworkModes []string
	// Addresses has the IP addresses of each host network.
	Addresses map[string][]string
}

// GPU is a GPU that our plugin offers.
type GPU struct {
	UUID, Model      string
	Index, MemoryMiB int
	// UsableMiB is the part of MemoryMiB that tasks can have, and that shares are parts of. It is all
	// of it where the plugin doesn't say.
	UsableMiB  int
	SliceMilli int
	attributes []unique.Handle[attribute]
	// Trouble is why it gets no new work, or "". Faulty says that the tasks already on it can't go on either.
	Trouble string
	Faulty  bool
}

// Simulated reports whether the plugin simulates the GPU.
func (g *GPU) Simulated() bool { return attributeAs[bool](g, names.AttrSimulated) }

// Exclusive reports whether the GPU's compute mode allows only one CUDA context.
func (g *GPU) Exclusive() bool {
	return g.TextAttribute(names.AttrComputeMode) == names.ComputeExclusive
}

// WantsUserProof reports whether its driver runs a task as the job's owner only on the controller's proof. n may be nil.
func (n *Node) WantsUserProof() bool {
	return n != nil && cmp.Or(n.Attributes[names.NodeAttrUserProofKeys], names.NoUserProofKeys) != names.NoUserProofKeys
}

// GPUIndex finds a GPU in n.GPUs, or returns -1.
func (n *Node) GPUIndex(uuid string) int {
	return slices.IndexFunc(n.GPUs, func(g GPU) bool { return g.UUID == uuid })
}

// Unavailable says why the node takes no new work, or returns "".
func (n *Node) Unavailable() string {
	switch {
	case n.Status != api.NodeStatusReady:
		return n.Status
	case n.DrainStrategy != nil:
		return "draining"
	case n.SchedulingEligibility != api.NodeSchedulingEligible:
		return "ineligible"
	}
	return ""
}

type wireNode struct {
	api.Node
	NodeResources struct {
		api.NodeResources
		NodeNetworks []struct {
			Addresses []struct{ Alias, Address string }
		}
		Processors struct {
			Topology struct {
				Cores []struct{ BaseSpeed, MaxSpeed, GuessSpeed int64 }
			}
		}
	}
}

func (w *wireNode) node() *Node {
	resources, reserved := &w.NodeResources, cmp.Or(w.ReservedResources, &api.NodeReservedResources{})
	n := &Node{Node: w.Node, Addresses: map[string][]string{}}
	n.Events, n.Resources, n.ReservedResources = nil, nil, reserved
	n.Capacity = sched.Resources{
		CPU:    resources.Cpu.CpuShares - int64(reserved.Cpu.CpuShares),
		Memory: resources.Memory.MemoryMB - int64(reserved.Memory.MemoryMB),
		Disk:   resources.Disk.DiskMB - int64(reserved.Disk.DiskMB),
		Cores:  int64(len(resources.Cpu.ReservableCpuCores)),
	}
	n.CoreCPU = resources.Cpu.CpuShares / max(1, int64(resources.Cpu.TotalCpuCores))
	if cores := resources.Processors.Topology.Cores; len(cores) > 0 {
		n.CoreCPU = cmp.Or(cores[0].BaseSpeed, cores[0].MaxSpeed, cores[0].GuessSpeed)
	}
	for _, network := range resources.Networks {
		n.NetworkModes = append(n.NetworkModes, cmp.Or(network.Mode, "host"))
	}
	for _, network := range resources.NodeNetworks {
		for _, address := range network.Addresses {
			n.Addresses[address.Alias] = append(n.Addresses[address.Alias], address.Address)
		}
	}
	n.addDevices(resources.Devices)
	return n
}

func (n *Node) addDevices(groups []*api.NodeDeviceResource) {
	offeredTwice := map[string]bool{}
	for _, group := range groups {
		if group.Vendor == names.Vendor && names.SliceMilli(group.Type) > 0 {
			n.addGPU(group)
			continue
		}
		n.OtherDevices = append(n.OtherDevices, group.Vendor+"/"+group.Type+"/"+group.Name)
		for _, instance := range group.Instances {
			offeredTwice[instance.ID] = group.Vendor == names.Vendor && group.Type == names.NvidiaType
		}
	}
	slices.SortFunc(n.GPUs, func(a, b GPU) int { return cmp.Or(a.Index-b.Index, cmp.Compare(a.UUID, b.UUID)) })
	for i := range n.GPUs {
		if gpu := &n.GPUs[i]; offeredTwice[gpu.UUID] && !gpu.Faulty {
			gpu.Trouble = OfferedTwice
		}
	}
}

// OfferedTwice is the Trouble of a GPU that NVIDIA's plugin offers too.
const OfferedTwice = "also offered as nvidia/gpu: list it in ignored_gpu_ids of one of the two plugins"

func (n *Node) addGPU(group *api.NodeDeviceResource) {
	gpu := GPU{UUID: group.Name, SliceMilli: names.SliceMilli(group.Type)}
	gpu.SetAttributes(group.Attributes)
	gpu.Model, gpu.Index, gpu.MemoryMiB = gpu.TextAttribute(names.AttrModel), gpu.intAttribute(names.AttrIndex), gpu.intAttribute(names.AttrMemory)
	gpu.UsableMiB = cmp.Or(gpu.intAttribute(names.AttrUsableMemory), gpu.MemoryMiB)
	for _, slice := range group.Instances {
		if !slice.Healthy {
			gpu.Trouble, gpu.Faulty = cmp.Or(slice.HealthDescription, "unhealthy"), names.IsFault(slice.HealthDescription)
			break
		}
	}
	// While its slice size changes, a GPU may be listed with both.
	if i := n.GPUIndex(gpu.UUID); i < 0 {
		n.GPUs = append(n.GPUs, gpu)
	} else if gpu.Trouble == "" {
		n.GPUs[i] = gpu
	}
}

// node returns nil if there is no such node.
func (c *Client) node(ctx context.Context, id string) (*Node, error) {
	var wire wireNode
	_, err := c.get(ctx, "", "/v1/node/"+id, &wire)
	if notFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read node %s: %w", id, err)
	}
	return wire.node(), nil
}

// Slices returns the IDs of a node's slices that can be booked, and of the others, by GPU UUID.
func (c *Client) Slices(ctx context.Context, nodeID string) (free, taken map[string][]string, err error) {
	var node wireNode
	if _, err := c.get(ctx, "", "/v1/node/"+nodeID, &node); err != nil {
		return nil, nil, fmt.Errorf("read node %s: %w", nodeID, err)
	}
	var allocs []struct {
		ClientStatus       string
		AllocatedResources api.AllocatedResources
	}
	if _, err := c.get(ctx, "", "/v1/node/"+nodeID+"/allocations", &allocs); err != nil {
		return nil, nil, fmt.Errorf("list the allocations of node %s: %w", nodeID, err)
	}
	booked := map[[2]string]bool{}
	for _, alloc := range allocs {
		if !(&Alloc{Status: alloc.ClientStatus}).Live() {
			continue
		}
		for _, task := range alloc.AllocatedResources.Tasks {
			for _, device := range task.Devices {
				for _, id := range device.DeviceIDs {
					booked[[2]string{device.Name, id}] = true
				}
			}
		}
	}
	free, taken = map[string][]string{}, map[string][]string{}
	for _, group := range node.NodeResources.Devices {
		for _, slice := range group.Instances {
			if slice.Healthy && !booked[[2]string{group.Name, slice.ID}] {
				free[group.Name] = append(free[group.Name], slice.ID)
			} else {
				taken[group.Name] = append(taken[group.Name], slice.ID)
			}
		}
	}
	return free, taken, nil
}
