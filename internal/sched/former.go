package sched

import "slices"

// planAsBefore returns the plan that leaves the most members where they were, or nil if it finds
// none that leaves any there.
func (r *room) planAsBefore(former []Member, o order) []Member {
	if len(former) == 0 || !r.mayFit(o.ask, o.budget) {
		return nil
	}
	var best []Member
	most := 0
	for _, f := range o.flavors() {
		if f.milli > o.budget || !r.mayHold(o.ask, f) {
			continue
		}
		h := homecoming{trial: r.newTrial(o.ask, f), former: former, used: make([]bool, len(former))}
		fits := h.place(o)
		if members := h.finish(); fits && h.score > most {
			best, most = members, h.score
		}
	}
	return best
}

// homecoming is a trial that puts members in the places of former ones.
type homecoming struct {
	*trial
	former []Member
	used   []bool
	// score counts the members on their former nodes, and again those on their former GPUs.
	score int
	// budget is the milli left for members beyond the least.
	budget int64
}

func (h *homecoming) place(o order) bool {
	h.putBack(func(group int) bool { return h.wanted(group) > 0 })
	if h.score == 0 {
		return false
	}
	for _, group := range h.hardestFirst() {
		for _, scope := range h.surroundings(group) {
			h.fill(group, h.wanted(group), scope, h.room.style())
		}
		if h.wanted(group) > 0 {
			return false
		}
	}
	if o.elastic && h.ask.elastic {
		h.budget = o.budget - h.flavor.milli
		h.putBack(func(group int) bool {
			return h.placed[group] < h.ask.gang.Groups[group].Count && h.flavor.shapes[group].milli <= h.budget
		})
		if !o.noFurther {
			h.extend(h.budget)
		}
	}
	return true
}

// putBack gives the former places to the groups that want members. Those that get the same GPUs
// choose first, then those of the same group, and last any group, since the groups may have changed.
func (h *homecoming) putBack(wants func(group int) bool) {
	for _, pass := range []struct{ sameGroup, sameGPUs bool }{{true, true}, {true, false}, {false, true}, {false, false}} {
		for i := range h.former {
			for group := range h.placed {
				if !h.used[i] && (group == h.former[i].Group) == pass.sameGroup && wants(group) {
					h.used[i] = h.putInPlaceOf(&h.former[i], group, pass.sameGPUs)
				}
			}
		}
	}
}

func (h *homecoming) putInPlaceOf(m *Member, group int, sameGPUs bool) bool {
	sh := h.flavor.shapes[group]
	if h.room.holds(m.Node, sh) == 0 || !h.allows(group, m.Node) {
		return false
	}
	gpus, ok := h.layOnFormerGPUs(m, group)
	if !ok && !sameGPUs {
		gpus, ok = h.firstLayout(group, m.Node, packed)
	}
	if !ok {
		return false
	}
	h.put(group, m.Node, gpus)
	h.budget -= sh.milli
	if h.score++; sameGPUs {
		h.score++
	}
	return true
}

// layOnFormerGPUs lays a member's shares on no GPUs but those of a former member.
func (h *homecoming) layOnFormerGPUs(m *Member, group int) ([]BookedShare, bool) {
	if h.stillFits(m, h.flavor.shapes[group]) {
		return slices.Clone(m.GPUs), true
	}
	var l layouts
	l.start(h.trial, group, m.Node, packed)
	all, n := l.gpus, l.n
	l.n = 0
	for i, b := range m.GPUs {
		for _, gpu := range all[:n] {
			if int(gpu.index) == b.GPU && !slices.ContainsFunc(m.GPUs[:i], func(earlier BookedShare) bool { return earlier.GPU == b.GPU }) {
				l.gpus[l.n] = gpu
				l.n++
			}
		}
	}
	ok := l.lay(0, 0, func([]BookedShare) bool { return true })
	return l.laid, ok
}

// stillFits reports whether a former member's bookings are those of a shape, and are free.
func (h *homecoming) stillFits(m *Member, sh *shape) bool {
	if len(m.GPUs) != len(sh.parts) {
		return false
	}
	free := slices.Clone(h.room.spaces[m.Node].gpus)
	taken := h.room.takenOn(m.Node, sh)
	for _, p := range sh.parts {
		b := m.GPUs[p.index]
		if b.Milli != int(p.milli) || b.GPU < 0 || b.GPU >= len(free) || free[b.GPU] < p.milli || !p.accepts(m.Node, b.GPU) ||
			taken>>b.GPU&1 != 0 {
			return false
		}
		free[b.GPU] -= p.milli
		if sh.distinctSet != 0 {
			taken |= 1 << b.GPU
		}
	}
	return true
}
