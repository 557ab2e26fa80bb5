package main

import (
	"fmt"
	"math"
	"slices"

	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/sched"
)

// shareSeeds is small because a long line makes a replay slow, and because each run is judged on its own.
const shareSeeds = 3

func (b *bench) fairShare(philly []trace.Size) error {
	fmt.Fprintln(b.table, "\nWeight 2 runs\tWeight 1 runs\tRatio of GPU time, by seed")
	mixes := map[string][]trace.Size{"the mix": withGangs(philly), "single GPUs": philly[:1]}
	for _, pair := range [][2]string{{"the mix", "the mix"}, {"the mix", "single GPUs"}, {"single GPUs", "the mix"}} {
		fmt.Fprintf(b.table, "%s\t%s\t", pair[0], pair[1])
		for seed := range uint64(min(b.seeds, shareSeeds)) {
			ratio, err := b.ratio(mixes[pair[0]], mixes[pair[1]], seed)
			if err != nil {
				return err
			}
			fmt.Fprintf(b.table, "%.3f ", ratio)
			b.expect(math.Abs(ratio/2-1) <= 0.05, "%s against %s: the ratio %.3f is not within 5%% of 2", pair[0], pair[1], ratio)
		}
		fmt.Fprintln(b.table)
	}
	return nil
}

// ratio runs two queues on 20 nodes for five days. Each is offered 80% of what the cluster can do,
// with twelve hours' worth waiting at the start. To keep the line short, the light queue's offers
// end once they add up to half of the five days, which is more than it should get.
func (b *bench) ratio(heavy, light []trace.Size, seed uint64) (float64, error) {
	const until, headStart, load = 5 * 24 * 3600, 12 * 3600, 0.8
	options := replay.Options{Nodes: b.nodes[:20], Config: sched.DefaultConfig(), WalltimeFactor: 1, Until: until}
	options.Config.Queues = []sched.Queue{{Name: "heavy", Weight: 2}, {Name: "light", Weight: 1}}
	for i, sizes := range [][]trace.Size{heavy, light} {
		jobs, err := replay.AtLoad(options.Nodes, trace.Generator{Sizes: sizes, MemberGPUs: 8, Seed: 2*seed + uint64(i)}.Jobs(15000), load)
		if err != nil {
			return 0, err
		}
		for _, job := range jobs {
			if i == 1 && job.Arrival*load > until/2 {
				break
			}
			job.Queue, job.Arrival = options.Config.Queues[i].Name, max(job.Arrival-headStart, 0)
			job.Name = job.Queue + "-" + job.Name
			options.Jobs = append(options.Jobs, job)
		}
	}
	trace.SortByArrival(options.Jobs)
	options.Jobs = slices.DeleteFunc(options.Jobs, func(job trace.Job) bool { return job.Arrival > until })
	result, err := replay.Run(b.ctx, options)
	if err != nil {
		return 0, err
	}
	used := map[string]float64{}
	for i, outcome := range result.Outcomes {
		used[options.Jobs[i].Queue] += outcome.GPUSeconds
	}
	return used["heavy"] / used["light"], nil
}
