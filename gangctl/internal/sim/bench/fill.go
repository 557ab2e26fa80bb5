package main

import (
	"fmt"

	"caravan/gangctl/internal/sim/fill"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
)

// fillScore is how well one policy fills a cluster, as a mean over the seeds.
type fillScore struct {
	// at130 and at100 are the percent of the GPUs that are allocated at 130% and at 100% load.
	at130, at100 float64
	// droppedLarge counts the GPUs of the large tasks that were dropped by 100% load.
	droppedLarge float64
}

func (s *fillScore) add(other fillScore, weight float64) {
	s.at130 += weight * other.at130
	s.at100 += weight * other.at100
	s.droppedLarge += weight * other.droppedLarge
}

// fillScores has the score of each policy. As in the paper, fgd is told the workload beforehand.
// fgd-plus runs twice: once learning the workload as tasks arrive, and once told it.
type fillScores struct{ bestFit, fgd, plus, plusTold fillScore }

func (s *fillScores) add(other fillScores, weight float64) {
	s.bestFit.add(other.bestFit, weight)
	s.fgd.add(other.fgd, weight)
	s.plus.add(other.plus, weight)
	s.plusTold.add(other.plusTold, weight)
}

// fillScoresHeader names the cells of fillScores.String.
const fillScoresHeader = "bestfit\tfgd\tplus\tplus told\t| 100%: bestfit\tfgd\tplus\tplus told\t| large: fgd\tplus\tplus told\t"

func (s fillScores) String() string {
	return fmt.Sprintf("%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%.2f\t%.0f\t%.0f\t%.0f\t",
		s.bestFit.at130, s.fgd.at130, s.plus.at130, s.plusTold.at130, s.bestFit.at100, s.fgd.at100, s.plus.at100, s.plusTold.at100,
		s.fgd.droppedLarge, s.plus.droppedLarge, s.plusTold.droppedLarge)
}

// figures returns every score as a figure whose name starts with the workload's.
func (s fillScores) figures(workload string) []figure {
	var figures []figure
	add := func(policy string, score fillScore) {
		prefix := workload + ", " + policy + ", "
		figures = append(figures,
			figure{name: prefix + "allocation at 130% load", value: score.at130},
			figure{name: prefix + "allocation at 100% load", value: score.at100},
			figure{name: prefix + "GPUs of dropped large tasks", value: score.droppedLarge, lowerIsBetter: true})
	}
	add(placement.BestFit, s.bestFit)
	add(placement.FGD, s.fgd)
	add(placement.FGDPlus, s.plus)
	add(placement.FGDPlus+" told", s.plusTold)
	return figures
}

func (b *bench) fillWithEachPolicy(nodes []trace.Node, jobs []trace.Job) (scores fillScores, err error) {
	for _, run := range []struct {
		score  *fillScore
		policy string
		told   bool
	}{
		{&scores.bestFit, placement.BestFit, true}, {&scores.fgd, placement.FGD, true},
		{&scores.plus, placement.FGDPlus, false}, {&scores.plusTold, placement.FGDPlus, true},
	} {
		options := fill.Options{Nodes: nodes, Policy: run.policy, ShuffleNodes: true}
		if run.told {
			options.Mix = trace.Mix(jobs)
		}
		if *run.score, err = b.meanFill(options, jobs); err != nil {
			return scores, err
		}
	}
	return scores, nil
}

// meanFill offers the cluster 130% of its capacity in tasks drawn from jobs, once for each seed.
func (b *bench) meanFill(options fill.Options, jobs []trace.Job) (mean fillScore, err error) {
	for seed := range uint64(b.seeds) {
		options.Seed = seed + 1
		if options.Jobs, err = fill.Inflate(jobs, trace.Capacity(options.Nodes), 1.3, options.Seed); err != nil {
			return mean, err
		}
		r, err := fill.Run(b.ctx, options)
		if err != nil {
			return mean, err
		}
		mean.add(fillScore{r.Allocation, r.AtFullLoad.Allocation, r.AtFullLoad.DroppedLargeGPUs}, 1/float64(b.seeds))
	}
	return mean, nil
}
