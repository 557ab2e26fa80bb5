// Command benchsched measures backfill, fair share and moves in replays, and fails if one misses its
// target. docs/queues.md and docs/moves.md have the method and the figures.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"text/tabwriter"

	"caravan/gangctl/internal/sim/trace"
)

type bench struct {
	ctx         context.Context
	nodes       []trace.Node
	seeds, jobs int
	table       *tabwriter.Writer
	only, data  string
	// misses has the targets that were not met.
	misses []error
}

func main() {
	b := &bench{nodes: trace.Servers(40, trace.Node{GPUs: make([]string, 8)}), table: tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)}
	flag.IntVar(&b.seeds, "seeds", 10, "runs of each kind")
	flag.IntVar(&b.jobs, "jobs", 5000, "jobs in each run")
	flag.StringVar(&b.only, "only", "", "run one part: backfill, fair-share or moves")
	flag.StringVar(&b.data, "data", "", "the folder of Alibaba's trace, for the part on moves")
	flag.Parse()
	if err := b.run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func (b *bench) run() error {
	if b.seeds < 1 || b.jobs < 2 {
		return errors.New("-seeds must be at least 1, and -jobs at least 2")
	}
	var stop func()
	b.ctx, stop = signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	philly, err := trace.Sizes("philly")
	if err != nil {
		return err
	}
	parts := map[string]func([]trace.Size) error{"backfill": b.backfill, "fair-share": b.fairShare, "moves": b.moves}
	names := slices.Sorted(maps.Keys(parts))
	if b.only != "" {
		if parts[b.only] == nil {
			return fmt.Errorf("-only is %q, and must be one of %v", b.only, names)
		}
		names = []string{b.only}
	}
	for _, name := range names {
		if err := errors.Join(parts[name](philly), b.table.Flush()); err != nil {
			return err
		}
	}
	return errors.Join(b.misses...)
}

func (b *bench) expect(met bool, format string, args ...any) {
	if !met {
		b.misses = append(b.misses, fmt.Errorf("missed: "+format, args...))
	}
}
