package rounds

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/sim/files"
	"caravan/gangctl/internal/sim/plot"
	"caravan/gangctl/internal/sim/rounds/engine"
	"caravan/gangctl/internal/sim/rounds/gavel"
	"caravan/internal/placement"
	"caravan/internal/timespan"
)

const maxRuns = 10_000

type options struct {
	trace, throughputs, cluster, perServer string
	allocations, placements                []string
	blind, compare                         bool
	round, restartCost                     float64

	rates, loads           []float64
	jobs                   int
	multiGPU               bool
	reference              string
	measureFrom, measureTo int
	seed                   uint64
	seeds                  int

	completions, plot string
	json              bool
}

func declareFlags(f *flag.FlagSet) *options {
	o := &options{allocations: []string{engine.MaxMin}, placements: []string{placement.Default}}
	f.StringVar(&o.trace, "trace", "", "Gavel trace `file`, of 7 or 10 columns")
	f.StringVar(&o.throughputs, "throughputs", "", "throughput table, a JSON `file`")
	f.StringVar(&o.cluster, "cluster", "", "`GPUs` of each model, such as v100=36,k80=36")
	f.StringVar(&o.perServer, "gpus-per-server", strconv.Itoa(defaultPerServer), "`GPUs` in a server, such as 4 or v100=8,k80=4")
	f.Func("allocation", "`list` of "+strings.Join(engine.Allocations(), ", ")+" (default "+engine.MaxMin+")", names(&o.allocations))
	f.Func("placement", "`list` of "+strings.Join(placement.Policies(), ", ")+" (default "+placement.Default+")", names(&o.placements))
	f.BoolVar(&o.blind, "blind", false, "hide the throughputs from the allocation policy")
	f.BoolVar(&o.compare, "compare", false, "run both aware and blind")
	f.Func("round", "length of a round, in `seconds` or such as 6m (default 360)", seconds(&o.round, 360))
	f.Func("restart-cost", "`seconds` that a job loses when it resumes or moves (default 0)", seconds(&o.restartCost, 0))
	f.Func("load", "`list` of factors by which the trace's jobs arrive faster (default 1)", numbers(&o.loads))
	f.Func("rate", "generate jobs, at each of a `list` of arrivals an hour", numbers(&o.rates))
	f.IntVar(&o.jobs, "jobs", 0, "`number` of jobs to generate (default 1000, or with -measure 10 times its end)")
	f.BoolVar(&o.multiGPU, "multi-gpu", false, "generate jobs of 2, 4 and 8 GPUs too")
	f.StringVar(&o.reference, "reference", "", "`model` on which generated jobs take the time drawn for them (default v100, or else the cluster's first)")
	f.Func("measure", "measure the rows `FROM:TO`, from 0 and without TO, and stop when they have completed", o.setMeasuredRange)
	f.Uint64Var(&o.seed, "seed", 0, "the first `seed`")
	f.IntVar(&o.seeds, "seeds", 1, "`number` of seeds to run")
	f.StringVar(&o.completions, "completions", "", "write job,arrival,completion to a CSV `file`")
	f.StringVar(&o.plot, "plot", "", "draw the sweep in an .svg or .png `file`")
	f.BoolVar(&o.json, "json", false, "print JSON")
	return o
}

func (o *options) check() error {
	var errs []error
	refuse := func(bad bool, format string, args ...any) {
		if bad {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	traced := o.trace != ""
	refuse(traced == (o.rates != nil), "give either -trace FILE, or -rate to generate jobs")
	refuse(o.throughputs == "", "-throughputs FILE is required")
	refuse(o.cluster == "", "-cluster is required, such as -cluster v100=36,k80=36")
	refuse(traced && (o.jobs != 0 || o.multiGPU || o.reference != ""), "-jobs, -multi-gpu and -reference are for generated jobs, not for -trace")
	refuse(!traced && o.loads != nil, "-load is for -trace; generated jobs have -rate")
	refuse(o.jobs < 0 || o.jobs > gavel.MaxJobs, "-jobs must be from 1 to %d, not %d", gavel.MaxJobs, o.jobs)
	refuse(o.round < 1, "-round must be at least 1 s")
	refuse(o.restartCost >= o.round, "-restart-cost (%g s) must be shorter than -round (%g s), or jobs that take turns never advance", o.restartCost, o.round)
	refuse(o.blind && o.compare, "-compare runs both aware and blind; leave out -blind")
	refuse(o.seeds < 1, "-seeds must be at least 1")
	count := float64(o.seeds) * float64(len(o.points())*len(o.allocations)*len(o.placements)*len(o.blindValues()))
	refuse(count > maxRuns, "the sweep has %.0f runs; the limit is %d", count, maxRuns)
	refuse(count > 1 && o.completions != "", "-completions is for a single run, and this sweep has %.0f", count)
	for _, name := range o.allocations {
		errs = append(errs, engine.CheckAllocation(name))
	}
	for _, name := range o.placements {
		errs = append(errs, placement.CheckPolicy(name))
	}
	if o.plot != "" {
		_, err := plot.FormatOf(o.plot)
		errs = append(errs, err)
	}
	return errors.Join(append(errs, files.CheckOutputs([]string{o.trace, o.throughputs}, o.plot, o.completions))...)
}

// points returns the rates or the loads of the sweep.
func (o *options) points() []float64 {
	if points := slices.Concat(o.rates, o.loads); len(points) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(points)))
	}
	return []float64{1}
}

// blindValues returns the values of setting.Blind that the sweep runs.
func (o *options) blindValues() []bool {
	if o.compare {
		return []bool{false, true}
	}
	return []bool{o.blind}
}

func (o *options) setMeasuredRange(text string) error {
	from, to, _ := strings.Cut(text, ":")
	var errFrom, errTo error
	o.measureFrom, errFrom = strconv.Atoi(from)
	o.measureTo, errTo = strconv.Atoi(to)
	if errFrom != nil || errTo != nil || o.measureFrom < 0 || o.measureTo <= o.measureFrom || o.measureTo > gavel.MaxJobs {
		return errors.New("expected FROM:TO, such as 4000:5000, with FROM below TO")
	}
	return nil
}

func names(into *[]string) func(string) error {
	return func(text string) error {
		*into = nil
		for name := range strings.SplitSeq(text, ",") {
			name = strings.TrimSpace(name)
			if !slices.Contains(*into, name) {
				*into = append(*into, name)
			}
		}
		return nil
	}
}

func numbers(into *[]float64) func(string) error {
	return func(text string) error {
		for field := range strings.SplitSeq(text, ",") {
			v, err := strconv.ParseFloat(strings.TrimSpace(field), 64)
			if err != nil || !(1e-3 <= v && v <= 1e6) {
				return fmt.Errorf("%q is not a number from 0.001 to 1000000", field)
			}
			*into = append(*into, v)
		}
		return nil
	}
}

func seconds(into *float64, preset float64) func(string) error {
	*into = preset
	return func(text string) error {
		v, err := strconv.ParseFloat(text, 64)
		if d, durationErr := timespan.Parse(text); durationErr == nil {
			v, err = d.Seconds(), nil
		}
		if err != nil || !(0 <= v && v <= math.MaxInt32) {
			return errors.New("expected seconds, or a duration such as 6m")
		}
		*into = v
		return nil
	}
}
