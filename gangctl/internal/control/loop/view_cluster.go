package loop

import (
	"cmp"
	"iter"
	"slices"

	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// holder is a live booking.
type holder struct {
	nomad.TaskShare
	alloc *nomad.Alloc
}

func holdersIn(entry *nomad.Entry) iter.Seq[holder] {
	return func(yield func(holder) bool) {
		for _, alloc := range entry.Allocs {
			for _, b := range alloc.Holdings.GPUs {
				if alloc.Live() && !yield(holder{b, alloc}) {
					return
				}
			}
		}
	}
}

// holders returns the live bookings by GPU UUID.
func (c *Controller) holders() map[string][]holder {
	holders := make(map[string][]holder, c.gpuCount())
	for _, entry := range c.mirror.Entries {
		for h := range holdersIn(entry) {
			holders[h.UUID] = append(holders[h.UUID], h)
		}
	}
	return holders
}

func (c *Controller) gpuCount() int {
	count := 0
	for _, node := range c.cluster.Nodes {
		count += len(node.GPUs)
	}
	return count
}

// GPUs reports on every GPU. Holders are named only if their namespace passes.
func (v View) GPUs(namespace func(string) bool) []report.GPU {
	c, gpus := v.c, make([]report.GPU, 0, v.c.gpuCount())
	holders, fragmentation := c.holders(), c.scheduler.Fragmentation(&c.snapshot.Snapshot)
	for n, node := range c.cluster.Nodes {
		var topology []report.Domain
		for i, level := range c.config.Levels[:len(c.config.Levels)-1] {
			topology = append(topology, report.Domain{Level: level.Name, Name: c.cluster.Sched[n].Domains[i]})
		}
		for _, gpu := range node.GPUs {
			out := report.GPU{
				UUID: gpu.UUID, Node: node.Name, NodeID: node.ID, Pool: node.NodePool, Topology: topology,
				Index: gpu.Index, Model: gpu.Model, MemoryMiB: gpu.MemoryMiB, SliceMilli: gpu.SliceMilli,
				Simulated: gpu.Simulated(), Cause: gpu.Trouble, Holders: []report.Holder{},
			}
			if out.Cause == "" && node.Unavailable() != "" {
				out.Cause = "the node is " + node.Unavailable()
			}
			slices.SortFunc(holders[gpu.UUID], func(a, b holder) int {
				return cmp.Or(cmp.Compare(a.alloc.CreateIndex, b.alloc.CreateIndex), cmp.Compare(a.alloc.ID, b.alloc.ID), cmp.Compare(a.Task, b.Task))
			})
			for _, h := range holders[gpu.UUID] {
				out.BookedMilli += h.Milli
				shown := report.Holder{Milli: h.Milli}
				if job := h.alloc.Job; namespace(job.Namespace) {
					shown.Namespace, shown.Job, shown.Task, shown.AllocID = job.Namespace, job.ID, h.Task, h.alloc.ID
					shown.Enforcement = c.enforcement(node, h)
				}
				out.Holders = append(out.Holders, shown)
			}
			out.Healthy, out.FreeMilli = out.Cause == "", max(0, names.WholeGPU-out.BookedMilli)
			gpus = append(gpus, out)
		}
		divideFragmentation(gpus[len(gpus)-len(node.GPUs):], fragmentation.Nodes[n].Fragmented)
	}
	return gpus
}

// divideFragmentation puts a node's fragmented milli on its GPUs, the smallest remainders first:
// those are what tasks are least able to use.
func divideFragmentation(gpus []report.GPU, milli float64) {
	var usable []*report.GPU
	for i := range gpus {
		if gpus[i].Healthy {
			usable = append(usable, &gpus[i])
		}
	}
	slices.SortStableFunc(usable, func(a, b *report.GPU) int { return a.FreeMilli - b.FreeMilli })
	for _, gpu := range usable {
		gpu.FragmentedMilli = min(milli, float64(gpu.FreeMilli))
		milli -= gpu.FragmentedMilli
	}
}

// Queues reports on every queue, parents before their children.
func (v View) Queues() []report.Queue {
	const secondsPerHour = 3600
	var queues []report.Queue
	for _, q := range v.c.config.Sched.Report(&v.c.snapshot.Snapshot) {
		queues = append(queues, report.Queue{
			Name: q.Name, Parent: q.Parent, Quota: q.Quota, Limit: q.Limit, Weight: q.Weight,
			Used: q.Used, Borrowed: q.Borrowed, Unheld: q.Unheld, Demand: q.Wanted, Running: q.Running, Waiting: q.Waiting,
			RecentGPUHours: q.Usage / secondsPerHour, Share: q.Share, FairShare: q.FairShare,
		})
	}
	return queues
}

// Usage reports the GPU time of the namespaces that pass.
func (v View) Usage(namespace func(string) bool) []report.Usage {
	totals := []report.Usage{}
	for _, total := range v.c.books.usage.Totals {
		if namespace(total.Namespace) {
			totals = append(totals, report.Usage(total))
		}
	}
	slices.SortFunc(totals, func(a, b report.Usage) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Namespace, b.Namespace))
	})
	return totals
}

// BusyNodes returns the IDs of the nodes that have a GPU booked.
func (v View) BusyNodes() []string {
	var ids []string
	for _, shares := range v.c.holders() {
		ids = append(ids, shares[0].alloc.NodeID)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
