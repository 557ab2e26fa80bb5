package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"caravan/internal/suggest"
)

// The allocation policies.
const (
	FIFO   = "fifo"
	MaxMin = "max-min-fairness"
)

// Allocations lists the allocation policies.
func Allocations() []string { return []string{FIFO, MaxMin} }

// CheckAllocation returns an error, fit to show to a user, unless name is one of Allocations.
func CheckAllocation(name string) error {
	if slices.Contains(Allocations(), name) {
		return nil
	}
	return fmt.Errorf("unknown allocation policy %q; the nearest is %q", name, suggest.Nearest(name, Allocations()))
}

// policy decides which jobs run on which model. It gets the jobs in order of arrival.
type policy interface {
	// allocate is called before a round if a job has arrived or completed.
	allocate(active []*activeJob)
	// choose leaves each job's model set for the coming round, and overbooks none.
	choose(active []*activeJob)
}

func newPolicy(cfg Config, rng *rand.Rand) (policy, error) {
	if err := CheckAllocation(cfg.Allocation); err != nil {
		return nil, err
	}
	p := modelPicker{cfg.Models, cfg.Blind, rng}
	if cfg.Allocation == FIFO {
		return &fifo{p}, nil
	}
	return &fairness{modelPicker: p}, nil
}

// modelPicker finds a model for one job.
type modelPicker struct {
	models []Model
	blind  bool
	rng    *rand.Rand
}

func (p modelPicker) allFree() []int {
	free := make([]int, len(p.models))
	for j, m := range p.models {
		free[j] = m.GPUs
	}
	return free
}

// expectedSpeed is the speed to plan with: a job larger than a server is always spread.
func (p modelPicker) expectedSpeed(t *activeJob, model int) float64 {
	if t.GPUs > p.models[model].PerServer {
		return t.SpreadSpeed[model]
	}
	return t.Speed[model]
}

// assign books the fastest model that has room or, when blind, a random one, unless the job
// can stay where it was at no loss that the policy knows of. It reports whether any had room.
func (p modelPicker) assign(t *activeJob, free []int) bool {
	t.model = idle
	seen, best := 0, 0.0
	for j, room := range free {
		if room < t.GPUs || t.Speed[j] == 0 {
			continue
		}
		seen++
		switch speed := p.expectedSpeed(t, j); {
		case p.blind:
			if j == t.lastModel || (t.model == idle || t.model != t.lastModel) && p.rng.IntN(seen) == 0 {
				t.model = j
			}
		case speed > best || speed == best && j == t.lastModel:
			t.model, best = j, speed
		}
	}
	if t.model != idle {
		free[t.model] -= t.GPUs
	}
	return t.model != idle
}

// fifo starts jobs in order of arrival, and none passes one that doesn't fit. When blind, a job
// keeps its model. When aware, the oldest jobs move to faster models as those come free.
type fifo struct{ modelPicker }

func (f *fifo) allocate(active []*activeJob) {
	free, blocked := f.allFree(), false
	for _, t := range active {
		t.model = idle
		blocked = blocked || !f.assign(t, free)
	}
}

func (*fifo) choose([]*activeJob) {}
