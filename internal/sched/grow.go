package sched

import (
	"cmp"
	"slices"
)

// grow gives the room that no waiting gang took to the elastic gangs that want more members.
func (c *cycle) grow() {
	var growing []*holder
	for _, h := range c.holders {
		if h.gang.Grow && h.queue.barrier() == nil && c.mayGrow(h) {
			growing = append(growing, h)
		}
	}
	slices.SortFunc(growing, func(a, b *holder) int {
		return cmp.Or(cmp.Compare(b.gang.Priority, a.gang.Priority), cmp.Compare(a.gang.Submitted, b.gang.Submitted), cmp.Compare(a.gang.ID, b.gang.ID))
	})
	for _, h := range growing {
		if members := c.view(h.end).growth(h); len(members) > 0 {
			c.start(h, members)
		}
	}
}

func (c *cycle) mayGrow(h *holder) bool {
	g, count := h.gang, 0
	for i := range g.Groups {
		count += g.Groups[i].Count
	}
	if h.fresh || !h.works() || len(h.members) != len(g.Members) || len(h.members) == 0 || len(h.members) >= count {
		return false
	}
	c.wake(g.NotBefore)
	return g.NotBefore <= c.snapshot.Now
}

// growth returns the members that a gang can gain, like those that it has.
func (r *room) growth(h *holder) []Member {
	a := r.cluster.ask(h.gang)
	if h.gang.DistinctOptional && h.gang.OnDistinctGPUs(h.members) {
		// A gang that got different GPUs would be broken by a member that didn't.
		a = r.cluster.distinct(a)
	}
	t := r.newTrial(a, r.cluster.flavorOf(a.gang, h.members))
	defer func() {
		for i := range h.members {
			t.count(&h.members[i], -1)
		}
	}()
	for i := range h.members {
		t.count(&h.members[i], 1)
	}
	if h.gang.Exclusive {
		// Its own members are no strangers to it.
		r.lodge(h.members, -1)
		defer r.lodge(h.members, 1)
	}
	t.extend(h.queue.budget(h.end))
	return t.finish()
}

// lodge adds exclusive tenants to the nodes of some members, or takes them off.
func (r *room) lodge(members []Member, n int32) {
	for _, m := range members {
		r.change(&Member{Node: m.Node}, tenancy{1, 1}, -n)
	}
}

// flavorOf returns the variants that a gang's members have, on the models that it may add.
func (c *cluster) flavorOf(g *Gang, members []Member) *flavor {
	sets := c.modelSets(g)
	models, variants := sets[len(sets)-1], make([]int, len(g.Groups))
	for _, m := range members {
		variants[m.Group] = min(m.Variant, max(len(g.Groups[m.Group].Variants)-1, 0))
		if gpus := c.gpus(m.Node); models != nil && !g.MixModels && len(m.GPUs) > 0 && m.GPUs[0].GPU < len(gpus) {
			models = []string{gpus[m.GPUs[0].GPU].Model}
		}
	}
	return c.flavor(g, variants, models)
}
