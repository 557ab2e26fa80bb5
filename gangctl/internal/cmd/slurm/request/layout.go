package request

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/gangctl/internal/cmd/slurm/site"
	"caravan/gangctl/internal/slurmjob"
)

// Slurm picks the number of nodes when a job starts. A held job has a fixed number of members, so that is settled
// here, from the kinds of node that there are.

// layout is what a job holds on each of its nodes.
type layout struct {
	nodes []slurmjob.Node
	// memoryPerCPUMiB is 0 unless the memory was counted that way.
	memoryPerCPUMiB int
	// mhzPerCPU is the least among the nodes that could hold a member, and hosts is how many those are.
	mhzPerCPU, hosts int
}

// unavailable returns the error for a job that the cluster could never run.
func unavailable(format string, args ...any) error {
	return refusal{"Requested node configuration is not available", fmt.Errorf(format, args...)}
}

// layOut returns the layout with the fewest nodes of which the cluster has enough, and among those the one that suits
// the most nodes. A job that names more nodes than there are gets them, and waits.
func (d *demand) layOut(kinds []site.Kind, defaultMemoryPerCPU int) (layout, error) {
	var best layout
	for count := d.leastNodes; count <= d.mostNodes; count++ {
		var found layout
		for _, kind := range kinds {
			if l := d.layOutOn(kind, count, kinds, defaultMemoryPerCPU); l.hosts > found.hosts {
				found = l
			}
		}
		if found.hosts >= count {
			return found, nil
		}
		if count == d.Nodes {
			best = found
		}
	}
	if best.nodes == nil {
		return best, d.explainMisfit(kinds)
	}
	return best, nil
}

// layOutOn returns the layout on some nodes of one kind. It has no hosts if that kind is too small.
func (d *demand) layOutOn(kind site.Kind, count int, all []site.Kind, defaultMemoryPerCPU int) (l layout) {
	if !d.holds(kind, d.onNode(0, count)) {
		return l
	}
	for rank := range count {
		n := d.onNode(rank, count)
		if d.Exclusive {
			n.CPUs = kind.CPUs
			if d.milli == 0 {
				n.GPUs = kind.UsableGPUs
			}
		}
		if !d.countsTasks() {
			n.Tasks = n.CPUs / max(d.CPUsPerTask, 1)
		}
		n.MemoryMiB, l.memoryPerCPUMiB = d.memoryOn(kind, n, defaultMemoryPerCPU)
		l.nodes = append(l.nodes, n)
	}
	if !d.holds(kind, l.nodes[0]) {
		return layout{}
	}
	for _, other := range all {
		if d.holds(other, l.nodes[0]) {
			l.hosts, l.mhzPerCPU = l.hosts+other.Nodes, min(other.MHzPerCPU, cmp.Or(l.mhzPerCPU, other.MHzPerCPU))
		}
	}
	return l
}

// memoryOn returns the memory of one of the job's nodes, and how much that is for each CPU if it was counted so.
func (d *demand) memoryOn(kind site.Kind, n slurmjob.Node, defaultPerCPU int) (mib, perCPU int) {
	// leastMiB lets a member's own gangctl start.
	const leastMiB = 64
	switch {
	case d.Has("mem"):
		mib = d.MemoryMiB
	case d.Has("mem-per-gpu"):
		mib = d.MemoryPerGPUMiB * d.countedGPUs(n)
	case d.Has("mem-per-cpu"):
		mib, perCPU = d.MemoryPerCPUMiB*n.CPUs, d.MemoryPerCPUMiB
	default:
		perCPU = cmp.Or(defaultPerCPU, kind.MemoryMiB/kind.CPUs)
		// A default never makes a job too large.
		perCPU = min(perCPU, kind.MemoryMiB/n.CPUs)
		mib = perCPU * n.CPUs
	}
	if mib == 0 || d.Exclusive && perCPU > 0 && perCPU*d.onNode(0, d.leastNodes).CPUs <= kind.MemoryMiB && mib > kind.MemoryMiB {
		return kind.MemoryMiB, 0
	}
	return max(mib, leastMiB), perCPU
}

func (d *demand) holds(kind site.Kind, n slurmjob.Node) bool {
	return n.CPUs <= kind.CPUs && n.MemoryMiB <= kind.MemoryMiB && d.countedGPUs(n) <= kind.UsableGPUs
}

func (d *demand) explainMisfit(kinds []site.Kind) error {
	if len(kinds) == 0 {
		return unavailable("the partition has no node, or none with those features")
	}
	hosts := 0
	for _, kind := range kinds {
		hosts += kind.Nodes
	}
	count := max(d.leastNodes, min(d.mostNodes, hosts))
	need := d.onNode(0, count)
	most := func(amount func(site.Kind) int) int {
		return amount(slices.MaxFunc(kinds, func(a, b site.Kind) int { return amount(a) - amount(b) }))
	}
	memory := max(d.MemoryMiB, d.MemoryPerCPUMiB*need.CPUs, d.MemoryPerGPUMiB*d.countedGPUs(need))
	gpus := "GPUs"
	if d.gpuType != "" {
		gpus = fmt.Sprintf("GPUs of the type %.40q", d.gpuType)
	}
	return unavailable("the job needs %d of the %d nodes that could take it, with %d CPUs, %d MiB and %d %s on one, and a node has at most %d CPUs, %d MiB and %d such GPUs",
		count, hosts, need.CPUs, memory, d.countedGPUs(need), gpus,
		most(func(k site.Kind) int { return k.CPUs }), most(func(k site.Kind) int { return k.MemoryMiB }), most(func(k site.Kind) int { return k.UsableGPUs }))
}
