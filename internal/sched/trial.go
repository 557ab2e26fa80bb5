package sched

import "slices"

// trial places the members of one gang on a room, and takes them back again.
type trial struct {
	room   *room
	ask    *ask
	flavor *flavor

	members []Member
	// placed counts the members of each group, those that run already included.
	placed []int
	// anchor is the node of the gang's first member, and anchors has that of each group's, or -1.
	anchor  int
	anchors []int
	tallies []tally
	// distances is by member, in a room of the future.
	distances []float64
}

// tally counts members by the value of their nodes, for a limit or a spread of a group.
type tally struct {
	group  int
	values []string
	counts map[string]int
	limit  *Limit
	spread *Spread
}

func (r *room) newTrial(a *ask, f *flavor) *trial {
	groups := a.gang.Groups
	t := &trial{room: r, ask: a, flavor: f, placed: make([]int, len(groups)), anchor: -1, anchors: slices.Repeat([]int{-1}, len(groups))}
	for g := range groups {
		for i := range groups[g].Limits {
			limit := &groups[g].Limits[i]
			t.tallies = append(t.tallies, tally{group: g, values: limit.Values, counts: map[string]int{}, limit: limit})
		}
		for i := range groups[g].Spreads {
			spread := &groups[g].Spreads[i]
			t.tallies = append(t.tallies, tally{group: g, values: spread.Values, counts: map[string]int{}, spread: spread})
		}
	}
	return t
}

func (t *trial) census(group int) *census { return t.room.census(t.flavor.shapes[group]) }

// wanted returns how many more members a group needs to start.
func (t *trial) wanted(group int) int { return max(t.ask.least[group]-t.placed[group], 0) }

// put places a member.
func (t *trial) put(group, node int, gpus []BookedShare) {
	sh := t.flavor.shapes[group]
	t.members = append(t.members,
		Member{Group: group, Variant: t.flavor.variants[group], Node: node, Resources: sh.resources, GPUs: gpus, Claims: sh.claims})
	m := &t.members[len(t.members)-1]
	if present := t.room.present; present != nil {
		t.distances = append(t.distances, t.room.distance(node, sh, gpus))
		present.change(m, tenancy{}, -1)
	}
	t.room.change(m, tenancy{}, -1)
	t.count(m, 1)
}

// rollBack takes back all members but the first keep.
func (t *trial) rollBack(keep int) {
	for i := len(t.members) - 1; i >= keep; i-- {
		m := &t.members[i]
		if present := t.room.present; present != nil {
			t.distances = t.distances[:i]
			present.change(m, tenancy{}, 1)
		}
		t.room.change(m, tenancy{}, 1)
		t.count(m, -1)
	}
	t.members = t.members[:keep]
}

// count adds a member to the counts, or takes the last one off.
func (t *trial) count(m *Member, change int) {
	if set := t.flavor.shapes[m.Group].distinctSet; set != 0 {
		t.room.markTaken(set, m, change > 0)
	}
	if t.placed[m.Group] += change; t.placed[m.Group] == 0 {
		t.anchors[m.Group] = -1
		if slices.Max(t.placed) == 0 {
			t.anchor = -1
		}
	} else if t.anchors[m.Group] < 0 {
		t.anchors[m.Group] = m.Node
		if t.anchor < 0 {
			t.anchor = m.Node
		}
	}
	for _, tally := range t.tallies {
		if tally.group == m.Group || tally.limit != nil && tally.limit.WholeGang {
			tally.counts[tally.values[m.Node]] += change
		}
	}
}

// finish takes all members back, and returns them ordered by group.
func (t *trial) finish() []Member {
	members := append([]Member{}, t.members...)
	t.rollBack(0)
	slices.SortStableFunc(members, func(a, b Member) int { return a.Group - b.Group })
	return members
}

// allows reports whether limits and required topology let a group's next member onto a node.
func (t *trial) allows(group, node int) bool {
	return t.strays(group, node) == nil && t.exceeds(group, node) == nil
}

// strays returns the required level that a member on the node would break, or nil.
func (t *trial) strays(group, node int) *level {
	for _, rule := range [2]struct{ level, anchor int }{{t.ask.reach.required, t.anchor}, {t.ask.reaches[group].required, t.anchors[group]}} {
		if rule.level == noLevel {
			continue
		}
		if l := t.room.cluster.level(rule.level); l.of[node] < 0 || rule.anchor >= 0 && l.of[node] != l.of[rule.anchor] {
			return l
		}
	}
	return nil
}

// exceeds returns the limit that a member on the node would break, or nil.
func (t *trial) exceeds(group, node int) *Limit {
	for i := range t.tallies {
		tally := &t.tallies[i]
		if tally.group == group && tally.limit != nil {
			if value := tally.values[node]; value == "" || tally.counts[value] >= tally.limit.Max {
				return tally.limit
			}
		}
	}
	return nil
}

// preference rates a node by the group's affinities and spreads, higher being better.
func (t *trial) preference(group, node int) float64 {
	g, score := &t.ask.gang.Groups[group], 0.0
	if g.Preference != nil {
		score = g.Preference[node]
	}
	for _, tally := range t.tallies {
		if tally.group == group && tally.spread != nil {
			value := tally.values[node]
			score += tally.spread.Weight * tally.spread.want(value, tally.counts[value], g.Count)
		}
	}
	return score
}

// want is how much a value that has some of a group's members wants another, from -1 to 1.
func (s *Spread) want(value string, has, count int) float64 {
	part := float64(has) / float64(max(count, 1))
	if value == "" {
		return -1
	}
	if len(s.Targets) == 0 {
		return -part
	}
	target, ok := s.Targets[value]
	if !ok {
		// Percentages are whole, which keeps the sum the same in any order.
		percent := 100
		for _, other := range s.Targets {
			percent -= int(other*100 + 0.5)
		}
		target = float64(percent) / 100
	}
	return target - part
}
