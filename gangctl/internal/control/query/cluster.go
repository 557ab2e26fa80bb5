package query

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// holder is a task that has a share of a GPU.
type holder struct {
	nomad.TaskShare
	alloc *nomad.Alloc
}

// holdersByGPU returns the holders of each GPU, by UUID.
func holdersByGPU(s *state.State) map[string][]holder {
	holders := make(map[string][]holder, gpuCount(s))
	for _, j := range s.Jobs {
		j.EachBookedShare(func(alloc *nomad.Alloc, share nomad.TaskShare) {
			holders[share.UUID] = append(holders[share.UUID], holder{share, alloc})
		})
	}
	return holders
}

func gpuCount(s *state.State) int {
	count := 0
	for _, node := range s.Cluster.Nodes {
		count += len(node.GPUs)
	}
	return count
}

// GPUs reports on every GPU. Holders are named only if mayRead allows their namespace.
func GPUs(s *state.State, mayRead func(string) bool) []report.GPU {
	gpus := make([]report.GPU, 0, gpuCount(s))
	holders, fragmentation := holdersByGPU(s), s.Scheduler.Clone().Fragmentation(s.Snapshot)
	for n, node := range s.Cluster.Nodes {
		var topology []report.Domain
		for i, level := range s.Config.Levels[:len(s.Config.Levels)-1] {
			topology = append(topology, report.Domain{Level: level.Name, Name: s.Cluster.Sched[n].Domains[i]})
		}
		for position, gpu := range node.GPUs {
			out := report.GPU{
				UUID: gpu.UUID, Node: node.Name, NodeID: node.ID, Pool: node.NodePool, Topology: topology,
				Index: gpu.Index, Model: gpu.Model, MemoryMiB: gpu.MemoryMiB, SliceMilli: gpu.SliceMilli,
				Simulated: gpu.Simulated(), Cause: gpu.Trouble, Holders: []report.Holder{},
				Reservation: activeReservation(s.Snapshot, n, position),
			}
			if out.Cause == "" && node.Unavailable() != "" {
				out.Cause, out.Unavailable = "the node is "+node.Unavailable(), node.Unavailable()
			}
			slices.SortFunc(holders[gpu.UUID], func(a, b holder) int {
				return cmp.Or(cmp.Compare(a.alloc.CreateIndex, b.alloc.CreateIndex), cmp.Compare(a.alloc.ID, b.alloc.ID), cmp.Compare(a.Task, b.Task))
			})
			for _, h := range holders[gpu.UUID] {
				out.BookedMilli += h.Milli
				shown := report.Holder{Milli: h.Milli}
				if job := h.alloc.Job; mayRead(job.Namespace) {
					shown.Namespace, shown.Job, shown.Task, shown.AllocID = job.Namespace, job.ID, h.Task, h.alloc.ID
					shown.Enforcement, shown.UsePercent = enforcement(s, node, h), usePercent(s, h.alloc, h.TaskShare)
					if j := s.Jobs[job]; j != nil && j.IsDerived() {
						shown.Parent = j.DerivedID.Parent.ID
					}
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
func Queues(s *state.State) []report.Queue {
	const secondsPerHour = 3600
	var queues []report.Queue
	for _, q := range s.Config.Sched.ReportAfter(s.Snapshot, s.Decision) {
		queues = append(queues, report.Queue{
			Name: q.Name, Parent: q.Parent, Quota: q.Quota, Limit: q.Limit, Weight: q.Weight,
			Used: q.Used, Borrowed: q.Borrowed, Unheld: q.Unheld, Demand: q.Wanted, Running: q.Running, Waiting: q.Waiting,
			RecentGPUHours: q.Usage / secondsPerHour, Share: q.Share, FairShare: q.FairShare, PolicyReport: q.PolicyReport,
		})
	}
	addWaitingMembers(s, queues)
	return queues
}

// Usage reports the GPU time of the namespaces that mayRead allows.
func Usage(s *state.State, mayRead func(string) bool) []report.Usage {
	totals := []report.Usage{}
	for _, total := range s.Usage {
		if mayRead(total.Namespace) {
			totals = append(totals, report.Usage(total))
		}
	}
	slices.SortFunc(totals, func(a, b report.Usage) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Namespace, b.Namespace))
	})
	return totals
}
