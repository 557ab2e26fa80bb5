package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"caravan/gangctl/internal/sim/trace"
)

// drawnSites is how many random sites are measured, from seed 1 on. To tune a policy, use sites from
// seed 1000 on, so that these stay unseen.
const drawnSites = 24

// site is a cluster and its workload.
type site struct {
	name  string
	nodes []trace.Node
	jobs  []trace.Job
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// drawSite returns 1 to 5 kinds of node, and 8 to 100 shapes of task whose frequencies fall off as
// Zipf's do. CPU is in MHz, as it is in a cluster.
func drawSite(seed uint64) site {
	random := trace.Random(seed, 4)
	s := site{name: fmt.Sprintf("site %d", seed)}
	var kinds []trace.Node
	for k := range 1 + random.IntN(5) {
		gpus := pick(random, 1, 2, 4, 4, 8, 8, 8, 16)
		if k == 0 {
			gpus = max(gpus, 4)
		}
		kinds = append(kinds, trace.Node{
			CPU: int64(gpus*pick(random, 6, 8, 12, 16, 24)) * 2600, Memory: int64(gpus*pick(random, 32, 64, 128)) << 10,
			GPUs: slices.Repeat([]string{fmt.Sprint("model-", k)}, gpus),
		})
		s.nodes = append(s.nodes, trace.Servers((100+random.IntN(500))/gpus, kinds[k])...)
	}
	fractionRate, multiGPURate := pick(random, 0, 0.2, 0.5, 0.8), pick(random, 0.05, 0.2, 0.5)
	// hostDemand is a typical task's part of a node's CPU and memory, relative to its part of the GPUs.
	cpuOnlyRate, oneModelRate, hostDemand := pick(random, 0, 0.1, 0.2), pick(random, 0, 0, 0.15, 0.3), pick(random, 0.4, 0.6, 0.8)
	milliStep := pick(random, 10, 50, 125, 250)
	for rank := range pick(random, 8, 20, 50, 100) {
		sizedFor := pick(random, kinds...)
		job := trace.Job{Members: 1, GPUs: 1, Milli: 1000}
		if random.Float64() < fractionRate {
			job.Milli = milliStep * (1 + random.IntN(900/milliStep))
		} else if random.Float64() < multiGPURate {
			job.GPUs = min(pick(random, 2, 2, 2, 3, 4, 4, 8), len(sizedFor.GPUs))
		}
		part := func(whole int64) int64 {
			gpuPart := float64(job.GPUs*job.Milli) / float64(1000*len(sizedFor.GPUs))
			return int64(float64(whole) * min(gpuPart*hostDemand*math.Exp(0.5*random.NormFloat64()), 1))
		}
		job.CPU, job.Memory = part(sizedFor.CPU), part(sizedFor.Memory)
		if rank > 0 && random.Float64() < cpuOnlyRate {
			job.GPUs, job.Milli = 0, 0
		} else if rank > 2 && random.Float64() < oneModelRate {
			job.Models = sizedFor.GPUs[:1]
		}
		s.jobs = append(s.jobs, slices.Repeat([]trace.Job{job}, 1500/(rank+3))...)
	}
	return s
}

// stockSites are the generated workloads of "gangctl sim", on equal servers and on unlike ones.
func stockSites() (sites []site, err error) {
	servers := func(count, gpus int) []trace.Node {
		return trace.Servers(count, trace.Node{GPUs: make([]string, gpus)})
	}
	for _, mix := range trace.Mixes() {
		sizes, err := trace.Sizes(mix)
		if err != nil {
			return nil, err
		}
		jobs := trace.Generator{Sizes: sizes, Seed: 1}.Jobs(2000)
		sites = append(sites, site{mix + " on 8s", servers(100, 8), jobs},
			site{mix + " on 2s, 4s, 8s", slices.Concat(servers(60, 2), servers(60, 4), servers(40, 8)), jobs})
	}
	return sites, nil
}

// unseen fills generated clusters with generated workloads, on which no policy was tuned.
func (b *bench) unseen() ([]figure, error) {
	sites, err := stockSites()
	if err != nil {
		return nil, err
	}
	for seed := range uint64(drawnSites) {
		sites = append(sites, drawSite(seed+1))
	}
	table := b.startTable("Generated clusters and workloads, measured as the published ones are", "\t130%: "+fillScoresHeader)
	var figures []figure
	var mean fillScores
	for _, s := range sites {
		scores, err := b.fillWithEachPolicy(s.nodes, s.jobs)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(table, "%s\t%v\n", s.name, scores)
		mean.add(scores, 1/float64(len(sites)))
		figures = append(figures, scores.figures(s.name)...)
	}
	fmt.Fprintf(table, "mean\t%v\n", mean)
	return figures, table.Flush()
}
