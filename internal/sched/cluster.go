package sched

import (
	"math"
	"slices"

	"caravan/internal/placement"
)

// cluster is the nodes of a snapshot, and all that follows from them alone. It never changes, so
// decisions and goroutines share it.
type cluster struct {
	nodes []Node
	// levelNames is Config.Levels, and levels has an entry for each.
	levelNames []string
	levels     []*level
	// policyNodes is the nodes in the form that the placement policy takes.
	policyNodes []placement.Node
	// models lists the GPU models, sorted.
	models   []string
	gpuCount int
	// leastCoreCPU is the least CPU that a reserved core takes on any node.
	leastCoreCPU int64
	// mostCoreCPU is the most that it takes.
	mostCoreCPU int64
	// mixedNodes has those with GPUs of several models.
	mixedNodes []int
	// modelOf has each node's index into models, or the length of that if it has several or none.
	modelOf []int
}

func newCluster(nodes []Node, levelNames []string) *cluster {
	c := &cluster{nodes: nodes, levelNames: levelNames, leastCoreCPU: math.MaxInt32, mostCoreCPU: mostCoreCPU(nodes)}
	for node := range nodes {
		c.leastCoreCPU = min(c.leastCoreCPU, nodes[node].CoreCPU)
		c.gpuCount += len(c.gpus(node))
		if gpus := c.gpus(node); slices.ContainsFunc(gpus, func(gpu GPU) bool { return gpu.Model != gpus[0].Model }) {
			c.mixedNodes = append(c.mixedNodes, node)
		}
		for _, gpu := range c.gpus(node) {
			if at, found := slices.BinarySearch(c.models, gpu.Model); !found {
				c.models = slices.Insert(c.models, at, gpu.Model)
			}
		}
	}
	c.modelOf = slices.Repeat([]int{len(c.models)}, len(nodes))
	for node := range nodes {
		if _, mixed := slices.BinarySearch(c.mixedNodes, node); !mixed && len(c.gpus(node)) > 0 {
			c.modelOf[node], _ = slices.BinarySearch(c.models, c.gpus(node)[0].Model)
		}
	}
	for index := range levelNames {
		c.levels = append(c.levels, c.newLevel(index))
	}
	c.policyNodes = c.newPolicyNodes()
	return c
}

func mostCoreCPU(nodes []Node) (most int64) {
	for i := range nodes {
		most = max(most, nodes[i].CoreCPU)
	}
	return most
}

// gpus returns the GPUs of a node, without those beyond the most that placement supports.
func (c *cluster) gpus(node int) []GPU {
	gpus := c.nodes[node].GPUs
	return gpus[:min(len(gpus), placement.MaxGPUs)]
}

func (c *cluster) newPolicyNodes() []placement.Node {
	nodes, gpus := make([]placement.Node, len(c.nodes)), make([]placement.GPU, 0, c.gpuCount)
	for node := range c.nodes {
		first := len(gpus)
		for _, gpu := range c.gpus(node) {
			gpus = append(gpus, placement.GPU{Model: gpu.Model, Unusable: gpu.Unusable, Links: gpu.Links})
		}
		capacity := c.nodes[node].Capacity
		nodes[node] = placement.Node{CPU: capacity.CPU, Memory: capacity.Memory, GPUs: gpus[first:]}
	}
	return nodes
}

// level is one level of the topology, such as the racks.
type level struct {
	name string
	// domains has the nodes of each domain.
	domains [][]int
	// domainOf has each node's index into domains, or -1 if the node is in none.
	domainOf []int
}

// newLevel divides the nodes at a level, once the wider levels are known. Two racks of the same
// name in different zones are two domains.
func (c *cluster) newLevel(index int) *level {
	type path struct {
		parent int
		name   string
	}
	l, known := &level{name: c.levelNames[index], domainOf: make([]int, len(c.nodes))}, map[path]int{}
	for node := range c.nodes {
		names := c.nodes[node].Domains
		if index >= len(names) || names[index] == "" {
			l.domainOf[node] = -1
			continue
		}
		p := path{name: names[index]}
		if index > 0 {
			p.parent = c.levels[index-1].domainOf[node]
		}
		domain, ok := known[p]
		if !ok {
			domain = len(l.domains)
			known[p] = domain
			l.domains = append(l.domains, nil)
		}
		l.domainOf[node] = domain
		l.domains[domain] = append(l.domains[domain], node)
	}
	return l
}

// split groups some nodes, of which nil means all, by their domains.
func (l *level) split(scope []int) [][]int {
	if scope == nil {
		return l.domains
	}
	var groups [][]int
	positions := map[int]int{}
	for _, node := range scope {
		domain := l.domainOf[node]
		if domain < 0 {
			continue
		}
		at, ok := positions[domain]
		if !ok {
			at = len(groups)
			positions[domain] = at
			groups = append(groups, nil)
		}
		groups[at] = append(groups[at], node)
	}
	return groups
}
