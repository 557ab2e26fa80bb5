package placement

import (
	"math"
	"slices"
)

// typicalPart is the part of all tasks that the typical shapes cover.
const typicalPart = 0.95

// fgd is Fragmentation Gradient Descent (Weng et al., USENIX ATC 2023). A node's value is its
// fragmentation: the free milli that the next task is expected to be unable to use.
type fgd struct {
	// byModel has the GPU shapes that accept each model, smallest first. The weights are parts of
	// all shapes, those without GPUs included.
	byModel [][]weightedShape
}

func newFGD(shapes []weightedShape, inv *inventory) *fgd {
	return newFragmentationScorer(typical(shapes), inv)
}

// newFragmentationScorer goes by all the shapes that it is given, in the order of compareShapes.
func newFragmentationScorer(shapes []weightedShape, inv *inventory) *fgd {
	f := &fgd{byModel: make([][]weightedShape, len(inv.models))}
	total := totalWeight(shapes)
	for _, s := range shapes {
		s.weight /= total
		for model, ok := range inv.accepted(s.modelList()) {
			if ok && s.gpus > 0 {
				f.byModel[model] = append(f.byModel[model], s)
			}
		}
	}
	return f
}

// typical returns the most frequent shapes. As published, they leave out memory.
func typical(shapes []weightedShape) []weightedShape {
	var merged Workload
	for _, s := range shapes {
		s.memory = 0
		merged.add(s.shape, s.weight)
	}
	slices.SortFunc(merged.shapes, heaviestFirst)
	n := 0
	for missing := typicalPart * totalWeight(shapes); missing > 0 && n < len(merged.shapes); n++ {
		missing -= merged.shapes[n].weight
	}
	merged.shapes = merged.shapes[:n]
	return merged.distribution()
}

func totalWeight(shapes []weightedShape) float64 {
	sum := 0.0
	for _, s := range shapes {
		sum += s.weight
	}
	return sum
}

func (f *fgd) value(r *profile) float64 {
	fragmented := 0.0
	for gpus := range r.byModel() {
		free := freeMilli(gpus)
		usable, large, largeMilli := 0.0, gpus, free
		shapes := f.byModel[gpus[0].model]
		for i := range shapes {
			s := &shapes[i]
			for len(large) > 0 && int(large[0].free) < s.milli {
				large, largeMilli = large[1:], largeMilli-int(large[0].free)
			}
			if len(large) < s.gpus {
				break
			}
			if s.cpu <= r.cpu && s.memory <= r.memory {
				usable += s.weight * float64(largeMilli)
			}
		}
		fragmented += float64(free) - usable
	}
	return fragmented
}

// cost is the published score, negated. Its rounding lets near ties fall to first-fit, which does
// better than the exact difference.
func (*fgd) cost(before, after float64) float64 {
	// Rounding error must not decide whether "no change" scores 49 or 50.
	const slack = 1e-9
	return -math.Floor(100/(1+math.Exp((after-before)/Whole)) + slack)
}
