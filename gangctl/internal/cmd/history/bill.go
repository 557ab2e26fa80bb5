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

// subjectColumns returns the cells that say what a line is about.
func subjectColumns(by string, about report.BillSubject) []any {
	switch by {
	case report.ByJob:
		return []any{about.Job, about.Namespace, about.User}
	case report.ByQueue:
		return []any{about.Queue}
	case report.ByModel:
		return []any{about.Model}
	}
	return []any{about.User}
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
		cells := append(subjectColumns(bill.By, about), booked, used)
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

// writeBillCSV writes no total, so that a column can be summed.
func writeBillCSV(w io.Writer, bill report.Bill) error {
	table := format.NewCSV(w)
	heading := subjectColumns(bill.By, report.BillSubject{User: "user", Namespace: "namespace", Job: "job", Queue: "queue", Model: "model"})
	table.Row(append(heading, "booked_gpu_hours", "sampled_gpu_hours", "used_gpu_hours", "cost", "unpriced_models", "since", "until")...)
	for _, line := range bill.Lines {
		table.Row(append(subjectColumns(bill.By, line.BillSubject),
			line.Booked, line.Sampled, line.Used, line.Cost, strings.Join(line.UnpricedModels, "|"), bill.Since, bill.Until)...)
	}
	return table.Flush()
}
