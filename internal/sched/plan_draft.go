package sched

import "slices"

// draft is a plan in the making. It books the members of one gang in a room as it places them, and
// must take them all back before anybody else uses that room.
type draft struct {
	room        *room
	demand      *demand
	alternative *alternative
	// left is the budget, less the members that the draft has placed.
	left budget

	members []Member
	// placed counts the members of each group, with those that run already.
	placed []int
	// firstNode is the node of the gang's first member, and firstNodes has that of each group's. They
	// are -1 while there is none, and settle the domains that the other members must stay in.
	firstNode  int
	firstNodes []int
	tallies    []tally
	// distances has room.distance for each member, in a room of the future.
	distances []float64
}

// tally counts members by the values of their nodes, for either a limit or a spread of a group.
type tally struct {
	group int
	// values is by node.
	values []string
	counts map[string]int
	limit  *Limit
	spread *Spread
}

func (r *room) newDraft(d *demand, alt *alternative, within budget) *draft {
	groups := d.gang.Groups
	p := &draft{
		room: r, demand: d, alternative: alt, left: within.spendable(), placed: make([]int, len(groups)),
		firstNode: -1, firstNodes: slices.Repeat([]int{-1}, len(groups)),
	}
	for g := range groups {
		for i := range groups[g].Limits {
			limit := &groups[g].Limits[i]
			p.tallies = append(p.tallies, tally{group: g, values: limit.Values, counts: map[string]int{}, limit: limit})
		}
		for i := range groups[g].Spreads {
			spread := &groups[g].Spreads[i]
			p.tallies = append(p.tallies, tally{group: g, values: spread.Values, counts: map[string]int{}, spread: spread})
		}
	}
	return p
}

func (p *draft) shape(group int) *shape { return p.alternative.shapes[group] }

func (p *draft) fitCounts(group int) *fitCounts { return p.room.fitCounts(p.shape(group)) }

func (p *draft) level(index int) *level { return p.room.planner.cluster.levels[index] }

// missing returns how many more members a group needs to start.
func (p *draft) missing(group int) int { return max(p.demand.minMembers[group]-p.placed[group], 0) }

// add places a member, which keeps the slice of GPUs.
func (p *draft) add(group, node int, gpus []BookedShare) {
	if p.members == nil {
		p.members = make([]Member, 0, p.demand.minTotal)
	}
	sh := p.shape(group)
	p.members = append(p.members,
		Member{Group: group, Variant: p.alternative.variants[group], Node: node, Resources: sh.resources, GPUs: gpus, Claims: sh.claims})
	m := &p.members[len(p.members)-1]
	if present := p.room.present; present != nil {
		p.distances = append(p.distances, p.room.distance(node, sh, gpus))
		present.bookTentatively(m, tenants{})
	}
	p.room.bookTentatively(m, tenants{})
	p.count(m, 1)
	p.left.spend(p.room.planner.cluster, m, 1)
}

// truncate takes back all members but the first n.
func (p *draft) truncate(n int) {
	for i := len(p.members) - 1; i >= n; i-- {
		m := &p.members[i]
		if present := p.room.present; present != nil {
			p.distances = p.distances[:i]
			present.releaseTentatively(m, tenants{})
		}
		p.room.releaseTentatively(m, tenants{})
		p.count(m, -1)
		p.left.spend(p.room.planner.cluster, m, -1)
	}
	p.members = p.members[:n]
}

// count makes the gang's limits, spreads, topology and distinct sets reckon with a member if change
// is 1. With -1 it undoes that for the member that came last.
func (p *draft) count(m *Member, change int) {
	if set := p.shape(m.Group).distinctSet; set != 0 {
		p.room.setDistinctTaken(set, m, change > 0)
	}
	p.placed[m.Group] += change
	if p.placed[m.Group] == 0 {
		p.firstNodes[m.Group] = -1
		if slices.Max(p.placed) == 0 {
			p.firstNode = -1
		}
	} else if p.firstNodes[m.Group] < 0 {
		p.firstNodes[m.Group] = m.Node
		if p.firstNode < 0 {
			p.firstNode = m.Node
		}
	}
	for _, t := range p.tallies {
		if t.group == m.Group || t.limit != nil && t.limit.WholeGang {
			t.counts[t.values[m.Node]] += change
		}
	}
}

// finish takes all members back, and returns them ordered by group. The result is never nil.
func (p *draft) finish() []Member {
	members := append([]Member{}, p.members...)
	p.truncate(0)
	slices.SortStableFunc(members, func(a, b Member) int { return a.Group - b.Group })
	return members
}

// allows reports whether the limits, the required topology and the budget's models let a group's next
// member onto a node.
func (p *draft) allows(group, node int) bool {
	return p.brokenLevel(group, node) == nil && p.brokenLimit(group, node) == nil &&
		(p.left.models == nil || !p.left.barsNode(p.room.planner.cluster, node, p.shape(group)))
}

// brokenLevel returns the required level whose domain a member on the node would leave, or nil.
func (p *draft) brokenLevel(group, node int) *level {
	for _, rule := range [2]struct{ level, firstNode int }{
		{p.demand.levels.required, p.firstNode}, {p.demand.groupLevels[group].required, p.firstNodes[group]},
	} {
		if rule.level == noLevel {
			continue
		}
		if l := p.level(rule.level); l.domainOf[node] < 0 || rule.firstNode >= 0 && l.domainOf[node] != l.domainOf[rule.firstNode] {
			return l
		}
	}
	return nil
}

// brokenLimit returns the limit that a member on the node would break, or nil.
func (p *draft) brokenLimit(group, node int) *Limit {
	for i := range p.tallies {
		t := &p.tallies[i]
		if t.group == group && t.limit != nil {
			if value := t.values[node]; value == "" || t.counts[value] >= t.limit.Max {
				return t.limit
			}
		}
	}
	return nil
}

// preference rates a node by the group's affinities and spreads, higher being better.
func (p *draft) preference(group, node int) float64 {
	g, score := &p.demand.gang.Groups[group], 0.0
	if g.Preference != nil {
		score = g.Preference[node]
	}
	for _, t := range p.tallies {
		if t.group == group && t.spread != nil {
			value := t.values[node]
			score += t.spread.Weight * t.spread.score(value, t.counts[value], g.Count)
		}
	}
	return score
}

// score says, from -1 to 1, how far a value is below its target when it has some of a group's members.
func (s *Spread) score(value string, members, groupSize int) float64 {
	actual := float64(members) / float64(max(groupSize, 1))
	if value == "" {
		return -1
	}
	if len(s.Targets) == 0 {
		return -actual
	}
	target, ok := s.Targets[value]
	if !ok {
		// The sum is of whole percentages, so that it is the same in any order of the map.
		percent := 100
		for _, other := range s.Targets {
			percent -= int(other*100 + 0.5)
		}
		target = float64(percent) / 100
	}
	return target - actual
}
