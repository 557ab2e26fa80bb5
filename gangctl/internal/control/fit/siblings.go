package fit

import (
	"cmp"
	"math"
	"slices"

	"caravan/internal/sched"
)

// Each independent member runs as a derived job, which the scheduler sees as a gang of one. Its
// siblings are the other members of the same parent job. The methods here apply the parent's limits,
// spreads and gang_distinct_gpus to such a member, given where its siblings are.

// AmongSiblings returns a copy of an independent member's group that excludes the nodes on which the
// siblings have used up a limit, and has its spreads as a preference. sameGroup has the siblings from
// the member's group, and all has those from every group. With preferOtherNodes it also prefers the
// nodes that have the fewest of sameGroup.
func (c *Cluster) AmongSiblings(group sched.Group, sameGroup, all []sched.Member, preferOtherNodes bool) sched.Group {
	causeByNodeID := map[string]string{}
	for _, limit := range group.Limits {
		siblings := sameGroup
		if limit.WholeGang {
			siblings = all
		}
		counts := countByValue(limit.Values, siblings)
		for node, value := range limit.Values {
			if counts[value] >= limit.Max {
				causeByNodeID[c.Nodes[node].ID] = "taken by other members, under " + limit.Name
			}
		}
	}
	spreads := group.Spreads
	if preferOtherNodes {
		spreads = append(slices.Clip(spreads), sched.Spread{Values: c.attributeByNode(nodeIDVariable), Weight: 1})
	}
	preference := make([]float64, len(c.Nodes))
	copy(preference, group.Preference)
	for _, spread := range spreads {
		counts := countByValue(spread.Values, sameGroup)
		for node, value := range spread.Values {
			wanted := spread.Targets[value] * float64(len(sameGroup)+1)
			preference[node] += spread.Weight * (wanted - float64(counts[value]))
		}
	}
	group.Nodes, group.Preference, group.Spreads = c.WithoutNodes(group.Nodes, causeByNodeID), preference, nil
	return group
}

// countByValue counts members by the value that their node has.
func countByValue(valueByNode []string, members []sched.Member) map[string]int {
	counts := map[string]int{}
	for _, m := range members {
		counts[valueByNode[m.Node]]++
	}
	return counts
}

// WithoutGPUsOf returns a copy of a group that, for the time being, can't have the GPUs of its siblings.
func (c *Cluster) WithoutGPUsOf(group sched.Group, siblings []sched.Member) sched.Group {
	if len(siblings) == 0 {
		return group
	}
	group.Variants = slices.Clone(group.Variants)
	narrowed := map[*sched.GPUFilter]*sched.GPUFilter{}
	for v := range group.Variants {
		shares := slices.Clone(group.Variants[v].Shares)
		for i, share := range shares {
			if narrowed[share.GPUs] == nil {
				narrowed[share.GPUs] = filterWithoutGPUsOf(cmp.Or(share.GPUs, c.allGPUs()), siblings)
			}
			shares[i].GPUs = narrowed[share.GPUs]
		}
		group.Variants[v].Shares = shares
	}
	return group
}

// allGPUs returns a filter that every GPU passes.
func (c *Cluster) allGPUs() *sched.GPUFilter {
	return cached(c, keyOf("all GPUs"), func() *sched.GPUFilter {
		return &sched.GPUFilter{Mask: slices.Repeat([]uint64{math.MaxUint64}, len(c.Nodes)), Cause: make([]uint16, len(c.Nodes))}
	})
}

func filterWithoutGPUsOf(filter *sched.GPUFilter, siblings []sched.Member) *sched.GPUFilter {
	narrowed := &sched.GPUFilter{
		Mask: slices.Clone(filter.Mask), Models: filter.Models, Cause: slices.Clone(filter.Cause), Causes: slices.Clone(filter.Causes), Lasting: filter,
	}
	cause := addCause(&narrowed.Causes, "with GPUs taken by other members, under gang_distinct_gpus")
	for _, sibling := range siblings {
		narrowed.Cause[sibling.Node] = cause
		for _, share := range sibling.GPUs {
			narrowed.Mask[sibling.Node] &^= 1 << share.GPU
		}
	}
	return narrowed
}
