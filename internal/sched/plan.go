package sched

import "slices"

// planner is what the rooms of one decision share in planning gangs.
type planner struct {
	cluster *cluster
	policy  *policyClusters
	// searches counts the exhaustive searches so far.
	searches int

	// These are buffers, which save allocating for every node and member that is tried.
	nodes  []int
	ranks  []float64
	layout layoutSearch
}

// planRequest asks a room where a gang would go.
type planRequest struct {
	demand *demand
	// budget is the most that the plan may take.
	budget budget
	// model is the GPU model to try first, or "".
	model string
	// elastic asks for as many members as fit, and not only for the fewest.
	elastic bool
	// onlyFormerPlaces keeps an elastic gang that returns to its former places from gaining members
	// elsewhere.
	onlyFormerPlaces bool
}

// fits reports whether the fewest members of a gang fit, within a budget.
func (r *room) fits(d *demand, budget budget) bool {
	req := planRequest{demand: d, budget: budget}
	if r.fitsByCount(req) {
		return r.mayFit(d, budget)
	}
	if r.fitted[req] {
		return true
	}
	if r.plan(req) == nil {
		return false
	}
	if r.fitted == nil {
		r.fitted = map[planRequest]bool{}
	}
	r.fitted[req] = true
	return true
}

// fitsByCount is that of the demand, unless counting can't tell whether the limits on models allow it.
func (r *room) fitsByCount(req planRequest) bool {
	return req.demand.fitsByCount && (req.budget.models == nil || req.budget.models.modelsCountExactly(r.planner.cluster))
}

// mayFit reports whether each group fits by itself, in some alternative that a budget covers.
func (r *room) mayFit(d *demand, budget budget) bool {
	for _, alt := range d.alternatives {
		if budget.covers(alt) && r.eachGroupFits(d, alt) && r.modelsMayCover(d, alt, budget.models) {
			return true
		}
	}
	return false
}

// eachGroupFits reports whether the fewest members of each group would fit without the other groups.
func (r *room) eachGroupFits(d *demand, alt *alternative) bool {
	for group, sh := range alt.shapes {
		if need := d.minMembers[group]; r.fitCounts(sh.withoutResources).total < int64(need) || r.fitUpTo(sh, need) < need {
			return false
		}
	}
	return true
}

// plan returns a place for every member, ordered by group, or nil if it finds none. It leaves the
// room as it is.
func (r *room) plan(req planRequest) []Member {
	d, key := req.demand, planRequest{demand: req.demand, budget: req.budget}
	if !r.mayFit(d, req.budget) || !r.fitsByCount(req) && r.failed[key] {
		return nil
	}
	var best []Member
	for _, alt := range req.alternatives() {
		if !req.budget.covers(alt) || !r.eachGroupFits(d, alt) {
			continue
		}
		p := r.newDraft(d, alt, req.budget)
		if !p.placeGang() && !p.searchExhaustively() {
			continue
		}
		complete := !req.elastic || !d.elastic || p.addElasticMembers()
		if members := p.finish(); best == nil || len(members) > len(best) {
			best = members
		}
		if complete {
			break
		}
	}
	if best == nil && !r.fitsByCount(req) {
		if r.failed == nil {
			r.failed = map[planRequest]bool{}
		}
		r.failed[key] = true
	}
	return best
}

// planSparingPresent is plan in a room of the future, and leaves as much as it can of what is free
// now to others. A gang that is hard to place may be found to fit only the usual way.
func (r *room) planSparingPresent(req planRequest) []Member {
	r.sparesPresent = true
	members := r.plan(req)
	r.sparesPresent, r.failed = false, nil
	if members == nil {
		return r.plan(req)
	}
	return members
}

// alternatives returns those of the demand, with the ones on the request's model first.
func (req planRequest) alternatives() []*alternative {
	all := req.demand.alternatives
	if slices.IndexFunc(all, func(alt *alternative) bool { return alt.model == req.model }) <= 0 {
		return all
	}
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b *alternative) int { return trueFirst(a.model == req.model, b.model == req.model) })
	return all
}

// trueFirst compares two conditions for sorting.
func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
