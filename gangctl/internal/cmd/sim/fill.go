package sim

import (
	"context"
	"encoding/csv"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/sim/fill"
	"caravan/gangctl/internal/sim/plot"
	"caravan/gangctl/internal/sim/trace"
	"caravan/internal/placement"
)

type fillFlags struct {
	*inputs
	inflate        float64
	placementsFile string
}

func fillCommand() cli.Command {
	return cli.Command{
		Name:    "fill",
		Summary: "Offer tasks until the cluster is full, and report how much of it they use.",
		Help: `Tasks come one at a time, in file order unless -inflate is given. None leaves, and one that
fits nowhere is dropped.`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			f := &fillFlags{inputs: declareInputs(flags, placement.Default)}
			flags.Float64Var(&f.inflate, "inflate", 0, "shuffle the tasks, and copy or drop some until they ask for this `multiple` of the GPUs, such as 1.3")
			flags.StringVar(&f.placementsFile, "placements", "", "write the CSV name,node,gpus to this `file`")
			return f.run
		},
	}
}

func (f *fillFlags) check() error {
	var several error
	if f.placementsFile != "" && len(f.policies()) > 1 {
		several = errors.New("-placements needs a single -policy")
	}
	return errors.Join(f.inputs.check(f.placementsFile), checkRange(f.inputs, "inflate", f.inflate, 0.001, 1000), several)
}

func (f *fillFlags) run(ctx context.Context, std cli.Streams, _ []string) error {
	if err := f.check(); err != nil {
		return err
	}
	s, err := f.load(false, std.Err)
	if err != nil {
		return err
	}
	if f.inflate > 0 {
		if s.jobs, err = fill.Inflate(s.jobs, trace.Capacity(s.nodes), f.inflate, f.seed); err != nil {
			return fmt.Errorf("-inflate %v: %w", f.inflate, err)
		}
	}
	options := fill.Options{Nodes: s.nodes, Jobs: s.jobs, Mix: s.mix, Seed: f.seed, ShuffleNodes: f.inflate > 0, Curve: f.plotFile != ""}
	rows := placements{{"name", "node", "gpus"}}
	if f.placementsFile != "" {
		options.Placed = rows.add
	}
	results, err := runEachPolicy(std.Err, f.policies(), func(policy string, progress func(float64)) (fill.Result, error) {
		options.Policy, options.Progress = policy, progress
		return fill.Run(ctx, options)
	})
	if err != nil {
		return err
	}
	if f.placementsFile != "" {
		err = save(f.placementsFile, func(w io.Writer) error { return csv.NewWriter(w).WriteAll(rows) })
	}
	if f.plotFile != "" {
		err = errors.Join(err, plot.Save(f.plotFile, fillCharts(results)...))
	}
	if f.json {
		return errors.Join(err, printJSON(std.Out, results))
	}
	return errors.Join(err, printFill(std.Out, results))
}

// placements are the rows of a CSV file.
type placements [][]string

func (p *placements) add(job *trace.Job, member int, node *trace.Node, gpus []placement.BookedShare) {
	name, where := job.Name, ""
	if job.Members > 1 {
		name = fmt.Sprintf("%s[%d]", name, member)
	}
	if node != nil {
		where = node.Name
	}
	var indexes []string
	for _, b := range slices.SortedFunc(slices.Values(gpus), func(a, b placement.BookedShare) int { return a.GPU - b.GPU }) {
		indexes = append(indexes, strconv.Itoa(b.GPU))
	}
	*p = append(*p, []string{trace.Cell(name), trace.Cell(where), strings.Join(indexes, "|")})
}

func printFill(w io.Writer, results []fill.Result) error {
	first := results[0]
	metrics := []metric[fill.Result]{
		{"", func(r fill.Result) string { return r.Policy }},
		{"GPUs allocated", func(r fill.Result) string { return percent(r.Allocation) }},
		{"GPUs fragmented", func(r fill.Result) string { return percent(r.Fragmentation) }},
		{"Tasks placed", func(r fill.Result) string { return strconv.Itoa(r.Placed) }},
		{"Tasks dropped", func(r fill.Result) string { return strconv.Itoa(r.Dropped) }},
	}
	if first.AtFullLoad != nil {
		metrics = append(metrics, []metric[fill.Result]{
			{"At 100% load: GPUs allocated", func(r fill.Result) string { return percent(r.AtFullLoad.Allocation) }},
			{"At 100% load: GPUs of dropped large tasks", func(r fill.Result) string { return fmt.Sprintf("%.0f", r.AtFullLoad.DroppedLargeGPUs) }},
		}...)
	}
	heading := fmt.Sprintf("%d tasks ask for %.0f%% of %d GPUs on %d nodes.", first.Tasks, first.Load, first.GPUs, first.Nodes)
	return printTable(w, heading, results, metrics)
}

func fillCharts(results []fill.Result) []plot.Chart {
	const load = "Arrived demand (% of GPUs)"
	allocation := plot.Chart{Title: "Allocation", XLabel: load, YLabel: "Allocated (% of GPUs)"}
	fragmentation := plot.Chart{Title: "Fragmentation", XLabel: load, YLabel: "Free but of no use (% of GPUs)"}
	// Policies all allocate alike until the cluster fills up, so that part is left out.
	from := 0.0
	if results[0].AtFullLoad != nil {
		from = 80
	}
	for _, r := range results {
		allocated, fragmented := plot.Series{Name: r.Policy}, plot.Series{Name: r.Policy}
		for _, p := range r.Curve {
			fragmented.X, fragmented.Y = append(fragmented.X, p.Load), append(fragmented.Y, p.Fragmentation)
			if p.Load >= from {
				allocated.X, allocated.Y = append(allocated.X, p.Load), append(allocated.Y, p.Allocation)
			}
		}
		allocation.Series, fragmentation.Series = append(allocation.Series, allocated), append(fragmentation.Series, fragmented)
	}
	return []plot.Chart{allocation, fragmentation}
}
