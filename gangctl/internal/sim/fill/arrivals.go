package fill

import (
	"errors"
	"fmt"
	"slices"

	"caravan/gangctl/internal/sim/trace"
)

// Inflate returns the arrivals of the published benchmark: the jobs shuffled, and then random
// copies appended or random jobs dropped until they demand ratio times the capacity, in GPU milli.
func Inflate(jobs []trace.Job, capacity int64, ratio float64, seed uint64) ([]trace.Job, error) {
	var demand int64
	for i := range jobs {
		demand += jobs[i].Demand()
	}
	if demand == 0 {
		return nil, errors.New("no task asks for a GPU, so no number of copies reaches the load")
	}
	target := ratio * float64(capacity)
	expected := target / float64(demand) * float64(len(jobs))
	if expected > trace.MaxJobs {
		return nil, fmt.Errorf("that load takes about %.3g tasks, and the limit is %d", expected, trace.MaxJobs)
	}
	random := trace.Random(seed, 2)
	arrivals := append(make([]trace.Job, 0, max(len(jobs), int(expected*1.05))), jobs...)
	random.Shuffle(len(arrivals), func(i, j int) { arrivals[i], arrivals[j] = arrivals[j], arrivals[i] })
	if float64(demand) >= target {
		// The last of a shuffled list is a random one.
		for float64(demand) > target {
			demand -= arrivals[len(arrivals)-1].Demand()
			arrivals = arrivals[:len(arrivals)-1]
		}
		return arrivals, nil
	}
	for n := 1; float64(demand) < target; n++ {
		job := jobs[random.IntN(len(jobs))]
		demand += job.Demand()
		if float64(demand) <= target {
			job.Name = fmt.Sprintf("%s-copy-%d", job.Name, n)
			arrivals = append(arrivals, job)
		}
	}
	return arrivals, nil
}

// Shuffle returns the nodes in the seeded order that breaks ties in the published benchmark.
func Shuffle(nodes []trace.Node, seed uint64) []trace.Node {
	nodes = slices.Clone(nodes)
	trace.Random(seed, 3).Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	return nodes
}
