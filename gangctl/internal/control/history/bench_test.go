package history

import (
	"cmp"
	"flag"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
	"caravan/internal/postgrestest"
)

var benchJobs = flag.Int("jobs", 1_000_000, "how many jobs BenchmarkHistory puts into each database")

// BenchmarkHistory asks a year's history, and compares each answer and its time with a baseline on the same rows. For
// a list that is the same query without our indexes. For a bill it is one plain sum over all charges.
func BenchmarkHistory(b *testing.B) {
	b.Run("sqlite", func(b *testing.B) { benchmarkStore(b, Options{Path: filepath.Join(b.TempDir(), "history.db")}) })
	b.Run("postgres", func(b *testing.B) { benchmarkStore(b, Options{URL: postgrestest.Start(b).URL()}) })
}

// A question gives the number of runs or lines in its whole answer, and their booked GPU-hours.
type question func(*testing.B, *Store, report.HistoryQuery) (lines int, hours float64)

func benchmarkStore(b *testing.B, options Options) {
	s, began := open(b, options), time.Now()
	fillWithoutIndexes(b, s, *benchJobs)
	b.Logf("filled with %d jobs in %s", *benchJobs, time.Since(began).Round(time.Second))

	// A month in another time zone than UTC has a part of a day at each end, which is the slower case.
	november := time.Date(2026, 11, 1, 0, 0, 0, 0, time.FixedZone("", -8*3600))
	month := func(by string) report.HistoryQuery {
		return report.HistoryQuery{By: by, Since: november, Until: november.AddDate(0, 1, 0)}
	}
	lastWeek := yearEnd.AddDate(0, 0, -7)
	cases := []struct {
		name           string
		query          report.HistoryQuery
		ours, baseline question
		lines          int
		hours          float64
		baselineTook   time.Duration
	}{
		{name: "last week of a usual user", query: report.HistoryQuery{User: usualUser, Since: lastWeek}, ours: wholeList},
		{name: "last week of the busiest user", query: report.HistoryQuery{User: busiestUser, Since: lastWeek}, ours: wholeList},
		{name: "last hour of all users", query: report.HistoryQuery{Since: yearEnd.Add(-time.Hour)}, ours: wholeList},
		{name: "a search of the last week", query: report.HistoryQuery{Search: usualUser, Since: lastWeek}, ours: wholeList},
		{name: "a week's chart by user", query: report.HistoryQuery{By: report.ByUser, Since: lastWeek, Until: yearEnd}, ours: wholeSeries, baseline: plainSum},
		{name: "a timeline of four hours", query: report.HistoryQuery{Since: yearEnd.Add(-4 * time.Hour)}, ours: wholeTimeline},
		{name: "a month's bill by user", query: month(report.ByUser), ours: wholeBill, baseline: plainSum},
		{name: "a month's bill by model", query: month(report.ByModel), ours: wholeBill, baseline: plainSum},
		{name: "a month's bill by job", query: month(report.ByJob), ours: wholeBill, baseline: plainSum},
	}
	for i := range cases {
		c, began := &cases[i], time.Now()
		ask := c.baseline
		if ask == nil {
			ask = c.ours
		}
		c.lines, c.hours = ask(b, s, c.query)
		c.baselineTook = time.Since(began)
	}
	addIndexes(b, s)

	for _, c := range cases {
		b.Run(c.name, func(b *testing.B) {
			lines, hours := c.ours(b, s, c.query)
			require.Equal(b, c.lines, lines)
			require.InEpsilon(b, c.hours, hours, 1e-6)
			for b.Loop() {
				c.ours(b, s, c.query)
			}
			each := b.Elapsed() / time.Duration(b.N)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(lines), "lines")
			b.ReportMetric(each.Seconds()*1000, "ms")
			b.ReportMetric(c.baselineTook.Seconds()*1000, "baseline-ms")
			b.ReportMetric(float64(c.baselineTook)/float64(each), "times-faster")
		})
	}
	b.Run("writing", func(b *testing.B) {
		const jobsAtOnce = 100
		random := rand.New(rand.NewPCG(3, 4))
		for b.Loop() {
			write(b, s, randomJobs(random, jobsAtOnce, yearEnd))
		}
		b.ReportMetric(float64(b.N*jobsAtOnce)/b.Elapsed().Seconds(), "jobs/s")
	})
}

func wholeList(b *testing.B, s *Store, query report.HistoryQuery) (lines int, hours float64) {
	for query.Limit = report.ListPage; ; {
		page, err := s.List(b.Context(), lab, query, yearEnd)
		require.NoError(b, err)
		for _, run := range page.Runs {
			lines, hours = lines+1, hours+run.Booked
		}
		if query.After = page.Next; query.After == "" {
			return lines, hours
		}
	}
}

func wholeBill(b *testing.B, s *Store, query report.HistoryQuery) (lines int, hours float64) {
	for query.Limit = report.MaxHistoryPage; ; {
		bill, err := s.Bill(b.Context(), lab, query, Prices{"*": 2}, yearEnd)
		require.NoError(b, err)
		for _, line := range bill.Lines {
			lines, hours = lines+1, hours+line.Booked
		}
		if query.After = bill.Next; query.After == "" {
			return lines, hours
		}
	}
}

func wholeSeries(b *testing.B, s *Store, query report.HistoryQuery) (lines int, hours float64) {
	series, err := s.Series(b.Context(), lab, query, yearEnd)
	require.NoError(b, err)
	for _, line := range series.Lines {
		for _, step := range line.Steps {
			hours += step.Booked
		}
	}
	return len(series.Lines), hours
}

// wholeTimeline gives the sum of the ages of the spans as its hours.
func wholeTimeline(b *testing.B, s *Store, query report.HistoryQuery) (lines int, hours float64) {
	timeline, err := s.Timeline(b.Context(), lab, nil, query, yearEnd)
	require.NoError(b, err)
	for _, span := range timeline.Spans {
		hours += yearEnd.Sub(span.From).Hours()
	}
	return len(timeline.Spans), hours
}

func plainSum(b *testing.B, s *Store, query report.HistoryQuery) (lines int, hours float64) {
	subject := cmp.Or(map[string]string{report.ByUser: "owner"}[query.By], query.By)
	require.NoError(b, s.read(b.Context(), func(t *tx) error {
		var sum gpuTime
		q, since, until := t.statement(), micros(query.Since), micros(query.Until)
		text := `SELECT ` + q.sumCharges("charges", since, until) + ` FROM charges WHERE ended > ` + q.arg(since) + ` AND started < ` + q.arg(until) + ` GROUP BY ` + subject
		return t.each(b.Context(), q, text, []any{&sum.booked, &sum.sampled, &sum.used}, func() error {
			lines, hours = lines+1, hours+sum.hours().Booked
			return nil
		})
	}))
	return lines, hours
}
