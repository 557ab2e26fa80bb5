package sched

import (
	"slices"

	"caravan/internal/names"
)

// plenty is the most members that a node is counted to hold.
const plenty = 1 << 20

// holds returns how many members of a shape fit on a node, or an upper bound if the shape's
// shares are unlike.
func (r *room) holds(node int, sh *shape) int32 {
	s := &r.spaces[node]
	if len(sh.parts) > 0 && s.largest < sh.parts[0].milli || s.closed || !sh.passes(node) || !sh.tolerates(s) || sh.clash(s) != "" {
		return 0
	}
	n := sh.byGPUs(node, s)
	if sh.distinctSet != 0 {
		n = min(n, r.byDistinctGPUs(node, sh))
	}
	if len(sh.claims) > 0 {
		n = min(n, 1)
	}
	return r.feeds(node, sh, n)
}

// feeds returns for how many of n members a node has the Resources.
func (r *room) feeds(node int, sh *shape, n int64) int32 {
	s, need := &r.spaces[node], sh.resources
	if need.Cores > 0 {
		need = sh.needs(&r.cluster.nodes[node])
	}
	n = atMost(n, s.CPU, need.CPU)
	n = atMost(n, s.Memory, need.Memory)
	n = atMost(n, s.Disk, need.Disk)
	return int32(atMost(n, s.Cores, need.Cores))
}

// atMost returns how many of n members an amount is enough for.
func atMost(n, free, need int64) int64 {
	switch {
	case need <= 0:
		return n
	case need > free:
		return 0
	case need < 1<<40 && n*need <= free:
		return n
	}
	return min(n, free/need)
}

func (sh *shape) needs(n *Node) Resources {
	need := sh.resources
	need.CPU += need.Cores * n.CoreCPU
	return need
}

func (sh *shape) passes(node int) bool { return sh.nodes == nil || sh.nodes.Cause[node] == 0 }

// tolerates reports whether the member and the node's tenants may be neighbours.
func (sh *shape) tolerates(s *space) bool {
	return s.tenants.exclusive <= 0 && (!sh.exclusive || s.tenants.all <= 0)
}

// clash returns a claim of the member that is taken, or "".
func (sh *shape) clash(s *space) string {
	for _, claim := range sh.claims {
		if slices.Contains(s.claims, claim) {
			return claim
		}
	}
	return ""
}

func (sh *shape) byGPUs(node int, s *space) int64 {
	n := int64(plenty)
	for i := range sh.kinds {
		n = min(n, int64(sh.kinds[i].slots(node, s)/sh.kinds[i].count))
	}
	if !sh.exact() {
		n = min(n, s.milli()/sh.milli)
	}
	return n
}

// slots counts the shares like this one that a node's GPUs hold.
func (p *part) slots(node int, s *space) int32 {
	var n int32
	for gpu, free := range s.gpus {
		switch {
		case free < p.milli || !p.accepts(node, gpu):
		case p.milli > names.WholeGPU/2:
			n++
		default:
			n += free / p.milli
		}
	}
	return n
}

func (s *space) milli() int64 {
	var sum int64
	for _, free := range s.gpus {
		sum += int64(max(free, 0))
	}
	return sum
}
