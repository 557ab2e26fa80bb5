package sched

import (
	"cmp"
	"maps"
	"slices"

	"caravan/internal/rounds"
)

// Rounds is what the scheduler remembers of the turns that gangs have had. The zero value has none.
// It is never changed, so decisions may share it.
type Rounds struct {
	// Next is when each queue's next round begins.
	Next map[string]Seconds
	// Turns is by gang.
	Turns map[string]Turns
}

// Turns is what one gang is owed.
type Turns struct {
	// Credit is by GPU model, as package rounds counts it.
	Credit map[string]float64
	// Model is the one that it has been promised room on in the latest round, or "".
	Model string
}

// takesTurns reports whether a movable gang is in its queue's rounds.
func takesTurns(g *Gang, q *queue) bool {
	return q.roundLength > 0 && !g.Endless && g.largestMember() > 0
}

func (m *movable) takesTurns() bool { return takesTurns(m.gang, m.queue) }

// roundKeeper begins the rounds that are due in one decision.
type roundKeeper struct {
	// running and waiting have the gangs that take turns, by queue, until that queue's round is dealt with.
	running map[*queue][]*movable
	waiting map[*queue][]*waiter
	// memory becomes Decision.Rounds.
	memory Rounds
	last   Rounds
	// ownsTurns is whether memory.Turns is a copy, which may be changed.
	ownsTurns bool
	gangs     []*Gang
}

// newRoundKeeper returns nil if no queue has rounds.
func newRoundKeeper(c *cycle, snapshot *Snapshot, list *waitingList) *roundKeeper {
	if !slices.ContainsFunc(c.config.Queues, func(q Queue) bool { return q.RoundLength > 0 }) {
		return nil
	}
	k := &roundKeeper{
		running: map[*queue][]*movable{}, waiting: map[*queue][]*waiter{}, gangs: snapshot.Gangs,
		last: snapshot.Rounds, memory: Rounds{Next: map[string]Seconds{}, Turns: snapshot.Rounds.Turns},
	}
	for _, m := range c.movables.list() {
		if m.takesTurns() {
			k.running[m.queue] = append(k.running[m.queue], m)
		}
	}
	for _, w := range list.ready {
		if !takesTurns(w.Gang, w.queue) || !c.movables.mayMove(w.Gang, w.queue) {
			continue
		}
		w.inRounds = true
		switch model := k.last.Turns[w.ID].Model; {
		case w.hasVictims && model != "":
			// It must not take the room that another gang was promised on another model.
			if d := c.catalog.onModel(w.demand, model); c.soon.mayFit(d, noLimits) {
				w.demand = d
			}
		case !w.hasVictims && !w.NoPreempt && !w.DefersPreemption && c.restarts.byGang[w.Gang] == nil:
			k.waiting[w.queue] = append(k.waiting[w.queue], w)
		}
	}
	k.keepTime(c)
	return k
}

// keepTime sets when the next round of each queue begins that has movable gangs, in whatever phase.
func (k *roundKeeper) keepTime(c *cycle) {
	for _, g := range k.gangs {
		q := c.queues.named(g.Queue)
		if _, known := k.memory.Next[q.name]; known || !takesTurns(g, q) {
			continue
		}
		if next, running := k.last.Next[q.name]; running || c.movables.mayMove(g, q) {
			k.memory.Next[q.name] = min(cmp.Or(next, forever), c.now+q.roundLength)
			c.wakeAt(k.memory.Next[q.name])
		}
	}
}

// before begins a round that is due when the first of its waiting gangs is to have its turn. So the
// gangs before that one in line get their room, and their reservations hold.
func (k *roundKeeper) before(tx *transaction, w *waiter) {
	if k != nil && w.inRounds && !w.hasVictims {
		k.beginIfDue(tx, w.queue)
	}
}

// finish begins the other rounds that are due, and returns what to remember.
func (k *roundKeeper) finish(tx *transaction) Rounds {
	if k == nil {
		return Rounds{}
	}
	for _, name := range slices.Sorted(maps.Keys(k.memory.Next)) {
		k.beginIfDue(tx, tx.queues.named(name))
	}
	if len(k.memory.Next) == 0 {
		return Rounds{}
	}
	return k.memory
}

func (k *roundKeeper) beginIfDue(tx *transaction, q *queue) {
	if next, known := k.memory.Next[q.name]; !known || next > tx.now {
		return
	}
	k.memory.Next[q.name] = tx.now + q.roundLength
	tx.wakeAt(k.memory.Next[q.name])
	if q.blockedWithoutPromise() {
		return
	}
	k.copyTurns()
	// A higher priority preempts a lower one, so only equals can take turns.
	byPriority := map[int][]*contender{}
	for _, m := range k.running[q] {
		if m.untouched() {
			byPriority[m.gang.Priority] = append(byPriority[m.gang.Priority], &contender{waiter: m.asWaiter(tx.cycle), running: m})
		}
	}
	for _, w := range k.waiting[q] {
		byPriority[w.Priority] = append(byPriority[w.Priority], &contender{waiter: w})
	}
	for _, priority := range slices.Backward(slices.Sorted(maps.Keys(byPriority))) {
		r := newRound(tx, byPriority[priority], k.memory.Turns)
		r.begin()
		tx.commit()
		for _, c := range r.contenders {
			k.memory.Turns[c.ID] = r.turnsOf(c)
		}
	}
}

// copyTurns also forgets the gangs that have ended.
func (k *roundKeeper) copyTurns() {
	if k.ownsTurns {
		return
	}
	k.memory.Turns, k.ownsTurns = map[string]Turns{}, true
	for _, g := range k.gangs {
		if turns, known := k.last.Turns[g.ID]; known {
			k.memory.Turns[g.ID] = turns
		}
	}
}

func (r *round) turnsOf(c *contender) Turns {
	turns := Turns{Credit: map[string]float64{}}
	for i, model := range r.models {
		turns.Credit[model] = c.job.Credit[i]
	}
	if c.running == nil && c.job.Model != rounds.Idle {
		turns.Model = r.models[c.job.Model]
	}
	return turns
}

// onModel returns a demand that is kept to one GPU model.
func (c *catalog) onModel(d *demand, model string) *demand {
	return c.onModels(d, func(other string) bool { return other == model })
}
