package trace

// This file makes several workloads out of one recorded trace, for benchmarks.

// CommonNode returns the commonest node of Alibaba's published cluster, without its GPU model.
func CommonNode() Node { return Node{CPU: 96000, Memory: 384 << 10, GPUs: make([]string, 8)} }

// DealArrivals returns a trace itself for seed 1, and otherwise deals its arrival times out anew.
func DealArrivals(jobs []Job, seed uint64) []Job {
	if seed == 1 {
		return jobs
	}
	dealt := make([]Job, len(jobs))
	for i, from := range Random(seed, 6).Perm(len(jobs)) {
		dealt[i] = jobs[from]
		dealt[i].Arrival = jobs[i].Arrival
	}
	return dealt
}

// WithTimesOf returns random jobs of a trace, with the arrivals and durations of other jobs.
func WithTimesOf(timed, jobs []Job, seed uint64) []Job {
	drawn, random := make([]Job, len(timed)), Random(seed, 5)
	for i := range timed {
		drawn[i] = jobs[random.IntN(len(jobs))]
		drawn[i].Arrival, drawn[i].Duration = timed[i].Arrival, timed[i].Duration
	}
	return drawn
}
