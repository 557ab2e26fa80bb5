package sched

import (
	"cmp"
	"math"
	"slices"
)

const (
	// maxMoveAttempts bounds the sets of gangs that are tried out for one waiting gang, and
	// maxMoveAlternatives those of them that work and are compared.
	maxMoveAttempts     = 8
	maxMoveAlternatives = 3
)

// consolidate moves gangs out of the way of a waiting one, if all of them get new places and it then fits.
func consolidate(tx *transaction, w *waiter) bool {
	if !w.mayStopOthers() {
		return false
	}
	defer tx.planAfterStops(w)()
	if !tx.moveFinder.mayHelp(w) {
		return false
	}
	candidates := tx.moveFinder.candidates(w)
	moves := chooseMoves(tx, w, candidates)
	tooYoung := func(c *moveCandidate) bool { return c.movableFrom(tx.cycle) > tx.now }
	if slices.ContainsFunc(moves, tooYoung) {
		for _, c := range candidates {
			tx.wakeAt(c.movableFrom(tx.cycle))
		}
		moves = chooseMoves(tx, w, slices.DeleteFunc(candidates, tooYoung))
		w.awaitsMoves = moves == nil
	}
	if moves == nil {
		tx.moveFinder.noteFailure(w)
		return false
	}
	if _, ok := carryOutMoves(tx, w, moves); !ok {
		return false
	}
	leaveWaiting(tx, w)
	return true
}

// chooseMoves returns the gangs to move, or nil, and changes nothing. Those of the fewest GPUs lose
// the least. Among equals it takes the set that leaves the least fragmentation.
func chooseMoves(tx *transaction, w *waiter, candidates []*moveCandidate) (best []*moveCandidate) {
	candidates = slices.Clone(candidates)
	var bestFragmentation float64
	for attempt, found := 0, 0; attempt < maxMoveAttempts && found < maxMoveAlternatives; attempt++ {
		set := tx.moveFinder.cheapestSet(w, candidates)
		if set == nil || best != nil && milliToMove(set) > milliToMove(best) {
			break
		}
		// The next attempt does without the gang that has found no place, or else without the first.
		ruledOut := set[0]
		tx.try(func() bool {
			changed := newSoonChanges(tx)
			if stuck, ok := carryOutMoves(tx, w, set); !ok {
				ruledOut = cmp.Or(stuck, ruledOut)
				return false
			}
			found++
			fragmentation := changed.addedFragmentation()
			if best == nil || cmp.Or(cmp.Compare(milliToMove(set), milliToMove(best)), cmp.Compare(fragmentation, bestFragmentation),
				cmp.Compare(workOf(set), workOf(best))) < 0 {
				best, bestFragmentation = set, fragmentation
			}
			return false
		})
		candidates = slices.DeleteFunc(candidates, func(c *moveCandidate) bool { return c == ruledOut })
	}
	return best
}

// carryOutMoves stops some gangs, promises a waiting one their room, and gives each a new place. If it
// fails it returns the gang that has found none, if that is the cause, and the caller must roll back.
func carryOutMoves(tx *transaction, w *waiter, set []*moveCandidate) (stuck *moveCandidate, ok bool) {
	for _, c := range set {
		tx.vacate(c.occupant, Stop{Kind: Move, For: w.ID, Reason: "moved to make room for " + w.nameFor(c.gang)})
	}
	save(tx, &w.hasVictims)
	w.hasVictims = true
	members := tx.soon.plan(w.requestSoon())
	if members == nil {
		return nil, false
	}
	tx.promise(w, members)
	for _, c := range set {
		if !tx.relocate(c.movable, c.asWaiter(tx.cycle).demand, true) {
			return c, false
		}
	}
	return nil, true
}

// soonChanges compares the room of soon with what it was at some point of a transaction.
type soonChanges struct {
	tx *transaction
	// from is the number of nodes that had been saved by then.
	from int
}

func newSoonChanges(tx *transaction) soonChanges { return soonChanges{tx, len(tx.savedNodes)} }

// addedFragmentation returns the milli that the changes have made useless, as the placement policy's
// workload has it. It is rounded, so that the order of the sum can't tell equal results apart.
func (s soonChanges) addedFragmentation() float64 {
	tx, sum, seen := s.tx, 0.0, map[int]bool{}
	cluster := tx.free.policyCluster()
	fragmented := func(node int, n *nodeState) float64 {
		cluster.SetFree(node, n.CPU, n.Memory, n.Milli)
		return cluster.NodeFragmentation(node).Fragmented
	}
	for i := range tx.savedNodes[s.from:] {
		if saved := &tx.savedNodes[s.from+i]; saved.room == tx.soon && !seen[saved.node] {
			seen[saved.node] = true
			sum += fragmented(saved.node, &tx.soon.nodes[saved.node]) - fragmented(saved.node, &saved.before)
			// The cluster must go on showing the free room.
			fragmented(saved.node, &tx.free.nodes[saved.node])
		}
	}
	return math.Round(sum)
}
