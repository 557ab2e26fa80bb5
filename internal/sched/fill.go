package sched

import (
	"math"
	"slices"

	"caravan/internal/names"
)

// style is how the node and the GPUs of a member are chosen.
type style int

const (
	// byPolicy asks the placement policy.
	byPolicy style = iota
	// packed takes the fullest node and GPUs, and spread the emptiest.
	packed
	spread
	// nearest takes the room that is closest to being free in the present, and farthest that
	// which is the least free there.
	nearest
	farthest
)

func (r *room) style() style {
	switch {
	case r.patient:
		return farthest
	case r.present != nil:
		return nearest
	case r.imagined:
		return packed
	}
	return byPolicy
}

// fill places up to n members of a group on some nodes, of which nil means all, and returns how
// many it placed.
func (t *trial) fill(group, n int, scope []int, st style) int {
	if n <= 0 || t.census(group).total == 0 {
		return 0
	}
	if st != byPolicy {
		return t.fillByRank(group, n, scope, st)
	}
	for placed := range n {
		node, gpus, ok := t.askPolicy(group, scope)
		if !ok {
			return placed
		}
		t.put(group, node, gpus)
	}
	return n
}

// askPolicy returns the policy's place for a member.
func (t *trial) askPolicy(group int, scope []int) (int, []BookedShare, bool) {
	holds, request := t.census(group).holds, t.flavor.shapes[group].request
	request.Nodes, request.Barred = scope, t.room.taken[t.flavor.shapes[group].distinctSet]
	request.Allow = func(node int) bool { return holds[node] > 0 && t.allows(group, node) }
	if g := &t.ask.gang.Groups[group]; g.Preference != nil || len(g.Spreads) > 0 {
		request.Prefer = func(node int) float64 { return t.preference(group, node) }
	}
	choice, ok := t.room.books().Place(request)
	return choice.Node, choice.GPUs, ok
}

// fillByRank ranks the nodes once, and after that only the node that took the last member.
func (t *trial) fillByRank(group, n int, scope []int, st style) int {
	nodes := t.census(group).among(scope)
	ranks := make([]float64, len(nodes))
	for i, node := range nodes {
		ranks[i] = t.rank(group, node, st)
	}
	placed := 0
	for placed < n {
		best := lowest(ranks)
		if best < 0 {
			break
		}
		node := nodes[best]
		gpus, ok := t.firstLayout(group, node, st)
		if ranks[best] = math.Inf(1); !ok || !t.allows(group, node) {
			continue
		}
		t.put(group, node, gpus)
		if placed++; t.room.holds(node, t.flavor.shapes[group]) > 0 && t.allows(group, node) {
			ranks[best] = t.rank(group, node, st)
		}
	}
	return placed
}

// lowest returns the first position of the lowest finite rank, or -1.
func lowest(ranks []float64) int {
	best, least := -1, math.Inf(1)
	for i, rank := range ranks {
		if rank < least {
			best, least = i, rank
		}
	}
	return best
}

// rank is lower for a better node.
func (t *trial) rank(group, node int, st style) float64 {
	if !t.allows(group, node) {
		return math.Inf(1)
	}
	if st == nearest || st == farthest {
		gpus, ok := t.firstLayout(group, node, st)
		if !ok {
			return math.Inf(1)
		}
		return t.room.distance(node, t.flavor.shapes[group], gpus)
	}
	s, capacity := &t.room.spaces[node], t.room.cluster.nodes[node].Capacity
	free := float64(s.milli())/names.WholeGPU + partOf(s.CPU, capacity.CPU) + partOf(s.Memory, capacity.Memory)
	if st == spread {
		return -free
	}
	return free
}

// distance rates a member's place in a room of the future, lower being better.
func (r *room) distance(node int, sh *shape, gpus []BookedShare) float64 {
	if r.patient {
		return -r.present.lacks(node, sh, gpus)
	}
	return r.present.lacks(node, sh, gpus)
}

// lacks measures how much of a member's room is not free: a GPU counts 1, as does a whole node's
// worth of any other resource, a claim, or a neighbour that it can't have.
func (r *room) lacks(node int, sh *shape, gpus []BookedShare) float64 {
	s, n := &r.spaces[node], &r.cluster.nodes[node]
	short := func(need, free, capacity int64) float64 { return partOf(need-max(free, 0), capacity) }
	need := sh.needs(n)
	sum := short(need.CPU, s.CPU, n.Capacity.CPU) + short(need.Memory, s.Memory, n.Capacity.Memory) +
		short(need.Disk, s.Disk, n.Capacity.Disk) + short(need.Cores, s.Cores, n.Capacity.Cores)
	for _, b := range gpus {
		sum += short(int64(b.Milli), int64(s.gpus[b.GPU]), names.WholeGPU)
	}
	if slices.ContainsFunc(sh.claims, func(claim string) bool { return slices.Contains(s.claims, claim) }) {
		sum++
	}
	if !sh.tolerates(s) {
		sum += float64(s.tenants.all)
	}
	return sum
}

func partOf(amount, whole int64) float64 { return float64(max(amount, 0)) / float64(max(whole, 1)) }
