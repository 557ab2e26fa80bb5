package rounds

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/sim/plot"
)

// charts has a line for each policy, over the sweep's rates or loads.
func (rep report) charts() []plot.Chart {
	axis := "Load (times the trace's)"
	if rep.Summaries[0].Rate > 0 {
		axis = "Jobs an hour"
	}
	placements := slices.ContainsFunc(rep.Summaries, func(s summary) bool { return s.Placement != rep.Summaries[0].Placement })
	chart := func(title, unit string, value func(summary) float64) plot.Chart {
		c := plot.Chart{Title: title, XLabel: axis, YLabel: unit}
		for _, s := range rep.Summaries {
			name := s.Allocation + ", " + s.awareness()
			if placements {
				name += ", " + s.Placement
			}
			i := slices.IndexFunc(c.Series, func(line plot.Series) bool { return line.Name == name })
			if i < 0 {
				i, c.Series = len(c.Series), append(c.Series, plot.Series{Name: name})
			}
			line := &c.Series[i]
			line.X, line.Y = append(line.X, cmp.Or(s.Rate, s.Load)), append(line.Y, value(s))
		}
		return c
	}
	return []plot.Chart{
		chart("Mean completion time", "Hours", func(s summary) float64 { return s.MeanCompletion / hour }),
		chart("Makespan", "Hours", func(s summary) float64 { return s.Makespan / hour }),
		chart("Utilisation", "GPU time held (%)", func(s summary) float64 { return s.Utilisation }),
	}
}
