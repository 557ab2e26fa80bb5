package main

import (
	"fmt"
	"math"

	"caravan/gangctl/internal/sim/trace"
)

// reference is the mean allocation at 130% load that Weng et al. published for a workload.
type reference struct {
	workload     string
	bestFit, fgd float64
}

func references() []reference {
	return []reference{
		{"default", 93.076, 95.391},
		{"cpu050", 93.794, 95.206}, {"cpu100", 93.443, 95.354}, {"cpu200", 92.400, 95.045}, {"cpu250", 91.446, 93.411},
		{"gpushare40", 91.689, 94.148}, {"gpushare60", 89.359, 91.401}, {"gpushare80", 87.007, 89.305}, {"gpushare100", 85.006, 86.901},
		{"gpuspec10", 93.305, 94.949}, {"gpuspec20", 93.297, 94.837}, {"gpuspec25", 93.231, 94.741}, {"gpuspec33", 93.093, 94.547},
		{"multigpu20", 93.933, 95.651}, {"multigpu30", 94.719, 96.456}, {"multigpu40", 95.235, 96.990}, {"multigpu50", 95.738, 97.178},
	}
}

// published fills the published cluster with each published workload.
func (b *bench) published() ([]figure, error) {
	table := b.startTable("The published workloads: % of GPUs allocated at 130% and 100% load, and GPUs of large tasks dropped by 100%",
		"\tpublished: bestfit\tfgd\t| 130%: "+fillScoresHeader)
	var (
		figures       []figure
		mean          fillScores
		publishedMean reference
		weight        = 1 / float64(len(references()))
	)
	for _, ref := range references() {
		jobs, err := trace.ReadJobs(b.podFile(ref.workload), false)
		if err != nil {
			return nil, err
		}
		scores, err := b.fillWithEachPolicy(b.nodes, jobs)
		if err != nil {
			return nil, err
		}
		fmt.Fprintf(table, "%s\t%.2f\t%.2f\t%v\n", ref.workload, ref.bestFit, ref.fgd, scores)
		mean.add(scores, weight)
		publishedMean.bestFit += weight * ref.bestFit
		publishedMean.fgd += weight * ref.fgd
		figures = append(figures, scores.figures(ref.workload)...)
		// These two policies are meant to be the paper's, so straying from its figures is worse in either direction.
		figures = append(figures,
			figure{name: ref.workload + ", bestfit, points from the published figure", value: math.Abs(scores.bestFit.at130 - ref.bestFit), lowerIsBetter: true},
			figure{name: ref.workload + ", fgd, points from the published figure", value: math.Abs(scores.fgd.at130 - ref.fgd), lowerIsBetter: true})
	}
	fmt.Fprintf(table, "mean\t%.2f\t%.2f\t%v\n", publishedMean.bestFit, publishedMean.fgd, mean)
	return figures, table.Flush()
}
