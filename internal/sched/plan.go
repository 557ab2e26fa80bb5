package sched

import (
	"cmp"
	"slices"
)

// order is a request for a plan.
type order struct {
	ask *ask
	// model is the GPU model to try first, or "".
	model string
	// budget is the most milli that the plan may take.
	budget int64
	// elastic asks for as many members as fit, and not only for the least.
	elastic bool
	// noFurther keeps an elastic gang that returns to its former places from gaining members.
	noFurther bool
}

// fits reports whether the least members of a gang fit, within a budget of milli.
func (r *room) fits(a *ask, budget int64) bool {
	if a.simple {
		return r.mayFit(a, budget)
	}
	o := order{ask: a, budget: budget}
	if !r.fitted[o] && r.mayFit(a, budget) && r.plan(o) != nil {
		if r.fitted == nil {
			r.fitted = map[order]bool{}
		}
		r.fitted[o] = true
	}
	return r.fitted[o]
}

// mayFit reports whether each group fits by itself, in some flavor within a budget.
func (r *room) mayFit(a *ask, budget int64) bool {
	return slices.ContainsFunc(a.flavors, func(f *flavor) bool { return f.milli <= budget && r.mayHold(a, f) })
}

// mayHold reports whether each group fits by itself.
func (r *room) mayHold(a *ask, f *flavor) bool {
	for group, sh := range f.shapes {
		if least := a.least[group]; r.census(sh.outline).total < int64(least) || r.fit(sh, least) < least {
			return false
		}
	}
	return true
}

// plan returns a place for every member, ordered by group, or nil. It leaves the room as it is.
func (r *room) plan(o order) []Member {
	known := order{ask: o.ask, budget: o.budget}
	if !r.mayFit(o.ask, o.budget) || !o.ask.simple && r.failed[known] {
		return nil
	}
	var best []Member
	for _, f := range o.flavors() {
		if f.milli > o.budget || !r.mayHold(o.ask, f) {
			continue
		}
		t := r.newTrial(o.ask, f)
		if !t.placeGang() && !t.search() {
			continue
		}
		whole := !o.elastic || !o.ask.elastic || t.extend(o.budget-f.milli)
		if members := t.finish(); best == nil || len(members) > len(best) {
			best = members
		}
		if whole {
			break
		}
	}
	if best == nil && !o.ask.simple {
		if r.failed == nil {
			r.failed = map[order]bool{}
		}
		r.failed[known] = true
	}
	return best
}

func (o order) flavors() []*flavor {
	first := slices.IndexFunc(o.ask.flavors, func(f *flavor) bool { return f.model == o.model })
	if first <= 0 {
		return o.ask.flavors
	}
	flavors := slices.Clone(o.ask.flavors)
	slices.SortStableFunc(flavors, func(a, b *flavor) int { return trueFirst(a.model == o.model, b.model == o.model) })
	return flavors
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// placeGang places the least members of every group, or none.
func (t *trial) placeGang() bool {
	groups := t.hardestFirst()
	return t.within(nil, t.ask.reach, groups, func(scope []int) bool {
		if t.placeGroups(groups, scope, t.room.style()) {
			return true
		}
		return !t.greedyIsBest() && t.placeOtherwise(groups, scope)
	})
}

// greedyIsBest reports whether any way to place members one by one finds a fit if there is one.
func (t *trial) greedyIsBest() bool {
	groups := t.ask.gang.Groups
	return len(groups) == 1 && len(groups[0].Limits) <= 1 && t.flavor.shapes[0].exact()
}

// placeOtherwise gives up on the policy, and tries other orders of the groups, packed and spread.
func (t *trial) placeOtherwise(hardest []int, scope []int) bool {
	largest := slices.Clone(hardest)
	slices.SortStableFunc(largest, func(a, b int) int { return cmp.Compare(t.census(a).total, t.census(b).total) })
	easiest := slices.Clone(hardest)
	slices.Reverse(easiest)
	for _, groups := range slices.CompactFunc([][]int{hardest, largest, easiest}, slices.Equal) {
		if t.placeGroups(groups, scope, packed) || t.placeGroups(groups, scope, spread) {
			return true
		}
	}
	return false
}

// hardestFirst orders the groups by how little room there is for them, relative to their need.
func (t *trial) hardestFirst() []int {
	groups := make([]int, len(t.placed))
	for g := range groups {
		groups[g] = g
	}
	slices.SortStableFunc(groups, func(a, b int) int {
		return cmp.Compare(t.census(a).total*int64(t.ask.least[b]), t.census(b).total*int64(t.ask.least[a]))
	})
	return groups
}

// placeGroups places the least members of the groups in their order, or none.
func (t *trial) placeGroups(groups []int, scope []int, st style) bool {
	before := len(t.members)
	for i, group := range groups {
		if !t.within(scope, t.ask.reaches[group], groups[i:i+1], func(scope []int) bool { return t.placeGroup(group, scope, st) }) {
			t.rollBack(before)
			return false
		}
	}
	return true
}

func (t *trial) placeGroup(group int, scope []int, st style) bool {
	before, wanted := len(t.members), t.wanted(group)
	if t.census(group).within(scope) >= int64(wanted) && t.fill(group, wanted, scope, st) == wanted {
		return true
	}
	t.rollBack(before)
	return false
}

// extend adds members to the elastic groups, close to those that they have, within a budget of
// milli. It reports whether all groups are full.
func (t *trial) extend(budget int64) bool {
	full := true
	for group, sh := range t.flavor.shapes {
		missing := t.ask.gang.Groups[group].Count - t.placed[group]
		for _, scope := range t.surroundings(group) {
			added := t.fill(group, int(atMost(int64(missing), budget, sh.milli)), scope, t.room.style())
			missing, budget = missing-added, budget-int64(added)*sh.milli
		}
		full = full && missing <= 0
	}
	return full
}
