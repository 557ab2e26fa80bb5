package commands

import (
	"context"
	"flag"
	"fmt"
	"io"
	"strings"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
)

// Plan returns "gangctl plan".
func Plan() cli.Command {
	return cli.Command{
		Name: "plan", Args: "FILE",
		Summary: "Say whether a job would start now and where, whom it would preempt, or what it lacks.",
		Help:    "It changes nothing. It exits with 1 only if the job is invalid.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, file, asJSON := remote.NewFlags(flags), jobFileFlags(flags), flags.Bool("json", false, "print JSON")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				job, _, err := file.read(ctx, client, std, args)
				if err != nil {
					return err
				}
				plan, err := client.Plan(ctx, job)
				if err == nil {
					err = output(std.Out, *asJSON, plan, showPlan)
				}
				if err == nil && plan.Verdict == "invalid" {
					err = cli.Exit(1)
				}
				return err
			}
		},
	}
}

func showPlan(w io.Writer, plan report.Plan) error {
	t := newTable(w)
	switch plan.Verdict {
	case "start":
		t.row(plan.ID + " would start now.")
		t.row()
		t.row("RANK", "GROUP", "NODE", "GPUS")
		for _, m := range plan.Members {
			t.row(m.Rank, m.Group, m.Node, shares(m.GPUs))
		}
	case "preempt":
		t.row(fmt.Sprintf("%s would preempt %s, and then start.", plan.ID, strings.Join(plan.Preempts, ", ")))
	case "wait":
		t.row(fmt.Sprintf("%s would wait: %s", plan.ID, plan.Reason))
		if plan.Position > 0 {
			t.row(fmt.Sprintf("Its position in line would be %d.", plan.Position))
		}
		if !plan.ExpectedStart.IsZero() {
			t.row("It could be expected to start at " + clock(plan.ExpectedStart) + ".")
		}
	default:
		t.row(fmt.Sprintf("%s is %s: %s", plan.ID, plan.Verdict, plan.Reason))
	}
	if len(plan.Lacks) > 0 {
		t.row()
		t.row("GROUP", "LACKS MEMBERS", "GPUS", "NODES", "POOL", "MODEL")
		for _, lack := range plan.Lacks {
			t.row(lack.Group, lack.Members, gpus(lack.GPUMilli), lack.Nodes, lack.Pool, lack.Model)
		}
	}
	err := t.Flush()
	NewWarnings(w).Print(plan.Warnings...)
	return err
}
