package main

import (
	"fmt"
	"slices"

	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/sched"
)

// withGangs adds gangs of 2, 4 and 8 whole nodes to a mix whose weights add up to 100.
func withGangs(sizes []trace.Size) []trace.Size {
	return append(slices.Clone(sizes), trace.Size{Milli: 16000, Weight: 2}, trace.Size{Milli: 32000, Weight: 1}, trace.Size{Milli: 64000, Weight: 0.5})
}

func (b *bench) backfill(philly []trace.Size) error {
	fmt.Fprintln(b.table, "Workload\tOrder\tMean wait (s)\tChange\tp99 wait of the largest (s)\tChange")
	for _, w := range []struct {
		name string
		trace.Generator
	}{
		{"gangs of up to 64 GPUs, 8 to a member", trace.Generator{Sizes: withGangs(philly), MemberGPUs: 8}},
		{"gangs of up to 64 GPUs, 1 to a member", trace.Generator{Sizes: withGangs(philly), MemberGPUs: 1}},
		{"gangs of up to 8 GPUs, 1 to a member", trace.Generator{Sizes: philly, MemberGPUs: 1}},
		{"single members of up to 8 GPUs", trace.Generator{Sizes: philly}},
	} {
		if err := b.compare(w.name, w.Generator); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) compare(name string, jobs trace.Generator) error {
	strict, err := b.waits(jobs, false, replay.NoWalltimes)
	if err != nil {
		return err
	}
	fmt.Fprintf(b.table, "%s\tstrict\t%.0f\t\t%.0f\t\n", name, strict.mean, strict.largestP99)
	for _, walltimes := range []struct {
		name   string
		factor float64
	}{{"exact", 1}, {"tripled", 3}, {"absent", replay.NoWalltimes}} {
		w, err := b.waits(jobs, true, walltimes.factor)
		if err != nil {
			return err
		}
		mean, p99 := 100*(w.mean/strict.mean-1), 100*(w.largestP99/strict.largestP99-1)
		fmt.Fprintf(b.table, "\tbackfill, walltimes %s\t%.0f\t%+.1f%%\t%.0f\t%+.1f%%\n", walltimes.name, w.mean, mean, w.largestP99, p99)
		// Members of one GPU fit any gap, so strict order leaves little idle for backfill to use.
		// Those workloads are reported to show that, and have no target.
		if jobs.MemberGPUs != 1 {
			b.expect(mean <= -30, "%s: backfill changes the mean wait by %+.1f%%, and should cut it by 30%%", name, mean)
			b.expect(p99 <= 2, "%s: backfill raises the p99 wait of the largest gangs by %.1f%%, more than 2%%", name, p99)
		}
	}
	return nil
}

func (b *bench) waits(jobs trace.Generator, backfill bool, walltimeFactor float64) (waits, error) {
	options := replay.Options{Nodes: b.nodes, Config: sched.DefaultConfig(), WalltimeFactor: walltimeFactor}
	options.Config.Backfill = backfill
	return b.replaySeeds(options, b.seeds, b.generate(jobs))
}
