package query

import (
	"cmp"
	"math/bits"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// gpuOffer is what a node would have for one group if it were empty and in service.
type gpuOffer struct {
	// gpus counts the GPUs that the group accepts, and milli is what one member takes of them.
	gpus, milli int
}

// gpuOfferTo returns false if the node doesn't suit a group with GPUs, or is has too few GPUs for one member.
func gpuOfferTo(s *state.State, group *sched.Group, node int) (best gpuOffer, suits bool) {
	if filter := group.Nodes; filter != nil && cmp.Or(filter.Lasting, filter).Cause[node] != 0 {
		return best, false
	}
	for _, variant := range group.Variants {
		var o gpuOffer
		for _, share := range variant.Shares {
			accepted := len(s.Cluster.Nodes[node].GPUs)
			if share.GPUs != nil {
				accepted = bits.OnesCount64(share.GPUs.Mask[node])
			}
			o.gpus, o.milli = max(o.gpus, accepted), o.milli+share.Milli
		}
		if o.gpus > best.gpus && o.milli <= o.gpus*names.WholeGPU {
			best = o
		}
	}
	return best, best.gpus > 0
}

// nodeShapes describes the nodes that suit a group with GPUs, those with the most first.
func nodeShapes(s *state.State, group *sched.Group) (shapes []report.NodeShape) {
	for n, node := range s.Cluster.Nodes {
		o, suits := gpuOfferTo(s, group, n)
		if !suits {
			continue
		}
		memory := int(node.Capacity.Memory)
		i := slices.IndexFunc(shapes, func(s report.NodeShape) bool { return s.GPUs == o.gpus })
		if i < 0 {
			i, shapes = len(shapes), append(shapes, report.NodeShape{GPUs: o.gpus, MemoryMiB: memory, MemberMilli: o.milli})
		}
		s := &shapes[i]
		s.Nodes, s.MemoryMiB, s.MemberMilli = s.Nodes+1, min(s.MemoryMiB, memory), min(s.MemberMilli, o.milli)
	}
	slices.SortFunc(shapes, func(a, b report.NodeShape) int { return b.GPUs - a.GPUs })
	return shapes
}
