package fit

import (
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// defaultWeight is Nomad's weight of an affinity or a spread that states none.
const defaultWeight = 50

func weightOrDefault(weight *int8) float64 {
	if weight == nil {
		return defaultWeight
	}
	return float64(*weight)
}

// preference returns a score for each node, or nil if the group has no affinities. It is the sum of
// the weights of the affinities that the node meets, plus, for each share, the mean score of its GPUs.
func (c *Cluster) preference(nodeAffinities []*api.Affinity, shares []jobspec.Share) []float64 {
	var sharesWithAffinities []jobspec.Share
	for _, share := range shares {
		if len(share.Affinities) > 0 {
			// The other fields are left out of the cache key, so that more groups share the result.
			sharesWithAffinities = append(sharesWithAffinities, jobspec.Share{Affinities: share.Affinities, Converted: share.Converted})
		}
	}
	if len(nodeAffinities)+len(sharesWithAffinities) == 0 {
		return nil
	}
	return cached(c, keyOf("preference", nodeAffinities, sharesWithAffinities), func() []float64 {
		scores := make([]float64, len(c.Nodes))
		for i, node := range c.Nodes {
			for _, affinity := range nodeAffinities {
				if c.matcher.nodeMeets(node, affinityRule(affinity)) {
					scores[i] += weightOrDefault(affinity.Weight)
				}
			}
			for _, share := range sharesWithAffinities {
				for g := range node.GPUs {
					scores[i] += c.matcher.affinityScore(device{&node.GPUs[g], node, share.Converted}, share.Affinities) / float64(len(node.GPUs))
				}
			}
		}
		return scores
	})
}

// affinityScore adds up the weights of the affinities that a GPU meets.
func (m *matcher) affinityScore(d device, affinities []*api.Affinity) float64 {
	score := 0.0
	for _, affinity := range affinities {
		if m.deviceMeetsAffinity(d, affinity) {
			score += weightOrDefault(affinity.Weight)
		}
	}
	return score
}

func (c *Cluster) spreads(blocks []*api.Spread) []sched.Spread {
	var spreads []sched.Spread
	for _, block := range blocks {
		spread := sched.Spread{Values: c.attributeByNode(block.Attribute), Weight: weightOrDefault(block.Weight), Targets: map[string]float64{}}
		for _, target := range block.SpreadTarget {
			spread.Targets[target.Value] = float64(target.Percent) / 100
		}
		spreads = append(spreads, spread)
	}
	return spreads
}
