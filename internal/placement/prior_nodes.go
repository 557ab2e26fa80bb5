package placement

import "slices"

// withWholeNodes returns the shapes and, as if they had been seen, tasks that take nearly all of one of
// the nodes with the most GPUs. Such tasks are so rare that the first of them would otherwise come
// after the last node for it had been broken up.
func withWholeNodes(shapes []weightedShape, inv *inventory) []weightedShape {
	// priorDemand is their part of the GPU demand, and priorFill the part of a node that each needs.
	const priorDemand, priorFill = 0.003, 0.95
	most, milli := 0, 0.0
	for _, k := range inv.kinds {
		most = max(most, len(k.gpus))
	}
	for _, s := range shapes {
		milli += s.weight * float64(s.milli*s.gpus)
	}
	if most < 2 || milli == 0 {
		return shapes
	}
	largest := slices.DeleteFunc(slices.Clone(inv.kinds), func(k profile) bool { return len(k.gpus) < most })
	shapes = slices.Clone(shapes)
	for _, k := range largest {
		s := shape{cpu: int64(priorFill * float64(k.cpu)), memory: int64(priorFill * float64(k.memory)), milli: Whole, gpus: most}
		shapes = append(shapes, weightedShape{s, priorDemand * milli / float64(most*Whole*len(largest))})
	}
	slices.SortStableFunc(shapes, func(a, b weightedShape) int { return compareShapes(a.shape, b.shape) })
	return shapes
}
