package history

import (
	"fmt"
	"io"
	"strings"

	"caravan/gangctl/internal/cmd/format"
	"caravan/gangctl/internal/report"
)

// totalledBill is what "gangctl usage -json" prints of a bill.
type totalledBill struct {
	report.Bill
	Total report.BillLine `json:"total"`
}

func withTotal(bill report.Bill) totalledBill {
	out := totalledBill{Bill: bill}
	for _, line := range bill.Lines {
		out.Total.Add(line)
	}
	return out
}

func showBill(w io.Writer, bill totalledBill) error {
	t := format.NewTable(w)
	since := "the start of the history"
	if !bill.Since.IsZero() {
		since = withZone(bill.Since)
	}
	t.Row(fmt.Sprintf("From %s until %s. Namespaces: %s.", since, withZone(bill.Until), strings.Join(bill.Namespaces, ", ")))
	t.Row()
	hasCosts := bill.Total.Cost != nil
	row := func(about report.BillSubject, booked, used, cost string) {
		cells := append(about.Cells(bill.By), booked, used)
		if hasCosts {
			cells = append(cells, cost)
		}
		t.Row(cells...)
	}
	amounts := func(line report.BillLine) {
		cost := "-"
		if line.Cost != nil {
			cost = fmt.Sprintf("%.2f", *line.Cost)
		}
		row(line.BillSubject, format.Number(line.Booked), usedHours(line.GPUHours), cost)
	}
	row(report.BillSubject{User: "USER", Namespace: "NAMESPACE", Job: "JOB", Queue: "QUEUE", Model: "MODEL"}, "BOOKED GPU-HOURS", "USED GPU-HOURS", "COST")
	for _, line := range bill.Lines {
		amounts(line)
	}
	total := bill.Total
	total.BillSubject = report.BillSubject{User: "Total", Queue: "Total", Model: "Total"}
	if bill.By == report.ByJob {
		total.BillSubject = report.BillSubject{Job: "Total"}
	}
	amounts(total)
	if total.Used != nil && format.Number(total.Sampled) != format.Number(total.Booked) {
		t.Row(fmt.Sprintf("Use was measured for %s of the booked GPU-hours.", format.Number(total.Sampled)))
	}
	if len(total.UnpricedModels) > 0 {
		t.Row(fmt.Sprintf("The costs leave out the models that have no price: %q.", total.UnpricedModels))
	}
	return t.Flush()
}
