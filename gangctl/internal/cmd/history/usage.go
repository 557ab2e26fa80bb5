package history

import (
	"cmp"
	"context"
	"flag"
	"io"
	"strings"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/report/sheet"
)

// Usage returns "gangctl usage".
func Usage() cli.Command {
	return cli.Command{
		Name: "usage", Summary: "Show the GPU-hours that were booked and used, or the bill of a period.",
		Help: `Alone it shows the controller's running totals, by queue and namespace. With -by, -csv or a filter it
makes a bill from the history, with costs if the operator has set prices. A job that crosses an end of
the period counts with its part inside.
` + timesHelp + `

  gangctl usage -since 2026-11-01 -until 2026-12-01 -by user`,
		Setup: func(flags *flag.FlagSet) cli.Action {
			connection, chosen := connect.ControllerFlags(flags), selectionFlags(flags)
			flags.Func("by", "what the bill has a line for: `"+strings.Join(report.BillGroupings(), "|")+"` (default user)", cli.SetOnce(&chosen.query.By))
			return func(ctx context.Context, std cli.Streams, _ []string) error {
				if err := chosen.check(); err != nil {
					return err
				}
				client, err := connection.Connect(std.Err)
				if err != nil {
					return err
				}
				if !chosen.isFiltered() && chosen.query.By == "" && !chosen.asCSV {
					totals, err := client.Usage(ctx)
					if err != nil {
						return err
					}
					return format.Print(std.Out, chosen.asJSON, totals, showTotals)
				}
				query, err := chosen.resolve(ctx, client, std.Err)
				if err != nil {
					return err
				}
				query.By = cmp.Or(query.By, report.ByUser)
				answer, err := client.Bill(ctx, query)
				if err != nil {
					return err
				}
				if chosen.asCSV {
					return sheet.WriteBill(std.Out, answer)
				}
				return format.Print(std.Out, chosen.asJSON, withTotal(answer), showBill)
			}
		},
	}
}

func showTotals(w io.Writer, totals []report.Usage) error {
	t := format.NewTable(w)
	t.Row("QUEUE", "NAMESPACE", "BOOKED GPU-HOURS", "USED GPU-HOURS", "SINCE", "SAMPLED GPU-HOURS")
	for _, u := range totals {
		used := format.Unknown
		if u.UseIsKnown() {
			used = format.Number(u.UsedGPUHours)
		}
		t.Row(u.Queue, u.Namespace, format.Number(u.BookedGPUHours), used, format.Time(u.Since), format.Number(u.SampledGPUHours))
	}
	return t.Flush()
}
