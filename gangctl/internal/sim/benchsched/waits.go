package main

import (
	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
)

// waits is what the jobs of all seeds have met with. Times are in seconds.
type waits struct{ mean, largestP99, movesPerJob, restartPercent float64 }

func (b *bench) generate(jobs trace.Generator) func(seed uint64) []trace.Job {
	return func(seed uint64) []trace.Job {
		jobs.Seed = seed
		return jobs.Jobs(b.jobs)
	}
}

// replaySeeds replays the jobs of each seed at 90% load. It leaves out jobs that the cluster can't hold.
func (b *bench) replaySeeds(options replay.Options, seeds int, jobs func(seed uint64) []trace.Job) (w waits, err error) {
	var all []float64
	var held, restarting float64
	bySize, largest, fits := map[int64][]float64{}, int64(0), replay.FitsEmptyCluster(options.Nodes)
	for seed := range uint64(seeds) {
		if options.Jobs, err = replay.AtLoad(options.Nodes, jobs(seed+1), 0.9); err != nil {
			return w, err
		}
		result, err := replay.Run(b.ctx, options)
		if err != nil {
			return w, err
		}
		for i, outcome := range result.Outcomes {
			job := &options.Jobs[i]
			if !fits(job) {
				continue
			}
			b.expect(outcome.State == replay.Finished, "%s of seed %d didn't finish", job.Name, seed+1)
			all, bySize[job.Demand()], largest = append(all, outcome.Wait), append(bySize[job.Demand()], outcome.Wait), max(largest, job.Demand())
			held, restarting = held+outcome.GPUSeconds, restarting+outcome.RestartGPUSeconds
		}
		w.movesPerJob += float64(result.Moves)
	}
	w.mean, _ = replay.MeanAndP99(all)
	_, w.largestP99 = replay.MeanAndP99(bySize[largest])
	w.movesPerJob, w.restartPercent = w.movesPerJob/float64(len(all)), 100*restarting/held
	return w, nil
}
