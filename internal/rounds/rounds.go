// Package rounds chooses which jobs run on which GPU model in a round, so that over many rounds each
// gets its max-min fair share of time on each model. The scheduler and gangctl sim rounds both use it.
// It is pure.
//
// A job earns credit on a model at the rate of its share, and pays 1 for a round there. The most
// credit runs first.
package rounds

import (
	"container/heap"
	"fmt"
	"slices"
	"unique"

	"caravan/internal/rounds/maxmin"
)

// Idle is the model of a job that doesn't run.
const Idle = -1

// minShare is the size below which a share is only the solver's rounding error.
const minShare = 1e-12

// Job is one that takes turns. Models are given by their indexes.
type Job struct {
	// Size is what it holds while it runs, in the same unit as the models' capacities.
	Size   int
	Weight float64
	// Speed is by model, and 0 where it can't run. It must be above 0 on some model that has capacity.
	Speed []float64
	// Credit is by model. It starts at 0, and Choose changes it.
	Credit []float64
	// Model is the result of Choose, which leaves that of a Pinned job as it is.
	Model  int
	Pinned bool

	// class is the same for jobs of equal Size, Weight and Speed, which must not change once it is set.
	class unique.Handle[string]
	share []float64
}

// Allocate works out the jobs' shares. Call it before Choose whenever the jobs or the capacities have
// changed. With blind, it takes no model to be faster than another.
func Allocate(jobs []*Job, capacity []int, blind bool) {
	var classes []maxmin.Class
	position := map[unique.Handle[string]]int{}
	for _, j := range jobs {
		if j.class == (unique.Handle[string]{}) {
			j.class = unique.Make(fmt.Sprint(j.Size, j.Weight, j.Speed))
		}
		if _, known := position[j.class]; !known {
			position[j.class] = len(classes)
			classes = append(classes, maxmin.Class{GPUs: j.Size, Weight: j.Weight, Speed: j.Speed})
		}
		classes[position[j.class]].Jobs++
	}
	room := make([]float64, len(capacity))
	for model, size := range capacity {
		room[model] = float64(size)
	}
	solve := maxmin.Shares
	if blind {
		solve = maxmin.BlindShares
	}
	shares := solve(classes, room)
	for _, j := range jobs {
		j.share = shares[position[j.class]]
	}
}

// Chooser chooses the jobs of one round after another. Its zero value is ready for use.
type Chooser struct {
	// Place, unless it is nil, is asked before a job is given a model that has enough left, and may refuse.
	// A job may be given a faster model after a slower one.
	Place func(job, model int) bool

	candidates candidates
}

// Choose sets each job's Model for the coming round. Among equals the earlier job goes first.
//
// It returns what is left of each model and, if anything is, the jobs without a model, the most
// deserving first. The caller may give them what is left, for which they pay no credit.
func (c *Chooser) Choose(jobs []*Job, capacity []int) (free, waiting []int) {
	free, left := slices.Clone(capacity), 0
	for _, size := range free {
		left += size
	}
	// book gives a job a model if the sign is 1, and undoes that if it is -1.
	book := func(j *Job, model, sign int) {
		j.Model, free[model], left = model, free[model]-sign*j.Size, left-sign*j.Size
		if j.share[model] > minShare {
			j.Credit[model] -= float64(sign)
		}
	}
	fits := func(next candidate) bool {
		return jobs[next.job].Size <= free[next.model] && (c.Place == nil || c.Place(next.job, next.model))
	}
	c.listCandidates(jobs)
	for _, j := range jobs {
		if j.Pinned {
			book(j, j.Model, 1)
		} else {
			j.Model = Idle
		}
	}
	// Under load the GPUs run out before most candidates are reached, so a heap is cheaper than a sort.
	queue := c.candidates
	for heap.Init(&queue); left > 0 && len(queue) > 0; {
		heap.Pop(&queue)
		next := c.candidates[len(queue)]
		if j := jobs[next.job]; j.Model == Idle && fits(next) {
			book(j, next.model, 1)
		}
	}
	// Nobody earns credit on a model that nobody pays for, so a fast one could otherwise stay idle for ever.
	for i := len(c.candidates) - 1; i >= 0 && left > 0; i-- {
		next := c.candidates[i]
		if j := jobs[next.job]; j.Model != Idle && !j.Pinned && j.Speed[next.model] > j.Speed[j.Model] && fits(next) {
			book(j, j.Model, -1)
			book(j, next.model, 1)
		}
	}
	c.payOutCredit(jobs, len(capacity))
	if left > 0 {
		waiting = c.waiting(jobs)
	}
	return free, waiting
}

func (c *Chooser) listCandidates(jobs []*Job) {
	c.candidates = c.candidates[:0]
	for i, j := range jobs {
		for model, share := range j.share {
			if share > minShare {
				c.candidates = append(c.candidates, candidate{j.Credit[model] + share, i, model})
			}
		}
	}
}

// waiting may be called once all candidates have been popped.
func (c *Chooser) waiting(jobs []*Job) (waiting []int) {
	listed := make([]bool, len(jobs))
	for _, next := range slices.Backward(c.candidates) {
		if jobs[next.job].Model == Idle && !listed[next.job] {
			waiting, listed[next.job] = append(waiting, next.job), true
		}
	}
	return waiting
}

// payOutCredit hands out as much credit on each model as was paid there, in proportion to the shares.
// Shares can't always be met in whole jobs; were credit earned regardless, old jobs would
// pile it up and keep new ones waiting.
func (c *Chooser) payOutCredit(jobs []*Job, models int) {
	balance, shares := make([]float64, models), make([]float64, models)
	for _, next := range c.candidates {
		j := jobs[next.job]
		balance[next.model] += float64(j.Size) * j.Credit[next.model]
		shares[next.model] += float64(j.Size) * j.share[next.model]
	}
	for _, next := range c.candidates {
		j := jobs[next.job]
		j.Credit[next.model] -= j.share[next.model] * balance[next.model] / shares[next.model]
	}
}

// candidate is a job that could run on a model in this round. Both are given by their indexes.
type candidate struct {
	credit     float64
	job, model int
}

// candidates is a heap with the most credit on top, then the oldest job. Pop leaves the candidate just past the end.
type candidates []candidate

func (b candidates) Len() int      { return len(b) }
func (b candidates) Swap(i, j int) { b[i], b[j] = b[j], b[i] }
func (b *candidates) Push(x any)   { *b = append(*b, x.(candidate)) }
func (b *candidates) Pop() any     { *b = (*b)[:len(*b)-1]; return nil }

func (b candidates) Less(i, j int) bool {
	x, y := b[i], b[j]
	return x.credit > y.credit || x.credit == y.credit && (x.job < y.job || x.job == y.job && x.model < y.model)
}
