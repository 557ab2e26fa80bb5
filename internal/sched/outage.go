package sched

import (
	"slices"

	"caravan/internal/names"
)

// neverStarts reports whether a gang couldn't start on the empty cluster, even with all its nodes
// and GPUs back in service. It looks at each group by itself.
func (c *cycle) neverStarts(a *ask, q *queue) bool {
	limit := q.ceiling().limit
	return !c.empty().mayFit(a, limit) && !c.restored().mayFit(c.lasting(a), limit)
}

// restored is the empty room with no GPU unusable.
func (c *cycle) restored() *room {
	if c.restoredRoom == nil {
		c.restoredRoom = c.empty().clone()
		for node := range c.restoredRoom.spaces {
			s := &c.restoredRoom.spaces[node]
			for gpu := range s.gpus {
				s.gpus[gpu] = names.WholeGPU
			}
			s.measure()
		}
	}
	return c.restoredRoom
}

// lasting returns what a gang would ask for with every node in service, and no temporary limit.
func (c *cycle) lasting(a *ask) *ask {
	if a.lasting == nil {
		g := *a.gang
		g.Groups = slices.Clone(g.Groups)
		for i, group := range g.Groups {
			if group.Nodes != nil && group.Nodes.Lasting != nil {
				g.Groups[i].Nodes = group.Nodes.Lasting
			}
			g.Groups[i].Variants = lastingVariants(group.Variants)
			g.Groups[i].Limits = slices.DeleteFunc(slices.Clone(group.Limits), func(l Limit) bool { return l.Temporary })
		}
		a.lasting = c.cluster.ask(&g)
	}
	return a.lasting
}

func lastingVariants(variants []Variant) []Variant {
	variants = slices.Clone(variants)
	for i := range variants {
		variants[i].Shares = slices.Clone(variants[i].Shares)
		for s, share := range variants[i].Shares {
			if share.GPUs != nil && share.GPUs.Lasting != nil {
				variants[i].Shares[s].GPUs = share.GPUs.Lasting
			}
		}
	}
	return variants
}
