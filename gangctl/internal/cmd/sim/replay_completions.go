package sim

import (
	"bytes"
	"encoding/csv"
	"os"
	"strconv"

	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
)

// writeCompletions writes a row for each job. One that never started has neither a start nor an end.
func writeCompletions(path string, jobs []trace.Job, outcomes []replay.Outcome) error {
	seconds := func(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
	rows := [][]string{{"name", "arrival", "start", "end"}}
	for i, o := range outcomes {
		row := []string{trace.Cell(jobs[i].Name), seconds(o.Submitted), "", ""}
		if o.State != replay.NeverStarted {
			row[2], row[3] = seconds(o.Start), seconds(o.End)
		}
		rows = append(rows, row)
	}
	var file bytes.Buffer
	if err := csv.NewWriter(&file).WriteAll(rows); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o644)
}
