package sched

import (
	"cmp"
	"math"
	"slices"
)

// domain is the nodes of a rack, a zone or the like, rated for some groups.
type domain struct {
	nodes []int
	// members is how many members fit, up to the groups' counts.
	members int64
	// supply is the members that fit, relative to the fewest that are needed, for the group that has
	// it worst. From 1 up, each group fits by itself.
	supply float64
}

// tightestFirst prefers the domain that takes the most members, and then has the least to spare.
func tightestFirst(a, b domain) int {
	return cmp.Or(cmp.Compare(b.members, a.members), cmp.Compare(a.supply, b.supply))
}

// withinTopology calls place on the parts of a scope that a topology allows, best first, until it
// succeeds. A preferred level counts only in a room where gangs really start.
func (p *draft) withinTopology(scope []int, levels topologyLevels, groups []int, place func(scope []int) bool) bool {
	narrowest := levels.required
	if p.room.strategy() == byPolicy {
		narrowest = max(levels.required, levels.preferred)
	}
	for level := narrowest; level >= levels.required; level-- {
		try := place
		if level < narrowest {
			try = func(wider []int) bool { return place(p.fewestDomains(wider, narrowest, groups)) || place(wider) }
		}
		if level == noLevel {
			return try(scope)
		}
		if p.withinOneDomain(scope, level, groups, try) {
			return true
		}
	}
	return false
}

// withinOneDomain calls place on the domains of a level, best first, until it succeeds.
func (p *draft) withinOneDomain(scope []int, level int, groups []int, place func([]int) bool) bool {
	domains := p.domains(scope, level, groups, 1)
	if len(domains) == 0 {
		return false
	}
	var first int
	if p.room.present != nil {
		first = p.nearestDomain(domains, place)
	} else {
		first = p.tightestDomain(domains, level, groups[0])
	}
	if first < 0 {
		return false
	}
	if place(domains[first].nodes) {
		return true
	}
	domains = slices.Delete(domains, first, first+1)
	slices.SortStableFunc(domains, tightestFirst)
	return slices.ContainsFunc(domains, func(d domain) bool { return place(d.nodes) })
}

// domains divides a scope at a level, and returns the domains that have at least some supply.
func (p *draft) domains(scope []int, level int, groups []int, minSupply float64) []domain {
	counts := make([]*fitCounts, len(groups))
	for i, group := range groups {
		counts[i] = p.fitCounts(group)
	}
	var domains []domain
	for _, nodes := range p.level(level).split(scope) {
		d := domain{nodes: nodes, supply: math.MaxFloat64}
		for i, group := range groups {
			fit := counts[i].sum(nodes)
			d.members += min(fit, int64(p.demand.gang.Groups[group].Count))
			if need := p.demand.minMembers[group]; need > 0 {
				d.supply = min(d.supply, float64(fit)/float64(need))
			}
		}
		if d.supply >= minSupply {
			domains = append(domains, d)
		}
	}
	return domains
}

// tightestDomain returns the index of the first domain by tightestFirst. Among equals it is the one
// in which the placement policy would put a member of the group.
func (p *draft) tightestDomain(domains []domain, level, group int) int {
	best := slices.MinFunc(domains, tightestFirst)
	first := slices.IndexFunc(domains, func(d domain) bool { return tightestFirst(d, best) == 0 })
	if p.room.strategy() != byPolicy {
		return first
	}
	var tiedNodes []int
	for _, d := range domains[first:] {
		if tightestFirst(d, best) == 0 {
			tiedNodes = append(tiedNodes, d.nodes...)
		}
	}
	if len(tiedNodes) == len(domains[first].nodes) {
		return first
	}
	node, _, ok := p.askPolicy(group, tiedNodes)
	if !ok {
		return first
	}
	domainOf := p.level(level).domainOf
	return slices.IndexFunc(domains, func(d domain) bool { return domainOf[d.nodes[0]] == domainOf[node] })
}

// nearestDomain tries every domain in a room of the future. It returns the index of the one in which
// the members' distances add up to the least, or -1 if they fit in none.
func (p *draft) nearestDomain(domains []domain, place func([]int) bool) int {
	before, sums := len(p.members), make([]float64, len(domains))
	for i, d := range domains {
		if !place(d.nodes) {
			sums[i] = math.Inf(1)
		}
		for _, distance := range p.distances[before:] {
			sums[i] += distance
		}
		p.truncate(before)
	}
	return indexOfLowest(sums)
}

// fewestDomains returns the nodes of as few domains of a level as should be enough for the first of
// some groups.
func (p *draft) fewestDomains(scope []int, level int, groups []int) []int {
	domains := p.domains(scope, level, groups[:1], 0)
	slices.SortStableFunc(domains, func(a, b domain) int { return cmp.Compare(b.supply, a.supply) })
	// A supply of 1 is enough, and the margin allows for rounding.
	nodes, missing := []int{}, 1-1e-9
	for i, d := range domains {
		if d.supply >= missing {
			// The last one is the tightest that will do.
			for _, smaller := range domains[i:] {
				if smaller.supply >= missing && smaller.supply < d.supply {
					d = smaller
				}
			}
			return append(nodes, d.nodes...)
		}
		nodes = append(nodes, d.nodes...)
		missing -= d.supply
	}
	return nodes
}

// scopesAround returns ever wider scopes around a group's first member, from the preferred level to
// the whole cluster.
func (p *draft) scopesAround(group int) [][]int {
	var scopes [][]int
	node := p.firstNodes[group]
	for level := max(p.demand.levels.preferred, p.demand.groupLevels[group].preferred); level > noLevel && node >= 0; level-- {
		if l := p.level(level); l.domainOf[node] >= 0 {
			scopes = append(scopes, l.domains[l.domainOf[node]])
		}
	}
	return append(scopes, nil)
}
