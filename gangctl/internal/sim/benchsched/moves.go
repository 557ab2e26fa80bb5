package main

import (
	"fmt"
	"path/filepath"

	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/sched"
)

const (
	restartCost = 60
	// slowSeeds is for a workload that is short of CPU, in which most searches for moves fail.
	slowSeeds = 3
)

// movesWorkload is replayed without moves, and with half and all of its jobs movable.
type movesWorkload struct {
	name  string
	nodes []trace.Node
	jobs  func(seed uint64) []trace.Job
	// judged is whether the benchmark has targets for it.
	judged bool
	seeds  int
}

func (b *bench) moves(philly []trace.Size) error {
	workloads, err := b.movesWorkloads(philly)
	if err != nil {
		return err
	}
	fmt.Fprintln(b.table, "\nWorkload\tMovable\tMean wait (s)\tp99 wait of the largest (s)\tRatio\tMoves a job\tGPU time lost")
	for _, w := range workloads {
		var fixed waits
		for _, share := range []float64{0, 0.5, 1} {
			options := replay.Options{Nodes: w.nodes, Config: sched.DefaultConfig(), WalltimeFactor: replay.NoWalltimes}
			options.Config.Moves.RestartCost = restartCost
			got, err := b.replaySeeds(options, w.seeds, func(seed uint64) []trace.Job { return replay.WithMovableShare(w.jobs(seed), share, seed) })
			if err != nil {
				return err
			}
			if share == 0 {
				fixed = got
			}
			ratio := got.largestP99 / fixed.largestP99
			fmt.Fprintf(b.table, "%s\t%.0f%%\t%.0f\t%.0f\t%.2f\t%.3f\t%.2f%%\n", w.name, 100*share, got.mean, got.largestP99, ratio, got.movesPerJob, got.restartPercent)
			if w.judged && share == 1 {
				b.expect(ratio <= 0.5, "%s: moves leave %.2f of the largest gangs' p99 wait, more than half", w.name, ratio)
				b.expect(got.mean <= fixed.mean, "%s: moves raise the mean wait from %.0f to %.0f s", w.name, fixed.mean, got.mean)
				b.expect(got.restartPercent < 1, "%s: restarts cost %.2f%% of the GPU time, 1%% or more", w.name, got.restartPercent)
			}
		}
	}
	return nil
}

func (b *bench) movesWorkloads(philly []trace.Size) ([]movesWorkload, error) {
	fractional, err := trace.Sizes("fractional")
	if err != nil {
		return nil, err
	}
	workloads := []movesWorkload{
		{"gangs of up to 64 GPUs, 8 to a member", b.nodes, b.generate(trace.Generator{Sizes: withGangs(philly), MemberGPUs: 8}), true, b.seeds},
		{"single members of up to 8 GPUs", b.nodes, b.generate(trace.Generator{Sizes: philly}), true, b.seeds},
		{"fractional jobs", b.nodes, b.generate(trace.Generator{Sizes: fractional}), false, b.seeds},
	}
	if b.data == "" {
		fmt.Fprintln(b.table, "\nAlibaba's trace is left out: give its folder with -data.")
		return workloads, nil
	}
	jobs, err := trace.ReadJobs(filepath.Join(b.data, "openb_pod_list_default.csv"), true)
	if err != nil {
		return nil, err
	}
	trace.SortByArrival(jobs)
	nodes := trace.Servers(len(b.nodes), trace.CommonNode())
	return append(workloads,
		movesWorkload{"Alibaba's trace", nodes, func(seed uint64) []trace.Job { return trace.DealArrivals(jobs, seed) }, false, b.seeds},
		movesWorkload{"Alibaba's tasks, generated times", nodes, func(seed uint64) []trace.Job {
			return trace.WithTimesOf(b.generate(trace.Generator{Sizes: fractional})(seed), jobs, seed)
		}, false, min(b.seeds, slowSeeds)},
	), nil
}
