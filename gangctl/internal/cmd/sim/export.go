package sim

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/sim/export"
	"caravan/gangctl/internal/sim/files"
	"caravan/gangctl/internal/sim/trace"
)

type exportFlags struct {
	nomad                         *connect.Nomad
	nodeFile, podFile, configFile string
}

func exportCommand() cli.Command {
	return cli.Command{
		Name:    "export",
		Summary: "Write the live cluster and the jobs that Nomad remembers as files for fill and replay.",
		Help:    "It only reads from Nomad. Without a namespace it takes the jobs of all.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			f := &exportFlags{nomad: connect.NomadFlags(flags)}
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
	client, err := f.nomad.Client()
	if err != nil {
		return err
	}
	nodes, err := export.Nodes(ctx, client, settings.Levels)
	if err != nil {
		return err
	}
	var models []string
	for _, n := range nodes {
		models = append(models, n.GPUs...)
	}
	gpus := len(models)
	slices.Sort(models)
	history, err := export.Jobs(ctx, client, cmp.Or(f.nomad.Config().Namespace, "*"), slices.Compact(models), time.Now())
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
	if history.Unstarted > 0 {
		fmt.Fprintf(std.Out, "%d allocations never ran, and are left out.\n", history.Unstarted)
	}
	if history.Rounded > 0 {
		fmt.Fprintf(std.Out, "%d jobs had shares of unlike size, and have their sum, rounded up to whole GPUs if above one.\n", history.Rounded)
	}
	return nil
}
