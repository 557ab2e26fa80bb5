package sched

import (
	"cmp"
	"slices"
)

const (
	// moveEffort is how many movable gangs one decision weighs at most. The waiting gangs that it
	// doesn't get to have their turn in a later one.
	moveEffort = 4000
	// A search looks at shortNodeList nodes, and at nodesPerMember more for each member of the waiting gang.
	shortNodeList  = 24
	nodesPerMember = 2
)

// moveFinder searches for the gangs that stand in the way of a waiting one. It leaves the cycle's state as it is.
type moveFinder struct {
	cycle      *cycle
	effortLeft int
	// failed has the requests for which no moves were found, each with its waiter.awaitsMoves.
	failed map[planRequest]bool

	// These are nil until index is called. byNode has the gangs that may be moved, and nodes those
	// nodes that have any, the emptiest first.
	byNode [][]*movable
	nodes  []int
	// free is what soon had on all nodes together at the latest search. Moves can't add to it.
	free budget
}

// moveCandidate is a gang that may be moved for one waiting gang.
type moveCandidate struct {
	*movable
	victim victim
	// node is the emptiest of its nodes. nodeFree is what is free there, and gpuFree the most on any of its GPUs.
	node              int
	nodeFree, gpuFree int64
}

func newMoveFinder(c *cycle) *moveFinder {
	return &moveFinder{cycle: c, effortLeft: moveEffort, failed: map[planRequest]bool{}}
}

// mayHelp rules out, quickly, most of the gangs for which moves can make no room.
func (f *moveFinder) mayHelp(w *waiter) bool {
	c := f.cycle
	if f.effortLeft <= 0 || len(c.movables.list()) == 0 {
		return false
	}
	f.index()
	if !f.free.mayCover(w.demand) || !w.budgetSoon().mayCover(w.demand) {
		return false
	}
	if awaitsMoves, failed := f.failed[w.requestSoon()]; failed {
		w.awaitsMoves = awaitsMoves
		return false
	}
	f.countFree()
	return f.free.mayCover(w.demand) && c.empty.mayFit(w) && c.shortLimitSoon(w).counter == nil && !c.fitsSoon(w)
}

func (f *moveFinder) noteFailure(w *waiter) { f.failed[w.requestSoon()] = w.awaitsMoves }

func (f *moveFinder) index() {
	if f.byNode != nil {
		return
	}
	soon := f.cycle.soon
	f.byNode = make([][]*movable, len(soon.nodes))
	// Most nodes have few gangs, so their lists begin in one allocation.
	const few = 4
	storage := make([]*movable, few*len(soon.nodes))
	for node := range f.byNode {
		f.byNode[node] = storage[few*node:][:0:few]
	}
	for _, m := range f.cycle.movables.list() {
		for i := range m.members {
			node := m.members[i].Node
			if on := f.byNode[node]; len(on) == 0 || on[len(on)-1] != m {
				f.byNode[node] = append(on, m)
			}
		}
	}
	free := make([]int64, len(soon.nodes))
	for node := range soon.nodes {
		if len(f.byNode[node]) > 0 {
			f.nodes, free[node] = append(f.nodes, node), soon.nodes[node].totalMilli()
		}
	}
	slices.SortStableFunc(f.nodes, func(a, b int) int { return cmp.Compare(free[b], free[a]) })
	f.countFree()
}

func (f *moveFinder) countFree() {
	f.free = budget{}
	nodes, mostCoreCPU := f.cycle.soon.nodes, f.cycle.planner.cluster.mostCoreCPU
	for node := range nodes {
		// A gang that is moved may take what a reservation leaves spare, so closed nodes count too.
		n := &nodes[node]
		f.free.cpu = min(f.free.cpu+max(n.CPU, 0)+max(n.Cores, 0)*(mostCoreCPU-n.coreCPU), unlimited)
		f.free.memory = min(f.free.memory+max(n.Memory, 0), unlimited)
		if n.largestMilli > 0 {
			f.free.milli += n.totalMilli()
		}
	}
	f.effortLeft -= len(nodes) / 64
}

// candidates returns the gangs on the emptiest nodes that would take more members of a waiting gang
// without them. It includes those that have yet to have their least run time.
func (f *moveFinder) candidates(w *waiter) []*moveCandidate {
	var candidates []*moveCandidate
	seen, nodesLeft := map[*movable]bool{}, shortNodeList+nodesPerMember*w.demand.minTotal
	for _, node := range f.nodes {
		if nodesLeft == 0 || f.effortLeft <= 0 {
			break
		}
		if f.cycle.soon.nodes[node].closed || !f.cycle.empty.canUse(w.demand, node) {
			continue
		}
		f.effortLeft--
		on := slices.DeleteFunc(slices.Clone(f.byNode[node]), func(m *movable) bool { return !f.mayFindPlace(m) })
		if !f.gainsWithout(w, node, on) {
			continue
		}
		nodesLeft--
		for _, m := range on {
			if !seen[m] {
				seen[m], candidates = true, append(candidates, f.newCandidate(m))
			}
		}
	}
	return candidates
}

