package sim

import (
	"bytes"
	"encoding/csv"
	"os"
	"strconv"

	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
)

// writeCompletions writes a row for each job. A start or an end that it never came to is left empty.
func writeCompletions(path string, jobs []trace.Job, outcomes []replay.Outcome) error {
	seconds := func(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
	rows := [][]string{{"name", "arrival", "start", "end"}}
	for i, o := range outcomes {
		row := []string{trace.Cell(jobs[i].Name), seconds(o.Submitted), "", ""}
		if o.State != replay.NeverStarted {
			row[2] = seconds(o.Start)
		}
		if o.State != replay.NeverStarted && o.State != replay.Unfinished {
			row[3] = seconds(o.End)
		}
		rows = append(rows, row)
	}
	var file bytes.Buffer
	if err := csv.NewWriter(&file).WriteAll(rows); err != nil {
		return err
	}
	return os.WriteFile(path, file.Bytes(), 0o644)
}
