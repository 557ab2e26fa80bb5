package view

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"caravan/gangctl/internal/cmd/slurm/site"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob/hostlist"
	"caravan/internal/names"
)

// Cluster is the nodes, in the order of their names, and their partitions.
type Cluster struct {
	Nodes      []Node
	Partitions []Partition
	// Anonymous says that the nodes have no names, since the caller may not read them.
	Anonymous bool
}

// Partition has its nodes in the order of their names.
type Partition struct {
	report.SlurmPartition
	Walltimes report.SlurmWalltimes
	Nodes     []Node
}

// Node has what the controller says of one, and its GPUs in Slurm's forms.
type Node struct {
	*report.SlurmNode
	Gres, GresUsed string
	// UsedGPUs counts those that are booked whole.
	UsedGPUs int
}

// ReadCluster asks the controller.
func (s *Session) ReadCluster(ctx context.Context) (*Cluster, error) {
	described, err := s.Client.SlurmCluster(ctx)
	if err != nil {
		return nil, err
	}
	answer, err := s.Client.SlurmNodes(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Anonymous: answer.Anonymous}
	types := gpuTypes{site: site.Site{SlurmCluster: described}, ofModel: map[string]string{}}
	for i := range answer.Nodes {
		c.Nodes = append(c.Nodes, types.describe(&answer.Nodes[i]))
	}
	slices.SortStableFunc(c.Nodes, func(a, b Node) int { return CompareHosts(a.Name, b.Name) })
	for _, p := range described.Partitions {
		inPool := slices.DeleteFunc(slices.Clone(c.Nodes), func(n Node) bool { return n.Pool != p.Pool && p.Pool != "all" })
		c.Partitions = append(c.Partitions, Partition{SlurmPartition: p, Walltimes: answer.Walltimes[p.Queue], Nodes: inPool})
	}
	return c, nil
}

// NeedsNodeRead ends a sentence about the names of nodes.
const NeedsNodeRead = "the names of nodes need a Nomad token with node read"

// gpuTypes gives each model a type that --gres accepts.
type gpuTypes struct {
	site    site.Site
	ofModel map[string]string
}

func (t gpuTypes) of(model string) string {
	if _, known := t.ofModel[model]; !known {
		t.ofModel[model] = strings.ToLower(strings.ReplaceAll(model, " ", "_"))
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(t.site.GPUTypes))) {
			if matches, _ := regexp.MatchString(t.site.ModelPattern(name), model); matches {
				t.ofModel[model] = name
			}
		}
	}
	return t.ofModel[model]
}

func (t gpuTypes) describe(n *report.SlurmNode) Node {
	type use struct {
		count, shards int
		whole, shared []int
	}
	node, uses, perGPU := Node{SlurmNode: n}, map[string]use{}, t.site.ShardsPerGPU
	for i, gpu := range n.GPUs {
		u := uses[t.of(gpu.Model)]
		if u.count++; gpu.BookedMilli >= names.WholeGPU {
			u.whole, node.UsedGPUs = append(u.whole, i), node.UsedGPUs+1
		} else if gpu.BookedMilli > 0 {
			u.shared, u.shards = append(u.shared, i), u.shards+(gpu.BookedMilli*perGPU+names.WholeGPU-1)/names.WholeGPU
		}
		uses[t.of(gpu.Model)] = u
	}
	indexes := func(list []int) string { return Either(list == nil, "N/A", Ranges(list)) }
	var gpus, shards, usedGPUs, usedShards []string
	for _, name := range slices.Sorted(maps.Keys(uses)) {
		u := uses[name]
		gpus, shards = append(gpus, fmt.Sprintf("gpu:%s:%d", name, u.count)), append(shards, fmt.Sprintf("shard:%s:%d", name, u.count*perGPU))
		usedGPUs = append(usedGPUs, fmt.Sprintf("gpu:%s:%d(IDX:%s)", name, len(u.whole), indexes(u.whole)))
		usedShards = append(usedShards, fmt.Sprintf("shard:%s:%d(IDX:%s)", name, u.shards, indexes(u.shared)))
	}
	node.Gres, node.GresUsed = OrNull(strings.Join(append(gpus, shards...), ",")), OrNull(strings.Join(append(usedGPUs, usedShards...), ","))
	return node
}

// The states of nodes.
const (
	NodeIdle      = "idle"
	NodeMixed     = "mixed"
	NodeAllocated = "allocated"
	NodeReserved  = "reserved"
	NodeDraining  = "draining"
	NodeDrained   = "drained"
	NodeDown      = "down"
)

// Use is NodeIdle, NodeMixed or NodeAllocated, by the node's CPUs.
func (n Node) Use() string {
	switch {
	case n.UsedCPUs == 0:
		return NodeIdle
	case n.UsedCPUs < n.CPUs:
		return NodeMixed
	}
	return NodeAllocated
}

// State is the one that sinfo shows.
func (n Node) State() string {
	switch n.Unavailable {
	case "":
		return Either(n.Reserved && n.Use() == NodeIdle, NodeReserved, n.Use())
	case "draining", "ineligible":
		return Either(n.Use() == NodeIdle, NodeDrained, NodeDraining)
	}
	return NodeDown
}

// Reason says why the node takes no work, or is "".
func (n Node) Reason() string { return Either(n.Unavailable == "", "", n.Unavailable+" in Nomad") }

// FeatureList is (null) for a node without features.
func (n Node) FeatureList() string { return OrNull(strings.Join(n.Features, ",")) }

// HostList writes something of each node, such as its name, as a host list. That is n/a if the nodes are anonymous.
func HostList(nodes []Node, name func(Node) string) string {
	if len(nodes) > 0 && nodes[0].Name == "" {
		return "n/a"
	}
	hosts := make([]string, len(nodes))
	for i, node := range nodes {
		hosts[i] = name(node)
	}
	return hostlist.Compress(hosts)
}

// NodeList is the HostList of the nodes' names.
func NodeList(nodes []Node) string { return HostList(nodes, func(n Node) string { return n.Name }) }
