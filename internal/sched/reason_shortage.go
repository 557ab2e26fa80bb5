package sched

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxExplainedGroups bounds the groups that a reason names.
const maxExplainedGroups = 4

// shortage is how far a gang is from fitting a room.
type shortage struct {
	// count is such as "4 of 5 members fit". detail says why no more do, and is "" if all do.
	count, detail string
	// summary is the two together, made once for all the gangs that have it as their reason.
	summary string
	lacks   []Lack
}

// shortageFinder measures shortages, and remembers them for as long as the rooms don't change.
type shortageFinder struct {
	empty *emptyCluster
	// plannedWhole is that of the explainer.
	plannedWhole map[*demand]bool
	shortages    map[shortageKey]*shortage
	causes       map[causesKey]causes
	// roomiestNodes has the results of roomiestNode.
	roomiestNodes map[*shape]int
}

type shortageKey struct {
	room   *room
	demand *demand
	budget budget
}

func newShortageFinder(empty *emptyCluster, plannedWhole map[*demand]bool) *shortageFinder {
	return &shortageFinder{
		empty: empty, plannedWhole: plannedWhole,
		shortages: map[shortageKey]*shortage{}, causes: map[causesKey]causes{}, roomiestNodes: map[*shape]int{},
	}
}

// find describes the alternative within a budget of which the most members fit.
func (f *shortageFinder) find(r *room, d *demand, within budget) *shortage {
	key := shortageKey{r, d, within.onAnyModel()}
	if len(d.alternatives) == 1 {
		key.budget = budget{}
	}
	if s, ok := f.shortages[key]; ok {
		return s
	}
	best, most := d.alternatives[0], -1
	fitsEmpty := func(alt *alternative) bool { return f.empty.room().eachGroupFits(d, alt) }
	for _, alt := range d.alternatives {
		fit := 0
		for group, sh := range alt.shapes {
			fit += r.fitUpTo(sh, d.minMembers[group])
		}
		if within.covers(alt) && (fit > most || fit == most && fitsEmpty(alt) && !fitsEmpty(best)) {
			best, most = alt, fit
		}
	}
	s := f.measure(r.newDraft(d, best, noLimits))
	f.shortages[key] = s
	return s
}

func (f *shortageFinder) measure(p *draft) *shortage {
	d, fitByGroup := p.demand, f.countWhatFits(p)
	s, total := &shortage{}, 0
	var details []string
	for group, fit := range fitByGroup {
		total += fit
		if missing := d.minMembers[group] - fit; missing > 0 && len(details) < maxExplainedGroups {
			details = append(details, fmt.Sprintf("group %q needs room for %d more of %s (%s)",
				d.gang.Groups[group].Name, missing, p.shape(group).text(), f.causesText(p, group)))
		}
	}
	p.truncate(0)
	for group, fit := range fitByGroup {
		if missing := d.minMembers[group] - fit; missing > 0 {
			s.lacks = append(s.lacks, f.lack(&d.gang.Groups[group], p.shape(group), missing))
		}
	}
	s.count, s.detail = fmt.Sprintf("%d of %d members fit", total, d.minTotal), strings.Join(details, "; ")
	s.summary = s.count + ": " + s.detail
	return s
}

// countWhatFits returns how many members of each group fit, and may leave them placed.
func (f *shortageFinder) countWhatFits(p *draft) []int {
	fit := slices.Clone(p.demand.minMembers)
	switch {
	case !f.plannedWhole[p.demand]:
		for group, sh := range p.alternative.shapes {
			fit[group] = p.room.fitUpTo(sh, fit[group])
		}
	case !p.room.fits(p.demand, budget{milli: p.alternative.milli, cpu: unlimited, memory: unlimited}):
		p.placeWhatFits()
		copy(fit, p.placed)
	}
	return fit
}

// placeWhatFits places as many members as it easily can, in the domains with the most room.
func (p *draft) placeWhatFits() {
	groups := p.hardestFirst()
	scope := p.roomiestDomain(nil, p.demand.levels.required, groups)
	for i, group := range groups {
		p.fill(group, p.missing(group), p.roomiestDomain(scope, p.demand.groupLevels[group].required, groups[i:i+1]), packed)
	}
}

func (p *draft) roomiestDomain(scope []int, level int, groups []int) []int {
	if level == noLevel {
		return scope
	}
	domains := p.domains(scope, level, groups, 0)
	if len(domains) == 0 {
		return []int{}
	}
	return slices.MaxFunc(domains, func(a, b domain) int {
		return cmp.Or(cmp.Compare(a.supply, b.supply), cmp.Compare(a.members, b.members))
	}).nodes
}

// lack returns the nodes to add for some members. They are like the node that takes the most of them.
func (f *shortageFinder) lack(g *Group, sh *shape, members int) Lack {
	lack := Lack{Group: g.Name, Pool: g.Pool, Members: members, GPUMilli: members * int(sh.milli), Nodes: members}
	if models := sh.request.Models; len(models) > 0 && len(sh.shares) > 0 {
		lack.Model = models[0]
	}
	node := f.roomiestNode(sh.withoutResources)
	if node >= 0 && f.empty.room().fitOnNode(node, sh) == 0 {
		node = f.roomiestNode(sh)
	}
	if node < 0 {
		return lack
	}
	cluster := f.empty.planner.cluster
	lack.Pool = cluster.nodes[node].Pool
	for i, gpu := range slices.Backward(cluster.gpus(node)) {
		if len(sh.shares) > 0 && sh.shares[0].accepts(node, i) {
			lack.Model = gpu.Model
		}
	}
	perNode := f.empty.room().fitOnNode(node, sh)
	for _, limit := range g.Limits {
		perNode = min(perNode, max(limit.Max, 1))
	}
	lack.Nodes = ceilDiv(members, perNode)
	return lack
}

// roomiestNode returns the node that takes the most members of a shape when it is empty, or -1.
func (f *shortageFinder) roomiestNode(sh *shape) int {
	best, ok := f.roomiestNodes[sh]
	if !ok {
		counts := f.empty.room().fitCounts(sh)
		best = -1
		for node := range counts.nodes() {
			if best < 0 || counts.on(node) > counts.on(best) {
				best = node
			}
		}
		f.roomiestNodes[sh] = best
	}
	return best
}
