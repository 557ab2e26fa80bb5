package rounds

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"text/tabwriter"

	"caravan/gangctl/internal/cmd/cli"
)

const hour = 3600

// report is what -json prints. A single run's metrics stand at the top level too.
type report struct {
	*metrics
	Summaries []summary     `json:"summaries"`
	Runs      []*simulation `json:"runs"`
}

func newReport(runs []*simulation) report {
	rep := report{Runs: runs}
	if len(runs) == 1 {
		rep.metrics = &runs[0].metrics
	}
	for len(runs) > 0 {
		n := 1
		for n < len(runs) && runs[n].setting == runs[0].setting {
			n++
		}
		rep.Summaries, runs = append(rep.Summaries, summarise(runs[:n])), runs[n:]
	}
	for i := 1; i < len(rep.Summaries); i++ {
		if aware, blind := &rep.Summaries[i-1], rep.Summaries[i]; blind.Blind && !aware.Blind && aware.MeanCompletion > 0 {
			aware.Gain = blind.MeanCompletion / aware.MeanCompletion
		}
	}
	return rep
}

func (s setting) awareness() string {
	if s.Blind {
		return "blind"
	}
	return "aware"
}

func (rep report) write(w io.Writer, asJSON bool) error {
	if asJSON {
		return cli.PrintJSON(w, rep)
	}
	first, axis := rep.Summaries[0], "Load"
	if first.Rate > 0 {
		axis = "Jobs/h"
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, axis+"\tAllocation\tThroughput\tPlacement\tMean (h)\tP99 (h)\tMakespan (h)\tUtilisation\tSpread\tRestarts\tGain")
	for _, s := range rep.Summaries {
		mean, gain := fmt.Sprintf("%.2f", s.MeanCompletion/hour), "-"
		if s.Seeds > 1 {
			mean += fmt.Sprintf(" ± %.2f", s.Deviation/hour)
		}
		if s.Gain > 0 {
			gain = fmt.Sprintf("%.2f", s.Gain)
		}
		fmt.Fprintf(table, "%g\t%s\t%s\t%s\t%s\t%.2f\t%.2f\t%.1f%%\t%.1f%%\t%.0f\t%s\n", cmp.Or(s.Rate, s.Load), s.Allocation, s.awareness(),
			s.Placement, mean, s.P99Completion/hour, s.Makespan/hour, s.Utilisation, s.Spread, s.Restarts, gain)
	}
	fmt.Fprintf(table, "\nMean and P99 are completion times of %.0f measured jobs, out of %.0f.\n", first.MeasuredJobs, first.Jobs)
	fmt.Fprintf(table, "Jobs whose throughput was scaled from another GPU count: %.0f.\n", first.ScaledJobs)
	return table.Flush()
}

// writeCompletions leaves the completion empty for a job that was not measured and had not completed.
func writeCompletions(path string, r *simulation) error {
	csv := bytes.NewBufferString("job,arrival,completion\n")
	for row, at := range r.completions {
		completion := ""
		if !math.IsNaN(at) {
			completion = strconv.FormatFloat(at, 'f', -1, 64)
		}
		fmt.Fprintf(csv, "%d,%s,%s\n", row, strconv.FormatFloat(r.arrivals[row], 'f', -1, 64), completion)
	}
	return os.WriteFile(path, csv.Bytes(), 0o644)
}
