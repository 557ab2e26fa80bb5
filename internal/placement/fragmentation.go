package placement

import (
	"math"
	"slices"
)

// Fragmentation is how much of the free GPU room is of no use, in milli.
type Fragmentation struct {
	Free int
	// Fragmented is the part of Free that the next GPU task is expected to be unable to use, for
	// want of a large enough remainder, enough GPUs, CPU, memory or the right model. Until a GPU
	// task has been seen, it is what is free on partly booked GPUs. It doesn't depend on the policy.
	Fragmented float64
}

// NodeFragmentation returns the fragmentation of one node.
func (c *Cluster) NodeFragmentation(node int) Fragmentation {
	cache, s := c.scores, c.state(node)
	cache.refresh()
	if cache.fragmentation == nil {
		shapes := slices.DeleteFunc(slices.Clone(cache.placer.fitted), func(s weightedShape) bool { return s.gpus == 0 })
		if len(shapes) == 0 {
			shapes = []weightedShape{{shape{milli: Whole, gpus: 1}, 1}}
		}
		cache.fragmentation = newFragmentationScorer(shapes, cache.inventory)
	}
	cache.dropStaleScores(s)
	if math.IsNaN(s.fragmented) {
		s.fragmented = max(math.Round(cache.fragmentation.value(&s.profile)*1e6)/1e6, 0)
	}
	return Fragmentation{Free: s.milli, Fragmented: s.fragmented}
}

// Fragmentation returns the sum over all nodes.
func (c *Cluster) Fragmentation() Fragmentation {
	var sum Fragmentation
	for node := range c.nodes {
		f := c.NodeFragmentation(node)
		sum.Free += f.Free
		sum.Fragmented += f.Fragmented
	}
	return sum
}
