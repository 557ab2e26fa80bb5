package sched

import "slices"

// The bounds of the exhaustive search. After fullSearches in one decision, the others are short,
// so that a long line of awkward gangs can't make a decision slow.
const (
	maxSearchMembers = 32
	fullSearches     = 32
	fullSearchSteps  = 20000
	shortSearchSteps = 200
)

// search tries every way to place a small gang's least members, until it runs out of steps.
type search struct {
	*trial
	// groups has the group of each member to place, and nodes the candidates of each group.
	groups []int
	nodes  [][]int
	steps  int
}

func (t *trial) search() bool {
	if t.ask.size > maxSearchMembers || t.greedyIsBest() {
		return false
	}
	s := search{trial: t, nodes: make([][]int, len(t.placed)), steps: fullSearchSteps}
	if t.room.cluster.searches++; t.room.cluster.searches > fullSearches {
		s.steps = shortSearchSteps
	}
	for _, group := range t.hardestFirst() {
		s.groups = append(s.groups, slices.Repeat([]int{group}, t.ask.least[group])...)
		s.nodes[group] = t.census(group).among(nil)
	}
	return s.place(0, 0)
}

// place places the members from the next on. One of the same group as the member before it starts
// at that one's candidate, since the two could trade places.
func (s *search) place(next, last int) bool {
	if next == len(s.groups) {
		return true
	}
	group, from := s.groups[next], 0
	if next > 0 && s.groups[next-1] == group {
		from = last
	}
	for i := from; i < len(s.nodes[group]) && s.steps > 0; i++ {
		node := s.nodes[group][i]
		if s.steps--; s.room.holds(node, s.flavor.shapes[group]) == 0 || !s.allows(group, node) {
			continue
		}
		var l layouts
		l.start(s.trial, group, node, packed)
		if l.lay(0, 0, func(gpus []BookedShare) bool { return s.try(next, i, slices.Clone(gpus)) }) {
			return true
		}
	}
	return false
}

func (s *search) try(next, candidate int, gpus []BookedShare) bool {
	group := s.groups[next]
	s.put(group, s.nodes[group][candidate], gpus)
	if s.steps--; s.promising() && s.place(next+1, candidate) {
		return true
	}
	s.rollBack(next)
	return false
}

// promising reports whether the rest of each group still fits by itself.
func (s *search) promising() bool {
	for group := range s.placed {
		if s.census(group).total < int64(s.wanted(group)) {
			return false
		}
	}
	return true
}
