package sched

import "slices"

// The bounds of the exhaustive search. After fullSearches in one decision the others are short, so
// that many waiting gangs that are hard to place can't make a decision slow.
const (
	maxSearchMembers = 32
	fullSearches     = 32
	fullSearchSteps  = 20000
	shortSearchSteps = 200
)

// exhaustiveSearch tries every way to place the fewest members of a small gang, until it runs out
// of steps.
type exhaustiveSearch struct {
	*draft
	// groups has the group of each member to place, and nodes has the candidates of each group.
	groups    []int
	nodes     [][]int
	stepsLeft int
}

// searchExhaustively is placeGang for a gang that placeGang has failed to place.
func (p *draft) searchExhaustively() bool {
	if p.demand.minTotal > maxSearchMembers || p.greedyAlwaysFits() {
		return false
	}
	s := exhaustiveSearch{draft: p, nodes: make([][]int, len(p.placed)), stepsLeft: fullSearchSteps}
	p.room.planner.searches++
	if p.room.planner.searches > fullSearches {
		s.stepsLeft = shortSearchSteps
	}
	for _, group := range p.hardestFirst() {
		s.groups = append(s.groups, slices.Repeat([]int{group}, p.demand.minMembers[group])...)
		s.nodes[group] = p.fitCounts(group).appendNodes(nil, nil)
	}
	return s.placeFrom(0, 0)
}

// placeFrom places the members from the next on. previous is the candidate that the member before it
// took. A member of the same group starts there, since the two could trade places.
func (s *exhaustiveSearch) placeFrom(next, previous int) bool {
	if next == len(s.groups) {
		return true
	}
	group, from := s.groups[next], 0
	if next > 0 && s.groups[next-1] == group {
		from = previous
	}
	var layouts layoutSearch
	for i := from; i < len(s.nodes[group]) && s.stepsLeft > 0; i++ {
		node := s.nodes[group][i]
		s.stepsLeft--
		if s.room.fitOnNode(node, s.shape(group)) == 0 || !s.allows(group, node) {
			continue
		}
		layouts.reset(s.draft, group, node, packed)
		if layouts.run(func(gpus []BookedShare) bool { return s.try(next, i, slices.Clone(gpus)) }) {
			return true
		}
	}
	return false
}

// try places the next member on a candidate node, and then the rest. If that fails it places none.
func (s *exhaustiveSearch) try(next, candidate int, gpus []BookedShare) bool {
	group := s.groups[next]
	s.add(group, s.nodes[group][candidate], gpus)
	s.stepsLeft--
	if s.restMayFit() && s.placeFrom(next+1, candidate) {
		return true
	}
	s.truncate(next)
	return false
}

// restMayFit reports whether the missing members of each group still fit by themselves.
func (s *exhaustiveSearch) restMayFit() bool {
	for group := range s.placed {
		if s.fitCounts(group).total < int64(s.missing(group)) {
			return false
		}
	}
	return true
}
