package sched

import "slices"

// A move stops a gang that can resume from a checkpoint, and starts it again in another place. It
// takes several decisions, and the caller carries it from one to the next:
//
//  1. A decision has a Stop of the kind Move or Turn, with the new place in To.
//  2. The caller stops the gang, and shows it as Stopping and then as Waiting, with that place in
//     MovingTo, with a KeepUntil, and without Former members. No other gang gets the place.
//  3. Once its old members have exited and the place is free, the gang is admitted, whoever waits
//     before it. If the place has been lost, with a node perhaps, the gang waits its usual turn for another.
//
// An Endless gang is only given a place that is free at once, and that is within its limits even
// while it holds both. So the caller may start a replacement there first. It then shows the old gang
// as Active, with all Members Leaving, and the replacement as a Waiting gang with MovingTo.

// Mobility says whether a gang may be moved.
type Mobility int

// The kinds of mobility.
const (
	// MovableByQueue leaves it to Queue.Movable.
	MovableByQueue Mobility = iota
	Movable
	Unmovable
)

// MoveConfig is how movable gangs are moved.
type MoveConfig struct {
	// MaxPerGang is the most moves of one gang. Turns in rounds don't count.
	MaxPerGang int
	// RestartCost is how long a gang is taken to make no progress for each move.
	RestartCost Seconds
}

// WalltimeUsed returns how much of its walltime a gang has used in an attempt that a Move or a Turn
// ends. The restart is free, but turns have no limit, so even the shortest must count for something.
func (c MoveConfig) WalltimeUsed(kind StopKind, ran Seconds) Seconds {
	if kind == Turn {
		return max(ran-c.RestartCost, ran/2)
	}
	return max(ran-c.RestartCost, 0)
}

// MayMove reports whether a gang is movable, by its own word or else by that of its queue.
func (c Config) MayMove(g *Gang) bool {
	for _, q := range c.withAncestors(g.Queue) {
		if q.Movable != nil {
			return g.mayMove(*q.Movable)
		}
	}
	return g.mayMove(false)
}

func (g *Gang) mayMove(byDefault bool) bool {
	return g.Mobility == Movable || g.Mobility == MovableByQueue && byDefault && !g.Protected
}

func (c Config) checkRounds(q Queue, report reporter) {
	switch {
	case !finiteAndNotNegative(q.RoundLength):
		report("", "the length of a round, %g seconds, must not be negative", q.RoundLength)
	case q.RoundLength > 0 && !slices.Contains(c.LeafQueues(), q.Name):
		report("", "it holds other queues, so it has no jobs to take turns: put the rounds block into those")
	}
}
