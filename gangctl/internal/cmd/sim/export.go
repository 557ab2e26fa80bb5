package sim

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"iter"
	"slices"
	"time"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/sim/export"
	"caravan/gangctl/internal/sim/files"
	"caravan/gangctl/internal/sim/trace"
)

type exportFlags struct {
	connection                    *connect.Controller
	since                         time.Time
	nodeFile, podFile, configFile string
}

func exportCommand() cli.Command {
	return cli.Command{
		Name:    "export",
		Summary: "Write the live cluster and the jobs that have run as files for fill and replay.",
		Help:    "It reads from Nomad, and from the controller's history if there is one. Without a namespace it takes the jobs of all.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			f := &exportFlags{connection: connect.ControllerFlags(flags)}
			cli.MomentFlag(flags, &f.since, "since", "leave out the jobs that ended before this `time`, such as 2026-11-01 or 30d")
			flags.StringVar(&f.nodeFile, "nodes", "nodes.csv", "`file` to write the nodes to")
			flags.StringVar(&f.podFile, "pods", "pods.csv", "`file` to write the jobs to")
			flags.StringVar(&f.configFile, "config", "", "the controller's config `file`, for its topology levels")
			return f.run
		},
	}
}

func (f *exportFlags) run(ctx context.Context, std cli.Streams, _ []string) error {
	if err := files.CheckOutputs([]string{f.configFile}, f.nodeFile, f.podFile); err != nil {
		return err
	}
	settings, err := loadConfig(f.configFile)
	if err != nil {
		return err
	}
	client, err := f.connection.Connect(std.Err)
	if err != nil {
		return err
	}
	nodes, err := export.Nodes(ctx, client.Nomad.API(), settings.Levels)
	if err != nil {
		return err
	}
	var models []string
	for _, n := range nodes {
		models = append(models, n.GPUs...)
	}
	gpus := len(models)
	slices.Sort(models)
	source := export.Source{Namespace: cmp.Or(client.Namespace, "*"), Since: f.since, Past: pastRuns(ctx, client, f.since, std.Err)}
	// Before Caravan is installed there are no such jobs, and nobody is known to own any.
	source.Present, _ = client.JobsFromController(ctx)
	history, err := export.Jobs(ctx, client.Nomad.API(), source, slices.Compact(models), time.Now())
	if err != nil {
		return err
	}
	if err := errors.Join(
		save(f.nodeFile, func(w io.Writer) error { return trace.WriteNodes(w, nodes) }),
		save(f.podFile, func(w io.Writer) error { return trace.WriteJobs(w, history.Jobs) }),
	); err != nil {
		return err
	}
	fmt.Fprintf(std.Out, "Wrote %d nodes with %d GPUs to %s, and %d jobs to %s.\n", len(nodes), gpus, f.nodeFile, len(history.Jobs), f.podFile)
	if history.Collected > 0 {
		fmt.Fprintf(std.Out, "%d of the jobs are from the history.\n", history.Collected)
	}
	if history.WithoutJobspec > 0 {
		fmt.Fprintf(std.Out, "%d of those have no jobspec there, and so ask for no CPU and no memory.\n", history.WithoutJobspec)
	}
	if history.Unstarted > 0 {
		fmt.Fprintf(std.Out, "%d allocations never ran, and are left out.\n", history.Unstarted)
	}
	if history.Rounded > 0 {
		fmt.Fprintf(std.Out, "%d jobs had shares of unlike size, and have their sum, rounded up to whole GPUs if above one.\n", history.Rounded)
	}
	return nil
}

// pastRuns returns the history's runs. If it can't have any, as before Caravan is installed, it says so and returns none.
func pastRuns(ctx context.Context, client *remote.Client, since time.Time, notes io.Writer) iter.Seq2[report.Run, error] {
	return func(yield func(report.Run, error) bool) {
		begun := false
		for run, err := range client.Workload(ctx, report.HistoryQuery{Since: since}) {
			if err != nil && !begun && ctx.Err() == nil {
				cli.LinePrinter(notes)(fmt.Sprintf("This has only the jobs that Nomad remembers, since the history can't be read: %v.", err))
				return
			}
			begun = true
			if !yield(run, err) {
				return
			}
		}
	}
}
