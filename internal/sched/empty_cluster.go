package sched

import (
	"slices"

	"caravan/internal/names"
)

// emptyCluster tells what would fit if nothing ran, and so whether waiting can help a gang at all.
type emptyCluster struct {
	planner *planner
	// lazyRoom is nil until room is called.
	lazyRoom *room
	// inService is nil until allInService is called.
	inService *clusterInService
}

// room returns the room with nothing booked.
func (e *emptyCluster) room() *room {
	if e.lazyRoom == nil {
		e.lazyRoom = newHypotheticalRoom(e.planner)
	}
	return e.lazyRoom
}

// fits reports whether a gang could start if it had the cluster to itself.
func (e *emptyCluster) fits(w *waiter) bool {
	return e.room().fits(w.demand, w.queue.wholeBudget(w.Gang))
}

// mayFit is a quicker fits that looks at each group by itself, so only its false is certain.
func (e *emptyCluster) mayFit(w *waiter) bool {
	return e.room().mayFit(w.demand, w.queue.wholeBudget(w.Gang))
}

// canUse reports whether any member of a gang would fit on a node.
func (e *emptyCluster) canUse(d *demand, node int) bool {
	for _, alt := range d.alternatives {
		for _, sh := range alt.shapes {
			if e.room().fitOnNode(node, sh) > 0 {
				return true
			}
		}
	}
	return false
}

// neverFits reports whether a gang couldn't start even with all nodes and GPUs back in service. It
// looks at each group by itself.
func (e *emptyCluster) neverFits(d *demand, limit budget) bool {
	if e.room().mayFit(d, limit) {
		return false
	}
	all := e.allInService()
	return !all.room.mayFit(all.translate(d), limit)
}

// fitsAllInService is fits with all nodes and GPUs back in service.
func (e *emptyCluster) fitsAllInService(w *waiter) bool {
	all := e.allInService()
	return all.room.fits(all.translate(w.demand), w.queue.wholeBudget(w.Gang))
}

func (e *emptyCluster) allInService() *clusterInService {
	if e.inService == nil {
		r := newHypotheticalRoom(e.planner)
		for node := range r.nodes {
			n := &r.nodes[node]
			for gpu := range n.Milli {
				n.Milli[gpu] = names.WholeGPU
			}
			n.updateLargest()
		}
		e.inService = &clusterInService{room: r, catalog: newCatalog(e.planner.cluster), translated: map[*demand]*demand{}}
	}
	return e.inService
}

// clusterInService is the empty cluster with no node drained or down, and no GPU unusable.
type clusterInService struct {
	// room takes only the demands that translate returns.
	room *room
	// catalog is not the scheduler's, because reasons need this while later decisions use that.
	catalog    *catalog
	translated map[*demand]*demand
}

// translate returns a demand with its lasting filters, and without its temporary limits.
func (c *clusterInService) translate(d *demand) *demand {
	if known := c.translated[d]; known != nil {
		return known
	}
	g := *d.gang
	g.Groups = slices.Clone(g.Groups)
	for i, group := range g.Groups {
		if group.Nodes != nil && group.Nodes.Lasting != nil {
			g.Groups[i].Nodes = group.Nodes.Lasting
		}
		g.Groups[i].Variants = withLastingFilters(group.Variants)
		g.Groups[i].Limits = slices.DeleteFunc(slices.Clone(group.Limits), func(l Limit) bool { return l.Temporary })
	}
	c.translated[d] = c.catalog.demandLike(&g)
	return c.translated[d]
}

func withLastingFilters(variants []Variant) []Variant {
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
