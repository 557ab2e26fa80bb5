package jobs

import (
	"context"
	"flag"
	"fmt"
	"io"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/cmd/jobfile"
	"caravan/gangctl/internal/report"
)

// Plan returns "gangctl plan".
func Plan() cli.Command {
	return cli.Command{
		Name: "plan", Args: "FILE",
		Summary: "Say whether a job would start now and where, whom it would preempt or move, or what it lacks.",
		Help:    "It changes nothing. It exits with 1 only if the job is invalid.",
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, file, asJSON := connect.ControllerFlags(flags), jobfile.Flags(flags), flags.Bool("json", false, "print JSON")
			return func(ctx context.Context, std cli.Streams, args []string) error {
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				job, _, err := file.Read(ctx, client, std, args)
				if err != nil {
					return err
				}
				plan, err := client.Plan(ctx, job)
				if err == nil {
					err = format.Print(std.Out, *asJSON, plan, showPlan)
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
	t := format.NewTable(w)
	switch plan.Verdict {
	case "start":
		t.Row(plan.ID + " would start now.")
		t.Row()
		t.Row("RANK", "GROUP", "NODE", "GPUS")
		for _, m := range plan.Members {
			t.Row(m.Rank, m.Group, m.Node, formatShares(m.GPUs))
		}
	case "preempt", "move":
		t.Row(fmt.Sprintf("%s would %s, and then start.", plan.ID, plan.MakesRoomBy()))
		showMoves(t, plan.Moves)
	case "wait":
		t.Row(fmt.Sprintf("%s would wait: %s", plan.ID, plan.Reason))
		if plan.Position > 0 {
			t.Row(fmt.Sprintf("Its position in line would be %d.", plan.Position))
		}
		if !plan.ExpectedStart.IsZero() {
			t.Row("It could be expected to start at " + format.Time(plan.ExpectedStart) + ".")
		}
	default:
		t.Row(fmt.Sprintf("%s is %s: %s", plan.ID, plan.Verdict, plan.Reason))
	}
	if len(plan.Lacks) > 0 {
		t.Row()
		t.Row("GROUP", "LACKS MEMBERS", "GPUS", "NODES", "POOL", "MODEL")
		for _, lack := range plan.Lacks {
			t.Row(lack.Group, lack.Members, format.GPUs(lack.GPUMilli), lack.Nodes, lack.Pool, lack.Model)
		}
	}
	err := t.Flush()
	NewWarnings(w).Print(plan.Warnings...)
	return err
}

// showMoves prints a row for each member that would move.
func showMoves(t format.Table, moves []report.Move) {
	if len(moves) == 0 {
		return
	}
	t.Row()
	t.Row("MOVES", "FROM", "TO", "GPUS THERE")
	for _, move := range moves {
		for i := range max(len(move.From), len(move.To)) {
			// An elastic gang may start with another number of members.
			from, to := report.Place{Node: "-"}, report.Place{Node: "-"}
			if i < len(move.From) {
				from = move.From[i]
			}
			if i < len(move.To) {
				to = move.To[i]
			}
			t.Row(move.Job, from.Node, to.Node, formatShares(to.GPUs))
		}
	}
}
