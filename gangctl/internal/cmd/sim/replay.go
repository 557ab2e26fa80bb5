package sim

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/sim/files"
	"caravan/gangctl/internal/sim/plot"
	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
	"caravan/internal/sched"
	"caravan/internal/timespan"
)

const (
	// defaultLoad is the offered load of a generated workload.
	defaultLoad = 0.9
	maxLoad     = 10
	// maxRestartCost is in seconds.
	maxRestartCost = 24 * hour
)

type replayFlags struct {
	*inputs
	configFile           string
	loads                []float64
	walltimeFactor       float64
	strict, loseWork     bool
	movable, restartCost float64
	completionsFile      string
	reservationsFile     string
}

func replayCommand() cli.Command {
	return cli.Command{
		Name:    "replay",
		Summary: "Replay arrivals and departures through the scheduler, and compare the policies.",
		Help:    "With no flags it runs a small generated workload at 90% load.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			f := &replayFlags{inputs: declareInputs(flags, "all")}
			flags.StringVar(&f.configFile, "config", "", "the controller's config `file`, for its queues, topology and scheduler settings")
			flags.Func("load", "scale the arrivals to this offered `load`, such as 0.9, or to each of a list (default a file's own, or 0.9)", f.setLoads)
			flags.Func("walltime", "give jobs walltimes: exact, none, or a `multiple` of their durations (default a file's own)", f.setWalltime)
			flags.BoolVar(&f.strict, "strict", false, "start jobs in strict order, without backfill")
			flags.BoolVar(&f.loseWork, "lose-work", false, "a preempted job starts over, and doesn't go on from where it was")
			flags.Func("movable", "make this `share` of the jobs movable, such as 0.5, chosen by the seed (default a file's own)", f.setMovable)
			flags.Func("restart-cost", "the `seconds` that a job loses each time it starts again (default the config's for a move, and 0 for a preemption)", f.setRestartCost)
			flags.StringVar(&f.completionsFile, "completions", "", "write name,arrival,start,end to a CSV `file`")
			flags.StringVar(&f.reservationsFile, "reservations", "", "a CSV `file` of advance reservations: name,start,duration, and nodes or gpus")
			return f.run
		},
	}
}

func (f *replayFlags) setLoads(list string) error {
	f.loads = nil
	for word := range strings.SplitSeq(list, ",") {
		load, err := parseShare(word)
		if valid := err == nil && load >= 0.001 && load <= maxLoad; !valid {
			return fmt.Errorf("a load is from 0.001 to %d, such as 0.9 or 90%%", maxLoad)
		}
		f.loads = append(f.loads, load)
	}
	return nil
}

// parseShare reads "0.9" or "90%".
func parseShare(word string) (float64, error) {
	number, inPercent := strings.CutSuffix(strings.TrimSpace(word), "%")
	share, err := strconv.ParseFloat(number, 64)
	if inPercent {
		share /= 100
	}
	return share, err
}

func (f *replayFlags) setMovable(word string) (err error) {
	f.movable, err = parseShare(word)
	if valid := err == nil && f.movable >= 0 && f.movable <= 1; !valid {
		return errors.New("a share is from 0 to 1, such as 0.5 or 50%")
	}
	return nil
}

func (f *replayFlags) setRestartCost(word string) (err error) {
	if f.restartCost, err = strconv.ParseFloat(word, 64); err != nil {
		var cost time.Duration
		cost, err = timespan.Parse(word)
		f.restartCost = cost.Seconds()
	}
	if valid := err == nil && f.restartCost >= 0 && f.restartCost <= maxRestartCost; !valid {
		return fmt.Errorf("it must be from 0 to %d seconds, such as 60 or 1m", maxRestartCost)
	}
	return nil
}

// checkCompletions makes sure that a file of completions has one run to describe.
func (f *replayFlags) checkCompletions() error {
	if f.completionsFile == "" {
		return nil
	}
	if runs := len(f.policies()) * max(len(f.loads), 1); runs > 1 {
		return fmt.Errorf("-completions is for a single run, and this sweep has %d: give one -policy and at most one -load", runs)
	}
	return files.CheckOutputs([]string{f.configFile, f.reservationsFile}, f.completionsFile)
}

