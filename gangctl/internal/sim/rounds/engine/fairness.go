package engine

import (
	"container/heap"
	"fmt"
	"slices"

	"caravan/gangctl/internal/sim/rounds/maxmin"
)

// fairness gives each job its max-min fair share of time on each model. A job earns credit on a
// model at the rate of its share and pays 1 for a round there; the most credit runs first.
type fairness struct {
	modelPicker
	classes    map[string]int
	candidates candidates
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

// minShare is the size below which a share is only the solver's rounding error.
const minShare = 1e-12

func (f *fairness) allocate(active []*activeJob) {
	var classes []maxmin.Class
	position := map[int]int{}
	for _, t := range active {
		if t.credit == nil {
			f.assignClass(t)
		}
		if _, ok := position[t.class]; !ok {
			position[t.class] = len(classes)
			classes = append(classes, f.classOf(t))
		}
		classes[position[t.class]].Jobs++
	}
	gpus := make([]float64, len(f.models))
	for j, m := range f.models {
		gpus[j] = float64(m.GPUs)
	}
	solve := maxmin.Shares
	if f.blind {
		solve = maxmin.BlindShares
	}
	shares := solve(classes, gpus)
	for _, t := range active {
		t.share = shares[position[t.class]]
	}
}

func (f *fairness) assignClass(t *activeJob) {
	key := fmt.Sprint(f.classOf(t))
	if _, ok := f.classes[key]; !ok {
		f.classes[key] = len(f.classes)
	}
	t.class, t.credit = f.classes[key], make([]float64, len(f.models))
}

func (f *fairness) classOf(t *activeJob) maxmin.Class {
	c := maxmin.Class{GPUs: t.GPUs, Weight: t.Weight, Speed: make([]float64, len(f.models))}
	for j := range c.Speed {
		c.Speed[j] = f.expectedSpeed(t, j)
		if f.blind && c.Speed[j] > 0 {
			c.Speed[j] = 1
		}
	}
	return c
}

func (f *fairness) choose(active []*activeJob) {
	f.candidates = f.candidates[:0]
	for i, t := range active {
		t.model = idle
		for j, share := range t.share {
			if share > minShare {
				f.candidates = append(f.candidates, candidate{t.credit[j] + share, i, j})
			}
		}
	}
	free, left := f.allFree(), 0
	for _, n := range free {
		left += n
	}
	// Under load the GPUs run out before most candidates are reached, so a heap is cheaper than a sort.
	queue := f.candidates
	for heap.Init(&queue); left > 0 && len(queue) > 0; {
		heap.Pop(&queue)
		b := f.candidates[len(queue)]
		if t := active[b.job]; t.model == idle && t.GPUs <= free[b.model] {
			t.model = b.model
			t.credit[b.model]--
			free[b.model], left = free[b.model]-t.GPUs, left-t.GPUs
		}
	}
	f.payOutCredit(active)
	// GPUs that no share could use go to waiting jobs, which pay no credit for them.
	for _, b := range slices.Backward(f.candidates) {
		if t := active[b.job]; left > 0 && t.model == idle && f.assign(t, free) {
			left -= t.GPUs
		}
	}
}

// payOutCredit hands out as much credit on each model as was paid there, in proportion to the shares.
// Shares can't always be met in whole jobs; were credit earned regardless, old jobs would
// pile it up and keep new ones waiting.
func (f *fairness) payOutCredit(active []*activeJob) {
	balance, shares := make([]float64, len(f.models)), make([]float64, len(f.models))
	for _, b := range f.candidates {
		t := active[b.job]
		balance[b.model] += float64(t.GPUs) * t.credit[b.model]
		shares[b.model] += float64(t.GPUs) * t.share[b.model]
	}
	for _, b := range f.candidates {
		t := active[b.job]
		t.credit[b.model] -= t.share[b.model] * balance[b.model] / shares[b.model]
	}
}
