// Package fit works out where Nomad would allow a job to run, and gives the answer in the scheduler's
// terms. It repeats those of Nomad's checks that don't depend on what already runs on a node.
package fit

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// Cluster is the nodes at one moment. When a node changes, the caller makes a new Cluster.
//
// A Cluster is safe for concurrent use. Its fields and all that its methods return are immutable, and
// are shared between callers: copy a slice or a map before you change it. No method changes its arguments.
type Cluster struct {
	// Nodes and Sched have the same nodes in the same order: as Nomad describes them, and as the
	// scheduler needs them. A node index, here and in the scheduler, refers to that order.
	Nodes []*nomad.Node
	Sched []sched.Node
	// Index has the node index of each node ID.
	Index map[string]int

	matcher matcher
	cache   cache
}

// NewCluster returns a Cluster of nodes that nobody changes afterwards. levels has the node attribute
// of each level of the topology, such as "${meta.rack}".
func NewCluster(nodes []*nomad.Node, levels []string) *Cluster {
	c := &Cluster{Nodes: nodes, Index: make(map[string]int, len(nodes))}
	for i, node := range nodes {
		c.Index[node.ID] = i
		c.Sched = append(c.Sched, schedNode(node, levels))
	}
	return c
}

func schedNode(node *nomad.Node, levels []string) sched.Node {
	result := sched.Node{ID: node.ID, Name: node.Name, Pool: node.NodePool, Capacity: node.Capacity, CoreCPU: node.CoreCPU}
	for _, level := range levels {
		domain, _ := Resolve(level, node)
		result.Domains = append(result.Domains, domain)
	}
	for _, gpu := range node.GPUs {
		result.GPUs = append(result.GPUs, sched.GPU{
			UUID: gpu.UUID, Model: gpu.Model, Unusable: gpu.Trouble != "", Links: linkScores(node, &gpu),
		})
	}
	return result
}

// linkScores returns how well a GPU is connected to each GPU of its node, in the order of node.GPUs.
// It returns nil if the device plugin reports no links.
func linkScores(node *nomad.Node, gpu *nomad.GPU) []int {
	links := gpu.TextAttribute(names.AttrLinks)
	if links == "" {
		return nil
	}
	scoreByIndex := map[string]int{}
	for _, link := range splitList(links) {
		index, score, _ := strings.Cut(link, ":")
		scoreByIndex[index], _ = strconv.Atoi(score) // A score that can't be read counts as no link.
	}
	scores := make([]int, len(node.GPUs))
	for i, other := range node.GPUs {
		scores[i] = scoreByIndex[strconv.Itoa(other.Index)]
	}
	return scores
}

// Models returns the cluster's GPU models, sorted.
func (c *Cluster) Models() []string {
	return cached(c, keyOf("models"), func() []string {
		models := map[string]bool{}
		for _, node := range c.Nodes {
			for _, gpu := range node.GPUs {
				models[gpu.Model] = true
			}
		}
		return slices.Clip(slices.Sorted(maps.Keys(models)))
	})
}

func (c *Cluster) gpuCount() int {
	return cached(c, keyOf("GPU count"), func() (count int) {
		for _, node := range c.Nodes {
			count += len(node.GPUs)
		}
		return count
	})
}

// attributeByNode returns an attribute's value on each node, or "" where it has none.
func (c *Cluster) attributeByNode(attribute string) []string {
	return cached(c, keyOf("attribute", attribute), func() []string {
		values := make([]string, len(c.Nodes))
		for i, node := range c.Nodes {
			values[i], _ = Resolve(attribute, node)
		}
		return values
	})
}
