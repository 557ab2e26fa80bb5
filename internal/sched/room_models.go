package sched

import "slices"

// This file counts how many members fit within the limits on models, which saves planning them.

// countsByModel is fitCounts.total by the models of the nodes. It has an entry for each of cluster.models,
// and a last one for the nodes that have several or none.
type countsByModel struct {
	modelOf []int
	totals  []int64
}

// totalsByModel is valid until the room changes.
func (r *room) totalsByModel(sh *shape) []int64 {
	c, cluster := r.fitCounts(sh), r.planner.cluster
	if c.byModel == nil {
		c.byModel = &countsByModel{modelOf: cluster.modelOf, totals: make([]int64, len(cluster.models)+1)}
		for node := range c.nodes() {
			c.byModel.totals[cluster.modelOf[node]] += int64(c.on(node))
		}
	}
	return c.byModel.totals
}

// modelsMayCover reports whether the fewest members of an alternative may fit within the limits on models.
// Its false is certain, and so is its true for one group if modelsCountExactly.
func (r *room) modelsMayCover(d *demand, alt *alternative, b *modelBudget) bool {
	if b == nil || alt.milli == 0 {
		return true
	}
	usable := make([]int64, len(r.planner.cluster.models)+1)
	for group, sh := range alt.shapes {
		if sh.milli == 0 {
			continue
		}
		totals := r.totalsByModel(sh)
		if b.most(r.planner.cluster, totals, sh.milli) < int64(d.minMembers[group]) {
			return false
		}
		for model, members := range totals {
			usable[model] += min(members, int64(d.minMembers[group])) * sh.milli
		}
	}
	return b.most(r.planner.cluster, usable, 1) >= alt.milli
}

// most returns how many things of some milli the budget covers, of so many on each model as in countsByModel. It
// counts a model that has several names against only the tightest.
func (b *modelBudget) most(c *cluster, byModel []int64, milli int64) int64 {
	left, sum := b.left, byModel[len(c.models)]
	for i, name := range c.models {
		model, tightest := b.table.model(name), -1
		for index := range b.table.names {
			if model.hasName(index) && (tightest < 0 || b.left[index] < b.left[tightest]) {
				tightest = index
			}
		}
		switch {
		case b.pool != everyPool && model.pool != b.pool:
		case tightest < 0:
			sum += byModel[i]
		default:
			covered := min(byModel[i], max(left[tightest], 0)/milli)
			sum, left[tightest] = sum+covered, left[tightest]-covered*milli
		}
	}
	return sum
}

// modelsCountExactly reports whether each node has one model, and no model has two names.
func (b *modelBudget) modelsCountExactly(c *cluster) bool {
	return len(c.mixedNodes) == 0 && !slices.ContainsFunc(c.models, func(name string) bool {
		names := b.table.model(name).names
		return names&(names-1) != 0
	})
}

// couldUseModel reports whether a member of a gang could have GPUs that a counter of a model counts.
func (r *room) couldUseModel(d *demand, c *counter) bool {
	models := r.planner.cluster.models
	for _, alt := range d.alternatives {
		for _, sh := range alt.shapes {
			for i, members := range r.totalsByModel(sh) {
				if members > 0 && sh.milli > 0 && (i == len(models) || c.queue.counting.models.model(models[i]).hasName(c.index)) {
					return true
				}
			}
		}
	}
	return false
}
