package placement

import "slices"

// priorTasks is the number of tasks from which a workload is trusted as it is. A policy that has
// seen only a few fractions sees no value in a whole GPU, and would give each fraction its own.
const priorTasks = 256

// newScorer returns the policy, fitted to what the placer knows.
func (p *Placer) newScorer(inv *inventory) scorer {
	seen := totalWeight(p.fitted)
	fractions := slices.ContainsFunc(p.fitted, func(s weightedShape) bool { return s.gpus > 0 && s.milli < Whole })
	if !p.config.Prior || p.config.Fixed || seen >= priorTasks || !fractions {
		return newScorer(p.Policy(), p.fitted, inv)
	}
	fitted := newScorer(p.Policy(), withWholeGPUs(p.fitted, priorTasks-seen), inv)
	if policy, ok := fitted.(*fgdPlus); ok {
		// It values what is left of a GPU by the fractions alone, so those need a discount of their own.
		for milli := range policy.remainder {
			policy.remainder[milli] *= seen / priorTasks
		}
	}
	return fitted
}

// withWholeGPUs adds tasks of one whole GPU, with the mean CPU and memory of the GPU tasks in shapes.
func withWholeGPUs(shapes []weightedShape, weight float64) []weightedShape {
	var (
		filled            Workload
		gpus, cpu, memory float64
	)
	for _, s := range shapes {
		filled.add(s.shape, s.weight)
		if s.gpus > 0 {
			gpus, cpu, memory = gpus+s.weight*float64(s.gpus), cpu+s.weight*float64(s.cpu), memory+s.weight*float64(s.memory)
		}
	}
	filled.add(shape{cpu: int64(cpu / gpus), memory: int64(memory / gpus), milli: Whole, gpus: 1}, weight)
	return filled.distribution()
}
