package sheet

import (
	"io"
	"strings"

	"caravan/gangctl/internal/report"
)

// WriteBill writes no total, so that a column can be summed.
func WriteBill(w io.Writer, bill report.Bill) error {
	table := New(w)
	heading := report.BillSubject{User: "user", Namespace: "namespace", Job: "job", Queue: "queue", Model: "model"}.Cells(bill.By)
	table.Row(append(heading, "booked_gpu_hours", "sampled_gpu_hours", "used_gpu_hours", "cost", "unpriced_models", "since", "until")...)
	for _, line := range bill.Lines {
		table.Row(append(line.Cells(bill.By),
			line.Booked, line.Sampled, line.Used, line.Cost, strings.Join(line.UnpricedModels, "|"), bill.Since, bill.Until)...)
	}
	return table.Flush()
}
