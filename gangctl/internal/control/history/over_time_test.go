package history

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

// Each step of a series must be what the bill of that step says, which is worked out in another way.
func testSeriesAgreeWithBills(t *testing.T, options Options) {
	s, random := open(t, options), rand.New(rand.NewPCG(1, 1))
	for i := range 40 {
		from := 900 + 99*random.Float64()
		run, attempt := job(fmt.Sprint(i), fmt.Sprint("user-", i%3), from, min(from+30*random.Float64(), 1000))
		if i%4 == 0 {
			attempt.Members[0].Utilisation = new(random.Float64())
		}
		if i%9 == 0 {
			attempt.Members[0].Released = time.Time{}
		}
		write(t, s, batchOf(run, attempt))
	}
	for period, step := range map[[2]float64]time.Duration{
		{999.51, 1200}: time.Minute, {955.3, 962}: 10 * time.Minute, {950.5, 990.2}: time.Hour, {500, 970}: 24 * time.Hour, {-7000, 1200}: 48 * time.Hour,
	} {
		series, err := s.Series(t.Context(), lab, report.HistoryQuery{By: report.ByUser, Since: at(period[0]), Until: at(period[1])}, now)
		require.NoError(t, err)
		require.Equal(t, step.Seconds(), float64(series.StepSeconds))
		require.Len(t, series.Lines, 3)
		assert.False(t, series.Since.After(at(period[0])) || series.Until.Before(at(min(period[1], 1000))), "it covers the period")
		for i := range series.Lines[0].Steps {
			from, want := series.Since.Add(time.Duration(i)*step), map[string]report.GPUHours{}
			for _, line := range billLines(t, s, report.HistoryQuery{By: report.ByUser, Since: from, Until: from.Add(step)}) {
				want[line.User] = line.GPUHours
			}
			for _, line := range series.Lines {
				got, want := line.Steps[i], want[line.Name]
				assert.InDelta(t, want.Booked, got.Booked, 1e-5)
				assert.InDelta(t, want.Sampled, got.Sampled, 1e-5)
				require.Equal(t, want.Used == nil, got.Used == nil)
			}
		}
	}
	future, err := s.Series(t.Context(), lab, report.HistoryQuery{By: report.ByQueue, Since: at(2000)}, now)
	require.NoError(t, err)
	assert.Empty(t, future.Lines)
}

func testTimeline(t *testing.T, options Options) {
	s := open(t, options)
	run, elsewhere := job("elsewhere", "bob", 10, 0)
	elsewhere.Members[0].Node, elsewhere.Members[0].Released = "node-2", time.Time{}
	write(t, s, retriedJob(), jobBatch("earlier", "bob", 1, 2), batchOf(run, elsewhere))
	spans := func(namespaces []string, nodes ...string) (texts []string) {
		timeline, err := s.Timeline(t.Context(), namespaces, nodes, report.HistoryQuery{Since: at(20.5), Until: at(30)}, now)
		require.NoError(t, err)
		for _, span := range timeline.Spans {
			texts = append(texts, fmt.Sprint(span.Job, " ", span.Node, " ", span.From.Hour(), " ", span.Until.IsZero()))
		}
		return texts
	}
	assert.Equal(t, []string{"elsewhere node-2 10 true", "retried node-1 23 false", "retried node-1 20 false"}, spans(lab))
	assert.Equal(t, []string{"elsewhere node-2 10 true"}, spans(lab, "node-2", "node-3"))
	assert.Empty(t, spans([]string{"other"}))
}

func testRunUse(t *testing.T, options Options) {
	s, query := open(t, options), report.RunQuery{Namespace: "lab", ID: "a"}
	write(t, s, jobBatch("a", "alice", 0, 2))
	began := at(0).Add(3 * time.Minute)
	add := func(age, length time.Duration, used float64) {
		require.NoError(t, s.AddUse(t.Context(), map[string]UseSample{"run-a": {Began: began, Booked: 2000, Sampled: 1000, Used: used}}, began.Add(age), length))
	}
	add(12*time.Second, 10*time.Second, 500)
	add(61*time.Minute, 30*time.Second, 1000)
	add(69*time.Minute, 10*time.Second, 0)
	points, err := s.RunUse(t.Context(), query)
	require.NoError(t, err)
	assert.Equal(t, []report.UsePoint{
		{Time: began.Add(10 * time.Second), Seconds: 10, Booked: 2, Sampled: 1, Used: 0.5},
		{Time: began.Add(time.Hour), Seconds: 40, Booked: 2, Sampled: 1, Used: 0.75},
	}, points)
	_, err = s.RunUse(t.Context(), report.RunQuery{Namespace: "other", Run: "run-a"})
	require.ErrorIs(t, err, ErrNotFound)

	_, err = s.Prune(t.Context(), at(3))
	require.NoError(t, err)
	write(t, s, jobBatch("a", "alice", 0, 2))
	points, err = s.RunUse(t.Context(), query)
	require.NoError(t, err)
	assert.Empty(t, points, "they go with their run")
}

func testSearch(t *testing.T, options Options) {
	s := open(t, options)
	write(t, s, jobBatch("BERT_large", "alice", 1, 2), jobBatch("bertxlarge", "Émile", 2, 3), jobBatch("100%", "bob", 3, 4))
	for words, want := range map[string][]string{
		"bert": {"bertxlarge", "BERT_large"}, "t_l": {"BERT_large"}, "%": {"100%"}, " Bert  ALICE ": {"BERT_large"}, "ÉMILE": {"bertxlarge"},
		"research bob": {"100%"}, "') OR 1=1 --": nil, "\x00\xff": nil,
	} {
		page, err := s.List(t.Context(), lab, report.HistoryQuery{Search: words, Limit: 10}, now)
		require.NoError(t, err, words)
		var got []string
		for _, run := range page.Runs {
			got = append(got, run.ID)
		}
		assert.Equal(t, want, got, words)
	}
}
