package sched

import "slices"

// planOnFormerNodes returns the plan that leaves the most members of a restarting gang where they
// were, or nil if it finds none that leaves any there.
func (r *room) planOnFormerNodes(former []Member, req planRequest) []Member {
	if len(former) == 0 || !r.mayFit(req.demand, req.budget) {
		return nil
	}
	var best []Member
	bestScore := 0
	for _, alt := range req.alternatives() {
		if !req.budget.covers(alt) || !r.eachGroupFits(req.demand, alt) {
			continue
		}
		p := restartDraft{draft: r.newDraft(req.demand, alt, req.budget), former: former, reused: make([]bool, len(former))}
		fits := p.place(req)
		members := p.finish()
		if fits && p.score > bestScore {
			best, bestScore = members, p.score
		}
	}
	return best
}

// restartDraft is a draft that puts members in the places of former ones.
type restartDraft struct {
	*draft
	former []Member
	// reused says which of the former places have a member again.
	reused []bool
	// score has a point for each member on a former node, and another if it is on the former GPUs.
	score int
}

func (p *restartDraft) place(req planRequest) bool {
	p.reusePlaces(func(group int) bool { return p.missing(group) > 0 })
	if p.score == 0 {
		return false
	}
	for _, group := range p.hardestFirst() {
		for _, scope := range p.scopesAround(group) {
			p.fill(group, p.missing(group), scope, p.room.strategy())
		}
		if p.missing(group) > 0 {
			return false
		}
	}
	if req.elastic && p.demand.elastic {
		p.reusePlaces(func(group int) bool {
			return p.placed[group] < p.demand.gang.Groups[group].Count && p.left.enoughFor(1, p.shape(group)) > 0
		})
		if !req.onlyFormerPlaces {
			p.addElasticMembers()
		}
	}
	return true
}

// reusePlaces gives the former places to the groups that want members. A place goes to its own group
// first, and otherwise to any, since an update may have changed the groups. In both cases the
// members that can have the same GPUs choose before the others.
func (p *restartDraft) reusePlaces(wantsMember func(group int) bool) {
	for _, pass := range []struct{ sameGroup, sameGPUs bool }{{true, true}, {true, false}, {false, true}, {false, false}} {
		for i := range p.former {
			for group := range p.placed {
				if !p.reused[i] && (group == p.former[i].Group) == pass.sameGroup && wantsMember(group) {
					p.reused[i] = p.addInPlaceOf(&p.former[i], group, pass.sameGPUs)
				}
			}
		}
	}
}

func (p *restartDraft) addInPlaceOf(former *Member, group int, sameGPUs bool) bool {
	sh := p.shape(group)
	if p.room.fitOnNode(former.Node, sh) == 0 || !p.allows(group, former.Node) {
		return false
	}
	gpus, ok := p.layoutOnFormerGPUs(former, group)
	if !ok && !sameGPUs {
		gpus, ok = p.firstLayout(group, former.Node, packed)
	}
	if !ok {
		return false
	}
	p.add(group, former.Node, slices.Clone(gpus))
	p.score++
	if sameGPUs {
		p.score++
	}
	return true
}

// layoutOnFormerGPUs is firstLayout on no GPUs but those of a former member, in their order.
func (p *restartDraft) layoutOnFormerGPUs(former *Member, group int) ([]BookedShare, bool) {
	if p.sameLayoutFits(former, p.shape(group)) {
		return former.GPUs, true
	}
	l := &p.room.planner.layout
	l.reset(p.draft, group, former.Node, packed)
	position := func(gpu layoutGPU) int {
		return slices.IndexFunc(former.GPUs, func(b BookedShare) bool { return b.GPU == gpu.index })
	}
	l.gpus = slices.DeleteFunc(l.gpus, func(gpu layoutGPU) bool { return position(gpu) < 0 })
	slices.SortFunc(l.gpus, func(a, b layoutGPU) int { return position(a) - position(b) })
	return l.first()
}

// sameLayoutFits reports whether a former member's shares are those of a shape, and are free.
func (p *restartDraft) sameLayoutFits(former *Member, sh *shape) bool {
	if len(former.GPUs) != len(sh.shares) {
		return false
	}
	free := slices.Clone(p.room.nodes[former.Node].Milli)
	taken := p.barredOn(former.Node, sh)
	for _, share := range sh.shares {
		b := former.GPUs[share.index]
		if b.Milli != share.milli || b.GPU < 0 || b.GPU >= len(free) {
			return false
		}
		if free[b.GPU] < share.milli || !share.accepts(former.Node, b.GPU) || taken>>b.GPU&1 != 0 {
			return false
		}
		free[b.GPU] -= share.milli
		if sh.distinctSet != 0 {
			taken |= 1 << b.GPU
		}
	}
	return true
}

// planExactly returns a gang's members in the very place of some others, or nil if they don't fit there.
func (r *room) planExactly(place []Member, d *demand) []Member {
	for _, alt := range d.alternatives {
		p := restartDraft{draft: r.newDraft(d, alt, noLimits)}
		fits := !slices.ContainsFunc(place, func(m Member) bool {
			wanted := m.Group < len(p.placed) && p.placed[m.Group] < d.gang.Groups[m.Group].Count
			return !wanted || !p.sameLayoutFits(&m, p.shape(m.Group)) || !p.addInPlaceOf(&m, m.Group, true)
		})
		for group := range p.placed {
			fits = fits && p.missing(group) == 0
		}
		if members := p.finish(); fits {
			return members
		}
	}
	return nil
}
