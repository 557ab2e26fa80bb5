package rounds

import (
	"cmp"
	"context"
	"fmt"
	"runtime"

	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/sim/rounds/engine"
)

// setting is a point of a sweep, which is run once for each seed. It has a Rate or a Load.
type setting struct {
	Allocation string  `json:"allocation"`
	Blind      bool    `json:"blind"`
	Placement  string  `json:"placement"`
	Rate       float64 `json:"jobs_per_hour,omitempty"`
	Load       float64 `json:"load,omitempty"`
}

// simulation is one run.
type simulation struct {
	setting
	Seed uint64 `json:"seed"`
	metrics
	// arrivals and completions are by row, and are kept only for -completions.
	arrivals, completions []float64
}

// runs lists the sweep, with the seeds of one setting next to each other.
func (o *options) runs() []*simulation {
	var runs []*simulation
	for _, point := range o.points() {
		for _, s := range o.policies() {
			if o.trace == "" {
				s.Rate = point
			} else {
				s.Load = point
			}
			for i := range o.seeds {
				runs = append(runs, &simulation{setting: s, Seed: o.seed + uint64(i)})
			}
		}
	}
	return runs
}

func (o *options) policies() []setting {
	var all []setting
	for _, allocation := range o.allocations {
		for _, placement := range o.placements {
			for _, blind := range o.blindValues() {
				all = append(all, setting{Allocation: allocation, Blind: blind, Placement: placement})
			}
		}
	}
	return all
}

func (in *input) simulateAll(ctx context.Context, runs []*simulation) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, r := range runs {
		group.Go(func() error { return in.simulate(ctx, r) })
	}
	return group.Wait()
}

func (in *input) simulate(ctx context.Context, r *simulation) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	jobs, scaled, err := in.jobsOf(r)
	if err != nil {
		return err
	}
	if in.measureTo > len(jobs) {
		return fmt.Errorf("-measure ends at %d, but there are only %d jobs", in.measureTo, len(jobs))
	}
	cfg := engine.Config{
		Models: in.models, Allocation: r.Allocation, Blind: r.Blind, Placement: r.Placement,
		Round: in.round, RestartCost: in.restartCost, MeasureFrom: in.measureFrom, MeasureTo: cmp.Or(in.measureTo, len(jobs)), Seed: r.Seed,
	}
	result, err := engine.Run(ctx, cfg, jobs)
	if err != nil {
		return err
	}
	r.metrics = measure(cfg, jobs, result)
	r.ScaledJobs = float64(scaled)
	if in.completions != "" {
		r.completions = result.Completions
		for _, job := range jobs {
			r.arrivals = append(r.arrivals, job.Arrival)
		}
	}
	return nil
}
