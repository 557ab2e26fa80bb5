package placement

// Cluster is the free room of a set of nodes, indexed so that the best node is quick to find. To try
// a gang, Book each member as it is placed, and Release them all if one doesn't fit.
type Cluster struct {
	scores *scoreCache
	specs  []Node
	nodes  []node
	// booked is the milli on each GPU of the cluster, and bookedMilli their sum.
	booked      []int32
	bookedMilli int64
	// bookingsHash depends only on what is booked. The policy Random takes its randomness from it.
	bookingsHash uint64

	// changes lists the nodes of the latest bookings and releases; dropped counts earlier ones.
	changes []int32
	dropped int
	// rankings is by demand.id, and is valid while epoch is that of the scores.
	rankings []*ranking
	epoch    int
	// scratch and shares are buffers.
	scratch profile
	shares  []BookedShare
}

type node struct {
	cpu, memory int64
	// first is the position of the node's GPUs in Cluster.booked.
	first int
	// state is nil after a change, and largest is the most that is free on one of its GPUs.
	state   *state
	largest int32
}

func newCluster(cache *scoreCache, specs []Node) *Cluster {
	c := &Cluster{scores: cache, specs: specs, nodes: make([]node, len(specs))}
	gpus := 0
	for i, spec := range specs {
		c.nodes[i] = node{cpu: spec.CPU, memory: spec.Memory, first: gpus}
		gpus += len(spec.GPUs)
	}
	c.booked = make([]int32, gpus)
	return c
}

// Book takes the room of a choice, which needn't come from Place. It checks nothing, so that the
// cluster can follow a node that is really overbooked.
func (c *Cluster) Book(choice Choice) { c.change(choice, 1) }

// Release undoes Book.
func (c *Cluster) Release(choice Choice) { c.change(choice, -1) }

// SetFree books or releases whatever leaves a node with these amounts free. milli is by GPU, and a
// negative one counts as 0. A node that it leaves as it is keeps its scores.
func (c *Cluster) SetFree(node int, cpu, memory int64, milli []int) {
	n := &c.nodes[node]
	difference := Choice{Node: node, CPU: n.cpu - cpu, Memory: n.memory - memory, GPUs: c.shares[:0]}
	for gpu, free := range milli {
		if more := Whole - max(free, 0) - int(c.booked[n.first+gpu]); more != 0 {
			difference.GPUs = append(difference.GPUs, BookedShare{GPU: gpu, Milli: more})
		}
	}
	c.shares = difference.GPUs
	if difference.CPU != 0 || difference.Memory != 0 || len(difference.GPUs) > 0 {
		c.Book(difference)
	}
}

func (c *Cluster) change(choice Choice, sign int64) {
	n := &c.nodes[choice.Node]
	n.cpu -= sign * choice.CPU
	n.memory -= sign * choice.Memory
	booked := c.booked[n.first:][:len(c.specs[choice.Node].GPUs)]
	size := choice.CPU + choice.Memory
	for _, b := range choice.GPUs {
		booked[b.GPU] += int32(sign) * int32(b.Milli)
		size += int64(b.Milli)
		c.bookedMilli += sign * int64(b.Milli)
	}
	n.state = nil
	c.bookingsHash += uint64(sign*size) * mixBits(uint64(choice.Node)+1)
	if len(c.rankings) == 0 {
		return
	}
	if keep := len(c.nodes); len(c.changes) >= 2*keep {
		c.dropped += len(c.changes) - keep
		c.changes = append(c.changes[:0], c.changes[len(c.changes)-keep:]...)
	}
	c.changes = append(c.changes, int32(choice.Node))
}

// FreeMilli returns what can still be booked on a GPU.
func (c *Cluster) FreeMilli(node, gpu int) int {
	if gpu >= MaxGPUs || c.specs[node].GPUs[gpu].Unusable {
		return 0
	}
	return min(max(Whole-int(c.booked[c.nodes[node].first+gpu]), 0), Whole)
}

// Free returns what is free on a node.
func (c *Cluster) Free(node int) Room {
	r := Room{CPU: c.nodes[node].cpu, Memory: c.nodes[node].memory}
	for gpu := range c.specs[node].GPUs {
		free := c.FreeMilli(node, gpu)
		r.Milli += free
		r.Largest = max(r.Largest, free)
		r.Untouched += free / Whole
	}
	return r
}

func (c *Cluster) freeGPU(node, gpu int) freeGPU {
	return freeGPU{model: c.scores.inventory.nodes[node].gpus[gpu].model, free: int32(c.FreeMilli(node, gpu))}
}

func (c *Cluster) state(node int) *state {
	n := &c.nodes[node]
	if n.state == nil {
		c.scratch = profile{cpu: max(n.cpu, 0), memory: max(n.memory, 0), size: len(usedGPUs(c.specs[node])), gpus: c.scratch.gpus[:0]}
		n.largest = 0
		for gpu := range usedGPUs(c.specs[node]) {
			s := c.freeGPU(node, gpu)
			c.scratch.add(s)
			n.largest = max(n.largest, s.free)
		}
		n.state = c.scores.stateOf(&c.scratch)
	}
	return n.state
}

// cost is the least cost of a demand on a node, or noFit. Most nodes of a busy cluster are too full.
// It rules those out without reading their states, which would miss the processor's cache.
func (c *Cluster) cost(node int, d *demand) float64 {
	if n := &c.nodes[node]; n.state != nil && (n.largest < d.largest || max(n.cpu, 0) < d.cpu) {
		return noFit
	}
	return c.scores.cost(c.state(node), d)
}