// mayFindPlace is false for a gang that can't be moved now. A gang of several members may keep some of its room.
func (f *moveFinder) mayFindPlace(m *movable) bool {
	c := f.cycle
	if !m.hasMovesLeft(c) {
		return false
	}
	d := m.asWaiter(c).demand
	return d.levelErr == nil && (len(m.members) > 1 || c.soon.mayFit(d, noLimits) || c.free.mayFit(d, noLimits))
}

// gainsWithout reports whether a node would take more members of a waiting gang without some others.
func (f *moveFinder) gainsWithout(w *waiter, node int, others []*movable) bool {
	if len(others) == 0 {
		return false
	}
	soon := f.cycle.soon
	fit := func() (sum int) {
		for _, alt := range w.demand.alternatives {
			for _, sh := range alt.shapes {
				sum += soon.fitOnNode(node, sh)
			}
		}
		return sum
	}
	before, state := fit(), soon.nodes[node]
	soon.nodes[node].Milli = slices.Clone(state.Milli)
	for _, m := range others {
		for i := range m.members {
			if m.members[i].Node == node {
				soon.nodes[node].release(&m.members[i], m.asTenant())
			}
		}
	}
	after := fit()
	soon.nodes[node] = state
	return after > before
}

func (f *moveFinder) newCandidate(m *movable) *moveCandidate {
	c := &moveCandidate{movable: m, victim: victim{occupant: m.occupant}.wholeGang(f.cycle.now), nodeFree: -1}
	for i := range m.members {
		member := &m.members[i]
		n := &f.cycle.soon.nodes[member.Node]
		if free := n.totalMilli(); free > c.nodeFree {
			c.node, c.nodeFree = member.Node, free
		}
		for _, share := range member.GPUs {
			if share.GPU >= 0 && share.GPU < len(n.Milli) {
				c.gpuFree = max(c.gpuFree, int64(n.Milli[share.GPU]))
			}
		}
	}
	return c
}

// cheapestSet returns the better of two greedy choices of gangs without which a waiting one fits, or
// nil. The set is in the order in which they get their places. It reorders the candidates.
func (f *moveFinder) cheapestSet(w *waiter, candidates []*moveCandidate) (best []*moveCandidate) {
	if f.effortLeft <= 0 {
		return nil
	}
	f.effortLeft -= len(candidates) + len(f.cycle.soon.nodes)/32
	byVictim, victims := make(map[*victim]*moveCandidate, len(candidates)), make([]*victim, len(candidates))
	for _, order := range []func(a, b *moveCandidate) int{byEmptiestNode, byEmptiestGPU} {
		slices.SortFunc(candidates, order)
		for i, c := range candidates {
			victims[i], byVictim[&c.victim] = &c.victim, c
		}
		var set []*moveCandidate
		for _, v := range f.cycle.victims.takeEnough(w, victims) {
			set = append(set, byVictim[v])
		}
		if set == nil {
			break
		}
		if best == nil || cmp.Or(cmp.Compare(milliToMove(set), milliToMove(best)), cmp.Compare(workOf(set), workOf(best))) < 0 {
			best = set
		}
	}
	slices.SortFunc(best, func(a, b *moveCandidate) int { return largestFirst(a.gang, b.gang) })
	return best
}

func byEmptiestNode(a, b *moveCandidate) int {
	if order := cmp.Or(cmp.Compare(b.nodeFree, a.nodeFree), a.node-b.node); order != 0 {
		return order
	}
	return byEmptiestGPU(a, b)
}

func byEmptiestGPU(a, b *moveCandidate) int {
	if order := cmp.Or(cmp.Compare(b.gpuFree, a.gpuFree), cmp.Compare(a.victim.milli, b.victim.milli)); order != 0 {
		return order
	}
	return byLoss(&a.victim, &b.victim)
}

// milliToMove measures what some gangs lose, since each saves its work and then idles while it restarts.
// Each member counts as one more milli, so that those without GPUs lose something too.
func milliToMove(set []*moveCandidate) (sum int64) {
	for _, c := range set {
		sum += c.victim.milli + int64(len(c.victim.members))
	}
	return sum
}

// workOf is what some gangs would lose if their checkpoints failed.
func workOf(set []*moveCandidate) (sum float64) {
	for _, c := range set {
		sum += c.victim.loss
	}
	return sum
}
