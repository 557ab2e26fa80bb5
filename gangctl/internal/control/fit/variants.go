package fit

import (
	"maps"
	"slices"

	"caravan/internal/names"
	"caravan/internal/sched"
)

// variantList is the ways to meet one member's demand for GPUs, and the slice size of each.
type variantList struct {
	list       []sched.Variant
	sliceMilli []int
}

// restriction is what one variant asks of a block's GPUs, on top of what the block itself asks.
type restriction struct {
	Class gpuClass
	// MinMemoryMiB is the size of the group's largest share that is sized by memory.
	MinMemoryMiB int
	// MinAffinityScore, unless it is nil, is the least affinityScore that a GPU must have.
	MinAffinityScore *float64
	// Model matters only for a block that needsOneModel. It is anyModel, or an index into each node's
	// sorted list of the models of which that node has enough GPUs.
	Model int
	// Fraction says that the block's shares are smaller than a whole GPU in this class.
	Fraction bool
}

// anyModel is the restriction.Model of a group that fits only if it uses several models of one node.
// Its members share their pins, so one of them may then get GPUs of two models.
const anyModel = -1

// variants returns one variant for each combination of an affinity threshold, a class of GPUs and a
// choice of models. The scheduler tries them in order, so those on the most preferred GPUs come first.
func (c *Cluster) variants(blocks []deviceBlock) variantList {
	if len(blocks) == 0 {
		return variantList{}
	}
	return cached(c, keyOf("variants", blocks), func() variantList {
		var variants variantList
		minMemoryMiB := slices.MaxFunc(blocks, func(a, b deviceBlock) int { return a.MemoryMiB - b.MemoryMiB }).MemoryMiB
		classes, modelChoices := c.gpuClasses(minMemoryMiB), c.modelChoices(blocks)
		for _, minScores := range c.affinityThresholds(blocks) {
			for _, class := range classes {
				for _, models := range modelChoices {
					var shares []sched.Share
					for i, block := range blocks {
						milli := class.shareMilli(block)
						filter := c.gpuFilter(block, restriction{
							Class: class, MinMemoryMiB: minMemoryMiB, MinAffinityScore: minScores[i], Model: models[i], Fraction: milli < names.WholeGPU,
						})
						shares = append(shares, slices.Repeat([]sched.Share{{Milli: milli, GPUs: filter}}, block.Count)...)
					}
					variants.list = append(variants.list, sched.Variant{Shares: slices.Clip(shares)})
					variants.sliceMilli = append(variants.sliceMilli, class.SliceMilli)
				}
			}
		}
		return variants
	})
}

// affinityThresholds returns lists with a MinAffinityScore for each block. The first list allows only
// the GPUs with the best score, each further one allows the next best too, and the last allows all.
func (c *Cluster) affinityThresholds(blocks []deviceBlock) [][]*float64 {
	const maxThresholds = 3
	var thresholds [][]*float64
	for i, block := range blocks {
		if len(block.Affinities) == 0 {
			continue
		}
		found := map[float64]bool{}
		for _, node := range c.Nodes {
			accepted, _ := c.acceptedGPUs(block, 0, node)
			for _, d := range accepted {
				found[c.matcher.affinityScore(d, block.Affinities)] = true
			}
		}
		scores := slices.Sorted(maps.Keys(found))
		slices.Reverse(scores)
		for rank := range min(len(scores)-1, maxThresholds) {
			if rank == len(thresholds) {
				thresholds = append(thresholds, make([]*float64, len(blocks)))
			}
			thresholds[rank][i] = &scores[rank]
		}
	}
	return append(thresholds, make([]*float64, len(blocks)))
}

// modelChoices returns lists with a restriction.Model for each block. There is more than one list
// only if some node has several models.
func (c *Cluster) modelChoices(blocks []deviceBlock) [][]int {
	const maxChoices = 16
	choices := [][]int{make([]int, len(blocks))}
	for i, block := range blocks {
		if !block.needsOneModel() {
			continue
		}
		alternatives := c.alternativeModels(block)
		for _, earlier := range slices.Clone(choices) {
			for _, model := range alternatives[:min(len(alternatives), maxChoices-len(choices))] {
				choice := slices.Clone(earlier)
				choice[i] = model
				choices = append(choices, choice)
			}
		}
	}
	return choices
}

// alternativeModels returns the values of restriction.Model, other than 0, that are worth trying for
// a block that needsOneModel.
func (c *Cluster) alternativeModels(block deviceBlock) []int {
	maxModelsOnANode := 1
	for _, node := range c.Nodes {
		accepted, _ := c.acceptedGPUs(block, 0, node)
		maxModelsOnANode = max(maxModelsOnANode, len(modelsWithEnoughGPUs(accepted, block.Count)))
	}
	if maxModelsOnANode == 1 {
		return nil
	}
	var models []int
	maxMembers := 0
	for model := range maxModelsOnANode {
		members := 0
		for _, node := range c.Nodes {
			accepted, _ := c.acceptedGPUs(block, 0, node)
			members += len(keepModel(accepted, block.Count, model)) / block.Count
		}
		maxMembers = max(maxMembers, members)
		models = append(models, model)
	}
	if maxMembers < block.MinMembers {
		return []int{anyModel}
	}
	return models[1:]
}