func (f *replayFlags) setWalltime(word string) error {
	factor, err := strconv.ParseFloat(word, 64)
	switch {
	case word == "exact":
		f.walltimeFactor = 1
	case word == "none":
		f.walltimeFactor = replay.NoWalltimes
	case err == nil && factor > 0 && !math.IsInf(factor, 1):
		f.walltimeFactor = factor
	default:
		return errors.New("it must be exact, none, or a number above 0")
	}
	return nil
}

func (f *replayFlags) run(ctx context.Context, std cli.Streams, _ []string) error {
	if f.completionsFile != "" && !f.given("policy") {
		f.policy = placement.Default
	}
	if err := cmp.Or(f.check(f.completionsFile), f.checkCompletions()); err != nil {
		return err
	}
	s, err := f.load(true, std.Err)
	if err != nil {
		return err
	}
	if f.given("movable") {
		s.jobs = replay.WithMovableShare(s.jobs, f.movable, f.seed)
	}
	options := replay.Options{Nodes: s.nodes, Jobs: s.jobs, Mix: s.mix, WalltimeFactor: f.walltimeFactor, LoseWork: f.loseWork, PreemptionCost: f.restartCost}
	if options.Config, err = f.schedConfig(s); err != nil {
		return err
	}
	if f.reservationsFile != "" {
		if options.Reservations, err = trace.ReadReservations(f.reservationsFile); err != nil {
			return err
		}
	}
	byLoad, err := f.sweep(ctx, std, options)
	if err != nil {
		return err
	}
	noteUnstarted(std.Err, s.jobs, byLoad[0][0])
	if f.plotFile != "" {
		err = plot.Save(f.plotFile, replayCharts(byLoad)...)
	}
	if f.completionsFile != "" {
		err = errors.Join(err, writeCompletions(f.completionsFile, s.jobs, byLoad[0][0].Outcomes))
	}
	return errors.Join(err, printReplay(std.Out, byLoad, f.json))
}

// sweep returns the results by load, and then by policy.
func (f *replayFlags) sweep(ctx context.Context, std cli.Streams, options replay.Options) (byLoad [][]replay.Result, err error) {
	loads, jobs := f.loads, options.Jobs
	if len(loads) == 0 && !f.given("pods") && len(jobs) > 1 {
		loads = []float64{defaultLoad}
	}
	for i := range max(len(loads), 1) {
		if len(loads) > 0 {
			if options.Jobs, err = replay.AtLoad(options.Nodes, jobs, loads[i]); err != nil {
				return nil, err
			}
		}
		results, err := runEachPolicy(std.Err, f.policies(), func(policy string, progress func(float64)) (replay.Result, error) {
			options.Config.Policy, options.Progress = policy, progress
			return replay.Run(ctx, options)
		})
		if err != nil {
			return nil, err
		}
		byLoad = append(byLoad, results)
	}
	return byLoad, nil
}

func (f *replayFlags) schedConfig(s scenario) (sched.Config, error) {
	settings, err := loadConfig(f.configFile)
	if err != nil {
		return sched.Config{}, err
	}
	c := settings.Sched
	if f.configFile == "" {
		c.Levels = append(levelsInUse(s), sched.HostLevel)
	}
	c.Seed, c.Backfill = int64(f.seed), c.Backfill && !f.strict
	if f.given("restart-cost") {
		c.Moves.RestartCost = f.restartCost
	}
	return c, nil
}

func loadConfig(path string) (*config.Config, error) {
	if path == "" {
		return config.Default(), nil
	}
	return config.Load(path)
}

// levelsInUse returns the columns of the node file that jobs name as their topology, widest first.
func levelsInUse(s scenario) []string {
	domains := map[string]int{}
	for _, job := range s.jobs {
		if _, known := domains[job.Topology]; !known && job.Topology != sched.HostLevel {
			domains[job.Topology] = trace.Domains(s.nodes, job.Topology)
		}
	}
	maps.DeleteFunc(domains, func(_ string, n int) bool { return n == 0 })
	return slices.SortedFunc(maps.Keys(domains), func(a, b string) int { return cmp.Or(domains[a]-domains[b], cmp.Compare(a, b)) })
}
