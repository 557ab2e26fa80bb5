// Package rounds is the command "gangctl sim rounds", which runs Gavel's traces and policies.
package rounds

import (
	"context"
	"flag"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/sim/plot"
)

const help = `
Hands out a cluster of several GPU models anew in every round, and reports completion time,
makespan and utilisation. Jobs come from a trace, or are generated at a rate:

  gangctl sim rounds -trace jobs.trace -throughputs table.json \
    -cluster v100=36,k80=36 -allocation max-min-fairness

  gangctl sim rounds -rate 1,2,3 -seeds 3 -throughputs table.json \
    -cluster v100=36,k80=36 -allocation fifo,max-min-fairness -compare -plot sweep.svg

Flags that take a list make a sweep over every combination.`

// Command returns the command.
func Command() cli.Command {
	return cli.Command{
		Name:    "rounds",
		Summary: "Share GPUs of several models in rounds, by measured throughput.",
		Help:    help,
		Setup: func(flags *flag.FlagSet) cli.Action {
			o := declareFlags(flags)
			return func(ctx context.Context, std cli.Streams, _ []string) error { return run(ctx, std, o) }
		},
	}
}

func run(ctx context.Context, std cli.Streams, o *options) error {
	if err := o.check(); err != nil {
		return err
	}
	in, err := load(o)
	if err != nil {
		return err
	}
	runs := o.runs()
	if err := in.simulateAll(ctx, runs); err != nil {
		return err
	}
	rep := newReport(runs)
	if err := rep.write(std.Out, o.json); err != nil {
		return err
	}
	if o.completions != "" {
		if err := writeCompletions(o.completions, runs[0]); err != nil {
			return err
		}
	}
	if o.plot != "" {
		return plot.Save(o.plot, rep.charts()...)
	}
	return nil
}
