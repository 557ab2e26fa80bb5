package sched

import (
	"cmp"
	"math/bits"
)

// This file says why one node takes no further member. In it, fit is how many members it does take.

// cause is room.cause with regard to the gang's limits and topology too.
func (p *draft) cause(group, node, fit int) cause {
	sh := p.shape(group)
	if limit := p.brokenLimit(group, node); limit != nil && sh.passesFilter(node) {
		return cause{text: "ruled out by %s", subject: limit.Name}
	}
	if level := p.brokenLevel(group, node); level != nil && sh.passesFilter(node) && (fit > 0 || level.domainOf[node] < 0) {
		return cause{text: "outside the one %s that it must stay in", subject: level.name}
	}
	return p.room.cause(sh, node, fit)
}

func (r *room) cause(sh *shape, node, fit int) cause {
	n := &r.nodes[node]
	switch {
	case !sh.passesFilter(node):
		return cause{text: sh.nodes.Causes[sh.nodes.Cause[node]-1]}
	case n.tenants.exclusive > 0:
		return cause{text: "held by an exclusive gang"}
	case !n.acceptsTenant(sh.exclusive):
		return cause{text: "too busy for an exclusive gang"}
	case sh.fitByGPUs(node, n) <= fit:
		return sh.gpuCause(node, n, fit)
	case sh.distinctSet != 0 && r.fitByDistinctGPUs(node, sh) <= fit:
		return r.distinctCause(node, sh, fit)
	case len(sh.claims) > 0 && (fit > 0 || n.takenClaim(sh.claims) != ""):
		return cause{text: "with %s taken", subject: cmp.Or(n.takenClaim(sh.claims), sh.claims[0])}
	}
	return resourceCause(sh.resourcesOn(n), n.Resources, fit)
}

func resourceCause(need, free Resources, fit int) cause {
	for _, r := range [...]struct {
		text, unit string
		need, free int64
	}{
		{"short of cores", "", need.Cores, free.Cores},
		{"short of CPU", "MHz", need.CPU, free.CPU},
		{"short of memory", "MiB", need.Memory, free.Memory},
		{"short of disk", "MiB", need.Disk, free.Disk},
	} {
		if short := r.need*int64(fit+1) - r.free; r.need > 0 && short > 0 {
			return cause{text: r.text, unit: r.unit, short: short}
		}
	}
	return cause{text: "with no way to lay its shares on the GPUs"}
}

func (sh *shape) gpuCause(node int, n *nodeState, fit int) cause {
	why := cause{text: "short of GPU room", unit: "milli"}
	for i := range sh.kinds {
		kind := &sh.kinds[i]
		// remainder is the most that is left on a GPU once it is filled with such shares.
		matching, healthy, remainder := false, false, 0
		for gpu, free := range n.Milli {
			if kind.accepts(node, gpu) {
				matching, healthy = true, healthy || usable(free)
				remainder = max(remainder, free%kind.milli)
			}
		}
		switch {
		case len(n.Milli) == 0:
			return cause{text: "without GPUs"}
		case kind.filter.cause(node) != "" && (!matching || kind.filteredOut(node, n) != ""):
			return cause{text: kind.filter.cause(node)}
		case !matching && len(sh.request.Models) == 1:
			return cause{text: "without a suitable %s", subject: sh.request.Models[0]}
		case !matching:
			return cause{text: "without a suitable GPU"}
		case !healthy:
			return cause{text: "without a healthy GPU"}
		}
		if missing := kind.count*(fit+1) - kind.fitOnGPUs(node, n); missing > 0 {
			why.short += int64(missing*kind.milli - remainder)
		}
	}
	why.short = max(why.short, sh.milli*int64(fit+1)-n.totalMilli())
	return why
}

// distinctCause is that of a node which has room for another member, but not on different GPUs.
func (r *room) distinctCause(node int, sh *shape, fit int) cause {
	var open uint64
	for i := range sh.kinds {
		kind := &sh.kinds[i]
		if why := kind.filteredOut(node, &r.nodes[node]); why != "" {
			return cause{text: why}
		}
		open |= r.openGPUs(node, sh, &kind.shapeShare)
	}
	short := len(sh.shares)*(fit+1) - bits.OnesCount64(open)
	if short <= 0 && r.fitByDistinctPerNode(node, sh) <= fit {
		return cause{
			text:    "at %s, the most that gang_distinct_gpus allows " + sh.distinctPerNodeScope,
			subject: plural(sh.distinctPerNode, "member"),
		}
	}
	return cause{text: "short of the different GPUs that gang_distinct_gpus asks for", short: int64(max(short, 1))}
}

// filteredOut says why a share can't have a GPU of a node that has room for it, or returns "".
func (s *shapeShare) filteredOut(node int, n *nodeState) string {
	for gpu, free := range n.Milli {
		if free >= s.milli && !s.accepts(node, gpu) {
			return s.filter.cause(node)
		}
	}
	return ""
}

// cause says why GPUs of a node don't pass, or returns "" if that isn't known.
func (f *GPUFilter) cause(node int) string {
	if f == nil || f.Cause == nil || f.Cause[node] == 0 {
		return ""
	}
	return f.Causes[f.Cause[node]-1]
}
