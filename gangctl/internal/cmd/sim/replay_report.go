package sim

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"caravan/gangctl/internal/sim/plot"
	"caravan/gangctl/internal/sim/replay"
	"caravan/gangctl/internal/sim/trace"
)

const hour = 3600

func duration(seconds float64) string {
	switch {
	case seconds < 120:
		return fmt.Sprintf("%.1fs", seconds)
	case seconds < 2*hour:
		return fmt.Sprintf("%.1fm", seconds/60)
	default:
		return fmt.Sprintf("%.2fh", seconds/hour)
	}
}

func noteUnstarted(w io.Writer, jobs []trace.Job, r replay.Result) {
	if first := slices.IndexFunc(r.Outcomes, func(o replay.Outcome) bool { return o.State == replay.NeverStarted }); first >= 0 {
		fmt.Fprintf(w, "%d of %d jobs can never start on this cluster, or in their queue; the first is %q.\n", r.NeverStarted, r.Jobs, jobs[first].Name)
	}
}

func printReplay(w io.Writer, byLoad [][]replay.Result, asJSON bool) error {
	if asJSON {
		return printJSON(w, slices.Concat(byLoad...))
	}
	for i, results := range byLoad {
		first := results[0]
		heading := fmt.Sprintf("%d jobs on %d GPUs of %d nodes", first.Jobs, first.GPUs, first.Nodes)
		if first.Load > 0 {
			heading += ", at an offered load of " + loadText(first.Load)
		}
		if i > 0 {
			heading = "\n" + heading
		}
		if err := printTable(w, heading+".", results, replayMetrics(results)); err != nil {
			return err
		}
	}
	return nil
}

func replayMetrics(results []replay.Result) []metric[replay.Result] {
	metrics := []metric[replay.Result]{
		{"", func(r replay.Result) string { return r.Policy }},
		{"Jobs that waited", func(r replay.Result) string { return strconv.Itoa(r.Waited) }},
		{"Wait, mean", func(r replay.Result) string { return duration(r.MeanWait) }},
		{"Wait, p99", func(r replay.Result) string { return duration(r.P99Wait) }},
		{"Completion, mean", func(r replay.Result) string { return duration(r.MeanCompletion) }},
		{"Completion, p99", func(r replay.Result) string { return duration(r.P99Completion) }},
		{"Makespan", func(r replay.Result) string { return duration(r.Makespan) }},
		{"Fragmentation, mean", func(r replay.Result) string { return percent(r.Fragmentation) }},
		{"Utilisation", func(r replay.Result) string { return percent(r.Utilisation) }},
	}
	for _, rare := range []metric[replay.Result]{
		{"Preemptions", func(r replay.Result) string { return strconv.Itoa(r.Preemptions) }},
		{"Moves", func(r replay.Result) string { return strconv.Itoa(r.Moves) }},
		{"Turns ended", func(r replay.Result) string { return strconv.Itoa(r.Turns) }},
		{"Idle warnings", func(r replay.Result) string { return strconv.Itoa(r.IdleWarnings) }},
		{"Idle requeues", func(r replay.Result) string { return strconv.Itoa(r.IdleRequeues) }},
		{"Jobs stopped as idle", func(r replay.Result) string { return strconv.Itoa(r.StoppedIdle) }},
		{"Requeues for reservations", func(r replay.Result) string { return strconv.Itoa(r.Vacated) }},
		{"Jobs stopped for reservations", func(r replay.Result) string { return strconv.Itoa(r.Expelled) }},
		{"Jobs unfinished", func(r replay.Result) string { return strconv.Itoa(r.Unfinished) }},
		{"Jobs timed out", func(r replay.Result) string { return strconv.Itoa(r.TimedOut) }},
		{"Jobs never started", func(r replay.Result) string { return strconv.Itoa(r.NeverStarted) }},
	} {
		if slices.ContainsFunc(results, func(r replay.Result) bool { return rare.value(r) != "0" }) {
			metrics = append(metrics, rare)
		}
	}
	if slices.ContainsFunc(results, func(r replay.Result) bool { return r.RestartCost > 0 }) {
		metrics = append(metrics, metric[replay.Result]{"GPU time lost to restarts", func(r replay.Result) string { return percent(r.RestartCost) }})
	}
	return metrics
}

// replayCharts draws against the load if there are several, and otherwise against time.
func replayCharts(byLoad [][]replay.Result) []plot.Chart {
	charts := []plot.Chart{
		{Title: "Allocation", YLabel: "Allocated (% of GPUs)"},
		{Title: "Fragmentation", YLabel: "Free but of no use (% of GPUs)"},
		{Title: "Wait", YLabel: "Mean wait (minutes)"},
	}
	xLabel := "Offered load (%)"
	if len(byLoad) == 1 {
		charts, xLabel = charts[:2], "Time (hours)"
	}
	for policy, first := range byLoad[0] {
		// A point is x, and then y for each chart.
		var points [][]float64
		for _, results := range byLoad {
			r := results[policy]
			points = append(points, []float64{100 * r.Load, r.Utilisation, r.Fragmentation, r.MeanWait / 60})
		}
		if len(byLoad) == 1 {
			points = nil
			for _, s := range replay.Means(first.Samples, 100) {
				points = append(points, []float64{s.Time / hour, s.Allocation, s.Fragmentation})
			}
		}
		slices.SortFunc(points, slices.Compare)
		for i := range charts {
			series := plot.Series{Name: first.Policy}
			for _, p := range points {
				series.X, series.Y = append(series.X, p[0]), append(series.Y, p[i+1])
			}
			charts[i].XLabel, charts[i].Series = xLabel, append(charts[i].Series, series)
		}
	}
	return charts
}

// loadText returns a load as a percentage. A short trace can offer many times what the cluster has.
func loadText(load float64) string {
	if load >= 10 {
		return fmt.Sprintf("%.0f%%", 100*load)
	}
	return fmt.Sprintf("%.4g%%", 100*load)
}
