package sched

import (
	"cmp"
	"slices"

	"caravan/internal/rounds"
)

// round is the choice of who runs where next, among the gangs of one queue and priority that take
// turns. They share the room that they hold and the room that is free.
type round struct {
	tx     *transaction
	models []string
	// contenders is by age, and jobs has the job of each.
	contenders []*contender
	jobs       []*rounds.Job
	// capacity is in milli, by model.
	capacity []int
}

// contender is a gang in a round.
type contender struct {
	*waiter
	// running is nil for a gang that waits.
	running *movable
	// model is the one that it runs on, or rounds.Idle.
	model int
	// demands is by model.
	demands []*demand
	job     rounds.Job
}

// layout has the place of each contender that is to run in a round.
type layout map[*contender][]Member

func newRound(tx *transaction, contenders []*contender, turns map[string]Turns) *round {
	r := &round{tx: tx, models: tx.planner.cluster.models}
	free := tx.reservations.roomFor(forever).milliByModel()
	for _, model := range r.models {
		r.capacity = append(r.capacity, int(free[model]))
	}
	slices.SortFunc(contenders, func(a, b *contender) int { return byPriorityAndAge(a.Gang, b.Gang) })
	for _, c := range contenders {
		r.describe(c, turns[c.ID])
	}
	for _, c := range contenders {
		for model := range r.models {
			if c.job.Size > r.capacity[model] {
				c.job.Speed[model] = 0
			}
		}
		if slices.ContainsFunc(c.job.Speed, func(speed float64) bool { return speed > 0 }) {
			r.contenders, r.jobs = append(r.contenders, c), append(r.jobs, &c.job)
		} else if c.model != rounds.Idle {
			r.capacity[c.model] -= c.job.Size
		}
	}
	return r
}

// describe works out a contender's job, and adds what it holds to the capacity.
func (r *round) describe(c *contender, turns Turns) {
	tx, d := r.tx, r.tx.demandAfterStops(c.Gang)
	c.model, c.job = rounds.Idle, rounds.Job{Size: int(d.milli), Weight: 1}
	if m := c.running; m != nil {
		d, c.job.Size = m.sameSize(tx.cycle), int(milliOf(m.members))
		for model := range m.models(tx.cycle) {
			c.model = slices.Index(r.models, model)
			r.capacity[c.model] += c.job.Size
			c.job.Model, c.job.Pinned = c.model, m.movableFrom(tx.cycle) > tx.now
			break
		}
	}
	for _, model := range r.models {
		onModel, speed := tx.catalog.onModel(d, model), 0.0
		if d.levelErr == nil && (c.running == nil || c.model != rounds.Idle) && tx.empty.room().fits(onModel, c.queue.wholeBudget(c.Gang)) {
			speed = c.speedOn(model)
		}
		c.demands, c.job.Speed, c.job.Credit = append(c.demands, onModel), append(c.job.Speed, speed), append(c.job.Credit, turns.Credit[model])
	}
	if turns.Credit == nil && c.model != rounds.Idle {
		// It has started between two rounds, and pays for the part of one that it has had.
		c.job.Credit[c.model] = -min((tx.now-c.Started)/c.queue.roundLength, 1)
	}
}

// begin chooses the turns, and stops and starts the gangs accordingly.
//
// The choice first goes by the amounts of GPUs alone, as in gangctl sim rounds. If the chosen gangs
// then don't fit the nodes or their limits, it is made again with a place for each as it is chosen.
func (r *round) begin() {
	if len(r.jobs) == 0 {
		return
	}
	rounds.Allocate(r.jobs, r.capacity, false)
	var credits [][]float64
	for _, j := range r.jobs {
		credits = append(credits, slices.Clone(j.Credit))
	}
	r.choose(nil)
	places := r.layOutChosen()
	if places == nil {
		for i, j := range r.jobs {
			j.Credit = credits[i]
		}
		packed := r.chooseWithPlaces()
		if places = r.layOutChosen(); places == nil {
			places = packed
		}
	}
	r.tx.try(func() bool { return r.carryOut(places) })
}

// choose sets each job's model. GPUs that no share can use go to waiting gangs, each on the fastest model with room.
func (r *round) choose(place func(job, model int) bool) {
	free, waiting := (&rounds.Chooser{Place: place}).Choose(r.jobs, r.capacity)
	for _, i := range waiting {
		c := r.contenders[i]
		for _, model := range c.modelsBySpeed() {
			if c.job.Speed[model] > 0 && c.job.Size <= free[model] && (place == nil || place(i, model)) {
				c.job.Model, free[model] = model, free[model]-c.job.Size
				break
			}
		}
	}
}

// modelsBySpeed returns all models, the fastest first, and among equals the one that the gang has.
func (c *contender) modelsBySpeed() []int {
	models := newPositions(len(c.job.Speed))
	slices.SortStableFunc(models, func(a, b int) int {
		return cmp.Or(cmp.Compare(c.job.Speed[b], c.job.Speed[a]), trueFirst(a == c.model, b == c.model))
	})
	return models
}
