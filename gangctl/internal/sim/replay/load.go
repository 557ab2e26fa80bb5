package replay

import (
	"errors"
	"fmt"
	"slices"

	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
)

func gpus(milli int64) float64 { return float64(milli) / placement.Whole }

// FitsEmptyCluster returns a test of whether a job fits the empty cluster.
func FitsEmptyCluster(nodes []trace.Node) func(*trace.Job) bool {
	membersThatFit := map[string]int64{}
	return func(j *trace.Job) bool {
		key := fmt.Sprint(j.CPU, j.Memory, j.GPUs, j.Milli, j.Models)
		if _, known := membersThatFit[key]; !known {
			var members int64
			for i := 0; i < len(nodes) && members < trace.MaxMembers; i++ {
				members += membersOnEmptyNode(&nodes[i], j)
			}
			membersThatFit[key] = members
		}
		return membersThatFit[key] >= int64(j.Members)
	}
}

func membersOnEmptyNode(n *trace.Node, j *trace.Job) int64 {
	var shares int64
	for _, model := range n.GPUs {
		if len(j.Models) == 0 || slices.Contains(j.Models, model) {
			shares += int64(placement.Whole / max(j.Milli, 1))
		}
	}
	most := int64(trace.MaxMembers)
	for _, r := range [][2]int64{{n.CPU, j.CPU}, {n.Memory, j.Memory}, {shares, int64(j.GPUs)}} {
		if has, needs := r[0], r[1]; needs > 0 {
			most = min(most, has/needs)
		}
	}
	return most
}

// OfferedLoad is the GPU time of the jobs, divided by that of the cluster from the first arrival to the
// last. It leaves out jobs that the cluster can't hold, and is 0 if all jobs arrive at once.
func OfferedLoad(nodes []trace.Node, jobs []trace.Job) float64 {
	work, fits := 0.0, FitsEmptyCluster(nodes)
	for i := range jobs {
		if fits(&jobs[i]) {
			work += gpus(jobs[i].Demand()) * jobs[i].Duration
		}
	}
	if work == 0 || jobs[len(jobs)-1].Arrival == jobs[0].Arrival {
		return 0
	}
	return work / gpus(trace.Capacity(nodes)) / (jobs[len(jobs)-1].Arrival - jobs[0].Arrival)
}

// AtLoad returns the jobs with their arrivals scaled to an offered load. Their durations don't change.
func AtLoad(nodes []trace.Node, jobs []trace.Job, load float64) ([]trace.Job, error) {
	offered := OfferedLoad(nodes, jobs)
	if offered == 0 {
		return nil, errors.New("the load can't be scaled: that takes jobs that arrive at different times, and use GPUs that the cluster has")
	}
	scaled := slices.Clone(jobs)
	for i := range scaled {
		scaled[i].Arrival = (jobs[i].Arrival - jobs[0].Arrival) * offered / load
	}
	return scaled, nil
}
