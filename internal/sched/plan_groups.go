package sched

import (
	"cmp"
	"slices"
)

// In this file and the other plan files, a scope is the nodes that may be used, and nil means all.

// placeGang places the fewest members of every group, or places none and returns false.
func (p *draft) placeGang() bool {
	groups := p.hardestFirst()
	return p.withinTopology(nil, p.demand.levels, groups, func(scope []int) bool {
		if p.placeGroups(groups, scope, p.room.strategy()) {
			return true
		}
		return !p.greedyAlwaysFits() && p.placeInOtherOrders(groups, scope)
	})
}

// greedyAlwaysFits reports whether placing the members one by one, in any way, finds a fit if there
// is one.
func (p *draft) greedyAlwaysFits() bool {
	groups := p.demand.gang.Groups
	return len(groups) == 1 && len(groups[0].Limits) <= 1 && p.shape(0).countsExactly() &&
		(p.left.models == nil || len(p.room.planner.cluster.mixedNodes) == 0)
}

// placeInOtherOrders gives up on the placement policy, and tries several orders of the groups, both
// packed and spread.
func (p *draft) placeInOtherOrders(hardest []int, scope []int) bool {
	largest := slices.Clone(hardest)
	slices.SortStableFunc(largest, func(a, b int) int { return cmp.Compare(p.fitCounts(a).total, p.fitCounts(b).total) })
	easiest := slices.Clone(hardest)
	slices.Reverse(easiest)
	for _, groups := range slices.CompactFunc([][]int{hardest, largest, easiest}, slices.Equal) {
		if p.placeGroups(groups, scope, packed) || p.placeGroups(groups, scope, spread) {
			return true
		}
	}
	return false
}

// hardestFirst orders the groups by how little room there is for them, relative to their need.
func (p *draft) hardestFirst() []int {
	groups, need := make([]int, len(p.placed)), p.demand.minMembers
	for g := range groups {
		groups[g] = g
	}
	slices.SortStableFunc(groups, func(a, b int) int {
		return cmp.Compare(p.fitCounts(a).total*int64(need[b]), p.fitCounts(b).total*int64(need[a]))
	})
	return groups
}

// placeGroups places the fewest members of some groups in their order, or places none.
func (p *draft) placeGroups(groups []int, scope []int, how strategy) bool {
	before := len(p.members)
	for i, group := range groups {
		place := func(scope []int) bool { return p.placeGroup(group, scope, how) }
		if !p.withinTopology(scope, p.demand.groupLevels[group], groups[i:i+1], place) {
			p.truncate(before)
			return false
		}
	}
	return true
}

func (p *draft) placeGroup(group int, scope []int, how strategy) bool {
	before, missing := len(p.members), p.missing(group)
	if p.fitCounts(group).sum(scope) >= int64(missing) && p.fill(group, missing, scope, how) == missing {
		return true
	}
	p.truncate(before)
	return false
}

// addElasticMembers adds members to the elastic groups, close to those that they have, within the
// budget. It reports whether all groups have reached their Count.
func (p *draft) addElasticMembers() bool {
	complete := true
	for group, sh := range p.alternative.shapes {
		wanted := p.demand.gang.Groups[group].Count - p.placed[group]
		for _, scope := range p.scopesAround(group) {
			wanted -= p.fill(group, p.left.enoughFor(wanted, sh), scope, p.room.strategy())
		}
		complete = complete && wanted <= 0
	}
	return complete
}
