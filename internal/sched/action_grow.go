package sched

import (
	"slices"
)

// grow gives the room that no waiting gang took to the elastic gangs that want more members.
func grow(tx *transaction) {
	var growing []*occupant
	for _, o := range tx.occupants.all {
		if !wantsToGrow(o) || o.queue.blockedBy() != nil {
			continue
		}
		tx.wakeAt(o.gang.NotBefore)
		if o.gang.NotBefore <= tx.now {
			growing = append(growing, o)
		}
	}
	slices.SortFunc(growing, func(a, b *occupant) int { return byPriorityAndAge(a.gang, b.gang) })
	for _, o := range growing {
		if members := planGrowth(tx.cycle, o); len(members) > 0 {
			tx.addMembers(o, members)
		}
	}
}

// wantsToGrow reports whether a gang runs with fewer members than it could have, none of them leaving.
func wantsToGrow(o *occupant) bool {
	if !o.gang.Grow || o.isNew || !o.hasWorkToLose() || len(o.members) != len(o.gang.Members) {
		return false
	}
	count := 0
	for i := range o.gang.Groups {
		count += o.gang.Groups[i].Count
	}
	return len(o.members) > 0 && len(o.members) < count
}

// planGrowth returns the members that a gang can gain, which are like those that it has.
func planGrowth(c *cycle, o *occupant) []Member {
	r, d := c.reservations.roomFor(o.end), c.demandBetween(o.gang, c.now, o.end)
	if o.gang.DistinctOptional && o.gang.OnDistinctGPUs(o.members) {
		// A gang that got different GPUs would be broken by a member that didn't.
		d = c.catalog.requiringDistinctGPUs(d)
	}
	p := r.newDraft(d, alternativeInUse(c.catalog, d.gang, o.members), o.queue.budget(o.gang, o.end))
	// The members that run count toward the gang's limits, but don't keep an exclusive gang off its
	// own nodes.
	var ownTenant tenants
	if o.gang.Exclusive {
		ownTenant = o.gang.asTenant()
	}
	for i := range o.members {
		p.count(&o.members[i], 1)
		r.releaseTentatively(&Member{Node: o.members[i].Node}, ownTenant)
	}
	p.addElasticMembers()
	added := p.finish()
	for i := range o.members {
		p.count(&o.members[i], -1)
		r.bookTentatively(&Member{Node: o.members[i].Node}, ownTenant)
	}
	return added
}

// alternativeInUse returns the variants that a gang's members have, on the models that it may add.
func alternativeInUse(c *catalog, g *Gang, members []Member) *alternative {
	sets := c.modelSets(g)
	models, variants := sets[len(sets)-1], make([]int, len(g.Groups))
	for _, m := range members {
		variants[m.Group] = min(m.Variant, max(len(g.Groups[m.Group].Variants)-1, 0))
		if gpus := c.cluster.gpus(m.Node); models != nil && !g.MixModels && len(m.GPUs) > 0 && m.GPUs[0].GPU < len(gpus) {
			models = []string{gpus[m.GPUs[0].GPU].Model}
		}
	}
	return c.newAlternative(g, variants, models)
}
