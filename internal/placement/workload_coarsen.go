package placement

import (
	"math"
	"slices"
)

// coarsen returns shapes in the order of compareShapes, and fewer of them if they are nearly
// maxShapes. Tasks then seldom repeat, so each is scored afresh on every node, at a cost that grows
// with the number of shapes. Similar shapes are merged into their mean, on ever wider logarithmic grids.
func coarsen(shapes []weightedShape) []weightedShape {
	const crowded, wanted = maxShapes * 15 / 16, maxShapes / 6
	merged := shapes
	for cells := 8.0; len(shapes) > crowded && len(merged) > wanted && cells > 0.5; cells /= math.Sqrt2 {
		merged = mergeOnGrid(shapes, cells)
	}
	return merged
}

// mergeOnGrid merges the shapes that fall into the same cell. cells is how many of them lie between
// an amount and e times that amount.
func mergeOnGrid(shapes []weightedShape, cells float64) []weightedShape {
	type sum struct {
		weightedShape
		cpu, memory, milli float64
	}
	cell := func(amount int64) int64 { return int64(math.Log1p(float64(amount)) * cells) }
	var sums []sum
	index := map[shape]int{}
	for _, s := range shapes {
		key := shape{cpu: cell(s.cpu), memory: cell(s.memory), milli: s.milli, gpus: s.gpus, models: s.models}
		if s.milli < Whole {
			key.milli = int(cell(int64(s.milli)))
		}
		if _, known := index[key]; !known {
			index[key], sums = len(sums), append(sums, sum{weightedShape: weightedShape{shape: s.shape}})
		}
		to := &sums[index[key]]
		to.weight += s.weight
		to.cpu += s.weight * float64(s.cpu)
		to.memory += s.weight * float64(s.memory)
		to.milli += s.weight * float64(s.milli)
	}
	merged := make([]weightedShape, len(sums))
	for i, s := range sums {
		m := s.weightedShape
		m.cpu, m.memory, m.milli = int64(math.Round(s.cpu/s.weight)), int64(math.Round(s.memory/s.weight)), int(math.Round(s.milli/s.weight))
		merged[i] = m
	}
	slices.SortFunc(merged, func(a, b weightedShape) int { return compareShapes(a.shape, b.shape) })
	return merged
}
