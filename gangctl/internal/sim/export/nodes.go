// Package export turns a live Nomad cluster and the jobs that it or the history remembers into a trace.
package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/names"
	"caravan/internal/placement"
	"caravan/internal/sched"
)

func query(ctx context.Context, namespace string) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: namespace}).WithContext(ctx)
}

// Nodes returns the nodes that aren't down, by name, with a label for each level. CPU is in MHz.
// The GPUs are those of our device plugin or of NVIDIA's.
func Nodes(ctx context.Context, client *api.Client, levels []config.Level) ([]trace.Node, error) {
	stubs, _, err := client.Nodes().List(query(ctx, ""))
	if err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	stubs = slices.DeleteFunc(stubs, func(n *api.NodeListStub) bool { return n.Status == api.NodeStatusDown })
	slices.SortFunc(stubs, func(a, b *api.NodeListStub) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	var nodes []trace.Node
	for i, stub := range stubs {
		info, _, err := client.Nodes().Info(stub.ID, query(ctx, ""))
		if err != nil {
			return nil, fmt.Errorf("read node %s: %w", stub.Name, err)
		}
		n := convertNode(info, levels)
		// Nomad lets nodes share a name, and a node file doesn't.
		if n.Name == "" || i > 0 && stubs[i-1].Name == stub.Name {
			n.Name += "/" + stub.ID
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func convertNode(info *api.Node, levels []config.Level) trace.Node {
	n := trace.Node{Name: info.Name, Labels: map[string]string{}}
	if resources := info.NodeResources; resources != nil {
		n.CPU, n.Memory = resources.Cpu.CpuShares, resources.Memory.MemoryMB
		for _, group := range resources.Devices {
			n.GPUs = append(n.GPUs, groupGPUs(group)...)
		}
		n.GPUs = n.GPUs[:min(len(n.GPUs), placement.MaxGPUs)]
	}
	if reserved := info.ReservedResources; reserved != nil {
		n.CPU, n.Memory = max(n.CPU-int64(reserved.Cpu.CpuShares), 0), max(n.Memory-int64(reserved.Memory.MemoryMB), 0)
	}
	for _, level := range levels {
		if level.Name != sched.HostLevel {
			n.Labels[level.Name] = nodeAttribute(info, level.Attribute)
		}
	}
	return n
}

// groupGPUs returns the model of each GPU in a device group.
func groupGPUs(group *api.NodeDeviceResource) []string {
	switch {
	case group.Vendor != names.Vendor:
		return nil
	case group.Type == names.NvidiaType:
		return slices.Repeat([]string{group.Name}, len(group.Instances))
	case names.SliceMilli(group.Type) == 0:
		return nil
	}
	if model := group.Attributes[names.AttrModel]; model != nil && model.StringVal != nil {
		return []string{*model.StringVal}
	}
	return []string{""}
}

// nodeAttribute resolves a target such as "${meta.rack}".
func nodeAttribute(n *api.Node, target string) string {
	target = strings.TrimSuffix(strings.TrimPrefix(target, "${"), "}")
	switch kind, key, _ := strings.Cut(target, "."); kind {
	case "meta":
		return n.Meta[key]
	case "attr":
		return n.Attributes[key]
	default:
		return map[string]string{"datacenter": n.Datacenter, "class": n.NodeClass, "pool": n.NodePool, "unique.id": n.ID, "unique.name": n.Name}[key]
	}
}
