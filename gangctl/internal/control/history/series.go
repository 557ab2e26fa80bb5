package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/report"
)

// seriesStep returns the shortest step that divides a period into no more steps than a chart can show. All are in microseconds.
func seriesStep(period int64) int64 {
	const mostSteps = 200
	for _, step := range []time.Duration{time.Minute, 10 * time.Minute, time.Hour} {
		if period <= mostSteps*step.Microseconds() {
			return step.Microseconds()
		}
	}
	return dayMicros * ((period-1)/(mostSteps*dayMicros) + 1)
}

// Series returns the GPU time of each user or queue in equal steps, which cover the query's period up to now. Steps begin
// at whole minutes, hours or days of UTC.
func (s *Store) Series(ctx context.Context, namespaces []string, query report.HistoryQuery, now time.Time) (report.UseSeries, error) {
	out := report.UseSeries{By: query.By, Lines: []report.SeriesLine{}}
	subject := subjectColumns[query.By]
	if subject == "" || query.By == report.ByModel {
		return out, fmt.Errorf("there is no series by %q", query.By)
	}
	since, until := micros(query.Since), min(microsOrNotYet(query.Until), micros(now))
	b := &seriesBuilder{step: seriesStep(until - since), lines: map[string][]gpuTime{}}
	b.since = since - since%b.step
	b.steps = int(max(0, (until-b.since+b.step-1)/b.step))
	b.until = min(b.since+int64(b.steps)*b.step, micros(now))
	out.Since, out.Until, out.StepSeconds = time.UnixMicro(b.since).UTC(), time.UnixMicro(b.until).UTC(), b.step/1e6

	err := s.read(ctx, func(t *tx) error {
		if err := b.addCharges(ctx, t, subject, namespaces, query); err != nil || b.step < dayMicros {
			return err
		}
		return b.addDays(ctx, t, subject, namespaces, query)
	})
	for _, name := range slices.Sorted(maps.Keys(b.lines)) {
		line := report.SeriesLine{Name: name}
		for _, amount := range b.lines[name] {
			line.Steps = append(line.Steps, amount.hours())
		}
		out.Lines = append(out.Lines, line)
	}
	return out, err
}

type seriesBuilder struct {
	since, until, step int64
	steps              int
	lines              map[string][]gpuTime
}

func (b *seriesBuilder) add(name string, at int64, amount gpuTime) {
	if b.lines[name] == nil {
		b.lines[name] = make([]gpuTime, b.steps)
	}
	sum := &b.lines[name][(at-b.since)/b.step]
	*sum = sum.plus(amount)
}

// addCharges divides charges among the steps. With steps of whole days, it takes only those that daily_totals lacks.
func (b *seriesBuilder) addCharges(ctx context.Context, t *tx, subject string, namespaces []string, query report.HistoryQuery) error {
	q := t.statement()
	days := []string{fmt.Sprint(stillHeld)}
	if b.step < dayMicros {
		days = chargeDays(b.since, b.until)
	}
	var name string
	var milli, started, ended int64
	var utilisation *float64
	return t.each(ctx, q, fmt.Sprintf(`SELECT %s, milli, started, ended, utilisation FROM charges WHERE day IN (%s) AND ended > %s AND started < %s AND %s`,
		subject, strings.Join(days, ", "), q.arg(b.since), q.arg(b.until), q.filter(namespaces, query)), []any{&name, &milli, &started, &ended, &utilisation}, func() error {
		for from, end := max(started, b.since), min(ended, b.until); from < end; {
			to := min(end, from-(from-b.since)%b.step+b.step)
			b.add(name, from, gpuTimeOf(float64(milli)*float64(to-from)/1000, utilisation))
			from = to
		}
		return nil
	})
}

func (b *seriesBuilder) addDays(ctx context.Context, t *tx, subject string, namespaces []string, query report.HistoryQuery) error {
	q := t.statement()
	var name string
	var day int64
	var amount gpuTime
	return t.each(ctx, q, fmt.Sprintf(`SELECT %s, day, sum(booked), sum(sampled), sum(used) FROM daily_totals WHERE day >= %s AND day < %s AND booked > 0 AND %s GROUP BY 1, 2`,
		subject, q.arg(b.since/dayMicros), q.arg((b.until+dayMicros-1)/dayMicros), q.filter(namespaces, query)),
		[]any{&name, &day, &amount.booked, &amount.sampled, &amount.used}, func() error {
			b.add(name, day*dayMicros, amount)
			return nil
		})
}
