package sched

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
)

// moveToFasterModels gives the GPUs that no waiting gang took to the movable gangs that are faster on them.
func moveToFasterModels(tx *transaction) {
	if len(tx.planner.cluster.models) < 2 {
		return
	}
	free := sync.OnceValue(tx.free.milliByModel)
	var gains []speedGain
	for _, m := range tx.movables.list() {
		if len(m.gang.Throughput) == 0 || !m.hasMovesLeft(tx.cycle) || m.takesTurns() || m.queue.blockedBy() != nil {
			continue
		}
		speed := m.speed(tx.cycle)
		for _, model := range tx.planner.cluster.models {
			if faster := m.gang.Throughput[model]; faster > speed && free()[model] > 0 {
				gains = append(gains, speedGain{m, model, speed, faster})
			}
		}
	}
	slices.SortFunc(gains, func(a, b speedGain) int {
		return cmp.Or(cmp.Compare(b.to*a.from, a.to*b.from), byPriorityAndAge(a.gang, b.gang), cmp.Compare(a.model, b.model))
	})
	full := map[fullModel]bool{}
	for _, gain := range gains {
		if !gain.intact() {
			continue
		}
		from := gain.repaysFrom(tx.cycle)
		tx.wakeAt(from)
		key := fullModel{gain.asWaiter(tx.cycle).demand, gain.queue, gain.gang.Owner, gain.model}
		if from <= tx.now && !full[key] {
			full[key] = !tx.try(func() bool { return gain.move(tx) })
		}
	}
}

// fullModel stands for the gangs that have found no room on a model.
type fullModel struct {
	demand       *demand
	queue        *queue
	owner, model string
}

// speedGain is what a gang would gain on another model.
type speedGain struct {
	*movable
	model    string
	from, to float64
}

// repaysFrom returns when a move is first allowed and saves more time than it costs, or forever. A
// gang is taken to run until its walltime or, without one, for as long again as it has so far.
func (g speedGain) repaysFrom(c *cycle) Seconds {
	breakEven := c.config.Moves.RestartCost * g.to / (g.to - g.from)
	switch from := g.movableFrom(c); {
	case g.neverEnds():
		return from
	case g.end == forever:
		return max(from, g.gang.Started+breakEven)
	case g.end-max(from, c.now) > breakEven:
		return from
	}
	return forever
}

func (g speedGain) move(tx *transaction) bool {
	d := tx.catalog.onModels(g.asWaiter(tx.cycle).demand, func(model string) bool {
		return model == g.model || g.gang.MixModels && g.gang.speedOn(model) >= g.to
	})
	if !tx.free.mayFit(d, noLimits) {
		return false
	}
	tx.vacate(g.occupant, Stop{Kind: Move, Reason: fmt.Sprintf("moved to %s, where it is %.3g times as fast", g.model, g.to/g.from)})
	return tx.relocate(g.movable, d, false)
}
