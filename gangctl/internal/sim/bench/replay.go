package main

import (
	"fmt"

	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
	"caravan/internal/sched"
)

// loadedWorkload is replayed at 90% offered load on 40 equal nodes of 8 GPUs.
type loadedWorkload struct {
	name string
	node trace.Node
	jobs func(seed uint64) []trace.Job
}

const replayJobs = 5000

func (b *bench) loadedWorkloads() ([]loadedWorkload, error) {
	node := trace.CommonNode()
	var workloads []loadedWorkload
	for _, mix := range trace.Mixes() {
		sizes, err := trace.Sizes(mix)
		if err != nil {
			return nil, err
		}
		workloads = append(workloads, loadedWorkload{mix, node, func(seed uint64) []trace.Job {
			return trace.Generator{Sizes: sizes, Seed: seed}.Jobs(replayJobs)
		}})
	}
	jobs, err := trace.ReadJobs(b.podFile("default"), true)
	if err != nil {
		return nil, err
	}
	trace.SortByArrival(jobs)
	return append(workloads,
		loadedWorkload{"default", node, func(seed uint64) []trace.Job { return trace.DealArrivals(jobs, seed) }},
		// A few jobs of many months are most of the trace's load, so it leaves the cluster half
		// idle. Its tasks with generated times do fill the cluster.
		loadedWorkload{"default, generated times", node, func(seed uint64) []trace.Job {
			return trace.WithTimesOf(workloads[0].jobs(seed), jobs, seed)
		}}), nil
}

func (b *bench) meanWait(w loadedWorkload, policy string) (mean float64, err error) {
	options := replay.Options{Nodes: trace.Servers(40, w.node), Config: sched.DefaultConfig()}
	options.Config.Policy = policy
	for seed := range uint64(b.seeds) {
		if options.Jobs, err = replay.AtLoad(options.Nodes, w.jobs(seed+1), 0.9); err != nil {
			return 0, err
		}
		r, err := replay.Run(b.ctx, options)
		if err != nil {
			return 0, err
		}
		mean += r.MeanWait / float64(b.seeds)
	}
	return mean, nil
}

// replay runs each loaded workload through the whole scheduler.
func (b *bench) replay() ([]figure, error) {
	workloads, err := b.loadedWorkloads()
	if err != nil {
		return nil, err
	}
	table := b.startTable("Loaded replays: mean wait in seconds", "\tbestfit\tfgd\tfgd-plus\t")
	var figures []figure
	for _, w := range workloads {
		fmt.Fprintf(table, "%s\t", w.name)
		for _, policy := range []string{placement.BestFit, placement.FGD, placement.FGDPlus} {
			wait, err := b.meanWait(w, policy)
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(table, "%.1f\t", wait)
			figures = append(figures, figure{name: w.name + ", " + policy + ", mean wait in seconds", value: wait, lowerIsBetter: true})
		}
		fmt.Fprintln(table)
	}
	return figures, table.Flush()
}
