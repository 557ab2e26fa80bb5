// Package engine simulates a cluster that hands out its GPUs anew in every round. It is pure.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"caravan/internal/rounds"
)

// Run simulates jobs, which may come in any order, until the measured ones have completed.
// Every job must have a speed on some model with enough GPUs for it.
//
// A round ends when its time is up or all of its jobs have completed, and an empty cluster
// starts one at the next arrival. GPUs that come free within a round idle until its end.
func Run(ctx context.Context, cfg Config, jobs []Job) (Result, error) {
	s, err := newSim(cfg, jobs)
	if err != nil {
		return Result{}, err
	}
	for s.unfinished > 0 {
		if err := ctx.Err(); err != nil {
			return Result{}, err
		}
		s.addArrivals()
		if s.changed {
			s.policy.allocate(s.active)
			s.changed = false
		}
		s.policy.choose(s.active)
		if err := s.servers.place(s.active); err != nil {
			return Result{}, err
		}
		s.result.Rounds++
		if s.result.Rounds > MaxRounds {
			return Result{}, fmt.Errorf("not finished within the limit of %d rounds; try longer rounds", MaxRounds)
		}
		s.advance()
	}
	return s.result, nil
}

// idle is the model of a job that doesn't run.
const idle = rounds.Idle

// activeJob is a job with its state in this run.
type activeJob struct {
	*Job
	// row is the job's index among those given to Run.
	row       int
	stepsLeft float64
	// model is where the job runs in this round, and lastModel where it ran in the one before.
	model, lastModel int
	booked           bookedGPUs
	// moved says that the job is not on the GPUs that it had in the round before.
	moved   bool
	started bool
	// restartSecondsLeft is the part of a restart's cost that has yet to pass before the job makes progress.
	restartSecondsLeft float64
	// turns belongs to max-min fairness.
	turns *rounds.Job
}

type sim struct {
	Config
	policy  policy
	servers *servers
	// future and active are in order of arrival.
	future, active []*activeJob
	// changed says that a job has arrived or completed since the last allocation.
	changed    bool
	unfinished int
	now        float64
	result     Result
}

func newSim(cfg Config, jobs []Job) (*sim, error) {
	s := &sim{Config: cfg, unfinished: cfg.MeasureTo - cfg.MeasureFrom}
	var err error
	if s.policy, err = newPolicy(cfg, rand.New(rand.NewPCG(cfg.Seed, 1))); err != nil {
		return nil, err
	}
	if s.servers, err = newServers(cfg, jobs); err != nil {
		return nil, err
	}
	s.result.Completions = make([]float64, len(jobs))
	for row := range jobs {
		s.result.Completions[row] = math.NaN()
		s.future = append(s.future, &activeJob{Job: &jobs[row], row: row, stepsLeft: jobs[row].Steps, model: idle, lastModel: idle})
	}
	slices.SortStableFunc(s.future, func(a, b *activeJob) int { return cmp.Compare(a.Arrival, b.Arrival) })
	return s, nil
}

func (s *sim) addArrivals() {
	if len(s.active) == 0 {
		s.now = max(s.now, s.future[0].Arrival)
	}
	for len(s.future) > 0 && s.future[0].Arrival <= s.now {
		s.active = append(s.active, s.future[0])
		s.future = s.future[1:]
		s.changed = true
	}
}

func (s *sim) advance() {
	length := 0.0
	s.active = slices.DeleteFunc(s.active, func(t *activeJob) bool {
		t.lastModel = t.model
		if t.model == idle {
			return false
		}
		held, done := s.runRound(t)
		length = max(length, held)
		if done {
			s.complete(t, s.now+held)
		}
		return done
	})
	s.now += length
	s.result.End = s.now
}

// runRound runs a job for a round, and returns how long it held its GPUs.
func (s *sim) runRound(t *activeJob) (held float64, done bool) {
	if t.moved && t.started {
		t.restartSecondsLeft = s.RestartCost
		s.result.Restarts++
	}
	t.started = true
	speed := t.Speed[t.model]
	if t.booked.spread() {
		speed = t.SpreadSpeed[t.model]
	}
	const rounding = 1e-9 // Without it, a job of exactly n rounds could wait for one more.
	need := t.restartSecondsLeft + t.stepsLeft/speed
	held, done = min(need, s.Round), need <= s.Round*(1+rounding)
	lost := min(t.restartSecondsLeft, held)
	t.restartSecondsLeft, t.stepsLeft = t.restartSecondsLeft-lost, t.stepsLeft-(held-lost)*speed

	s.result.GPUSeconds += held * float64(t.GPUs)
	if t.booked.spread() {
		s.result.SpreadGPUSeconds += held * float64(t.GPUs)
	}
	return held, done
}

func (s *sim) complete(t *activeJob, at float64) {
	s.servers.release(t)
	s.result.Completions[t.row], s.changed = at, true
	if s.MeasureFrom <= t.row && t.row < s.MeasureTo {
		s.unfinished--
	}
}
