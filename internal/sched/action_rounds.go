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
	// due has the gangs of each round that has yet to begin.
	due map[circle][]*contender
	// memory becomes Decision.Rounds.
	memory Rounds
}

// circle is the gangs that take turns with each other. A higher priority would preempt a lower one.
type circle struct {
	queue    *queue
	priority int
}

// newRoundKeeper returns nil if no gang takes turns.
func newRoundKeeper(c *cycle, snapshot *Snapshot, list *waitingList) *roundKeeper {
	if !slices.ContainsFunc(c.config.Queues, func(q Queue) bool { return q.RoundLength > 0 }) {
		return nil
	}
	k := &roundKeeper{due: map[circle][]*contender{}, memory: Rounds{Next: map[string]Seconds{}, Turns: snapshot.Rounds.Turns}}
	isDue := k.keepTime(c, snapshot)
	if len(k.memory.Next) == 0 {
		return nil
	}
	add := func(each *contender) {
		key := circle{each.queue, each.Priority}
		k.due[key] = append(k.due[key], each)
	}
	for _, m := range c.movables.list() {
		if isDue[m.queue] && m.takesTurns() && m.intact() {
			add(&contender{waiter: m.asWaiter(c), running: m})
		}
	}
	for _, w := range list.ready {
		w.inRounds = takesTurns(w.Gang, w.queue) && w.mayMove(w.queue.movable)
		switch model := k.memory.Turns[w.ID].Model; {
		case !w.inRounds:
		case w.hasVictims && model != "":
			// It must not take the room that another gang was promised on another model.
			if d := c.catalog.onModel(w.demand, model); c.soon.mayFit(d, noLimits) {
				w.demand = d
			}
		case isDue[w.queue] && !w.hasVictims && !w.NoPreempt && !w.DefersPreemption && c.restarts.byGang[w.Gang] == nil:
			add(&contender{waiter: w})
		}
	}
	if len(k.due) > 0 {
		k.copyTurns(snapshot.Gangs)
	}
	return k
}

// keepTime sets when the next round of each queue begins that has movable gangs, in whatever phase. It
// returns the queues in which one begins now.
func (k *roundKeeper) keepTime(c *cycle, snapshot *Snapshot) (isDue map[*queue]bool) {
	isDue = map[*queue]bool{}
	for _, g := range snapshot.Gangs {
		q := c.queues.named(g.Queue)
		if _, set := k.memory.Next[q.name]; set || !takesTurns(g, q) {
			continue
		}
		next, hasRounds := snapshot.Rounds.Next[q.name]
		if !hasRounds && !g.mayMove(q.movable) {
			continue
		}
		isDue[q] = hasRounds && next <= c.now
		if !hasRounds || isDue[q] {
			next = forever
		}
		k.memory.Next[q.name] = min(next, c.now+q.roundLength)
	}
	return isDue
}

// copyTurns lets the memory be changed, and forgets the gangs that have ended.
func (k *roundKeeper) copyTurns(gangs []*Gang) {
	last := k.memory.Turns
	k.memory.Turns = map[string]Turns{}
	for _, g := range gangs {
		if turns, known := last[g.ID]; known {
			k.memory.Turns[g.ID] = turns
		}
	}
}

// before begins a round that is due when the first of its waiting gangs is to have its turn. So the
// gangs before that one in line get their room, and their reservations hold.
func (k *roundKeeper) before(tx *transaction, w *waiter) {
	if k != nil && w.inRounds && !w.hasVictims {
		k.begin(tx, circle{w.queue, w.Priority})
	}
}

// finish begins the other rounds that are due, and returns what to remember.
func (k *roundKeeper) finish(tx *transaction) Rounds {
	if k == nil {
		return Rounds{}
	}
	for _, key := range slices.SortedFunc(maps.Keys(k.due), func(a, b circle) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.queue.name, b.queue.name))
	}) {
		k.begin(tx, key)
	}
	// Where none of a queue's gangs has room, the next round would change nothing.
	for _, o := range tx.occupants.all {
		if o.queue.roundLength > 0 {
			tx.wakeAt(k.memory.Next[o.queue.name])
		}
	}
	return k.memory
}

func (k *roundKeeper) begin(tx *transaction, key circle) {
	contenders := slices.DeleteFunc(k.due[key], func(c *contender) bool { return c.running != nil && !c.running.intact() })
	delete(k.due, key)
	if len(contenders) == 0 || key.queue.blockedWithoutPromise() {
		return
	}
	r := newRound(tx, contenders, k.memory.Turns)
	r.begin()
	tx.commit()
	for _, c := range r.contenders {
		k.memory.Turns[c.ID] = r.turnsOf(c)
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
