package history

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// subjectColumns names the column of charges and daily_totals for each way to divide GPU time.
var subjectColumns = map[string]string{report.ByUser: "owner", report.ByQueue: "queue", report.ByModel: "model"}

// gpuTime is in milli times milliseconds, as in daily_totals.
type gpuTime struct{ booked, sampled, used float64 }

// gpuTimeOf returns some booked time with its use, if that is known.
func gpuTimeOf(booked float64, utilisation *float64) gpuTime {
	if utilisation == nil {
		return gpuTime{booked: booked}
	}
	return gpuTime{booked, booked, booked * *utilisation}
}

func (g gpuTime) plus(o gpuTime) gpuTime {
	return gpuTime{g.booked + o.booked, g.sampled + o.sampled, g.used + o.used}
}

func (g gpuTime) hours() report.GPUHours {
	const gpuHour = names.WholeGPU * float64(time.Hour/time.Millisecond)
	hours := report.GPUHours{Booked: g.booked / gpuHour, Sampled: g.sampled / gpuHour}
	if g.sampled > 0 {
		hours.Used = new(g.used / gpuHour)
	}
	return hours
}

// sumCharges returns the three columns of a gpuTime, for the parts of a table's charges that lie between two times.
func (q *statement) sumCharges(table string, since, until int64) string {
	overlap := fmt.Sprintf("%[2]s(%[1]s(%[3]s.ended, %[5]s) - %[2]s(%[3]s.started, %[4]s), 0)", q.dialect.least, q.dialect.greatest, table, q.arg(since), q.arg(until))
	booked := "milli * CAST(" + overlap + " AS DOUBLE PRECISION) / 1000"
	return fmt.Sprintf("sum(%[1]s), sum(CASE WHEN utilisation IS NULL THEN 0 ELSE %[1]s END), sum(%[1]s * coalesce(utilisation, 0))", booked)
}

// Prices has the price of one GPU for one hour by its model, and under "*" that of all other models.
type Prices map[string]float64

// Bill returns the GPU time in some namespaces between the query's Since and Until, or now if that is earlier. By
// must be one of report.BillGroupings. Only a bill by job comes in pages, of at most Limit lines.
func (s *Store) Bill(ctx context.Context, namespaces []string, query report.HistoryQuery, prices Prices, now time.Time) (report.Bill, error) {
	b := &biller{namespaces: namespaces, query: query, prices: prices, since: micros(query.Since), until: min(microsOrNotYet(query.Until), micros(now))}
	b.Bill = report.Bill{By: query.By, Since: query.Since, Until: time.UnixMicro(b.until).UTC(), Namespaces: namespaces, Lines: []report.BillLine{}}
	if err := decodeCursor(query.After, &b.after.job, &b.after.namespace, &b.after.owner); err != nil {
		return b.Bill, err
	}
	err := s.read(ctx, func(t *tx) error {
		if err := b.warnOfGaps(ctx, t); err != nil || b.until <= b.since {
			return err
		}
		if query.By == report.ByJob {
			return b.byJob(ctx, t)
		}
		return b.byTotals(ctx, t)
	})
	return b.Bill, err
}

type biller struct {
	report.Bill
	namespaces   []string
	query        report.HistoryQuery
	prices       Prices
	since, until int64
	after        payer
}

func (b *biller) warnOfGaps(ctx context.Context, t *tx) error {
	var created, prunedBefore int64
	if err := t.QueryRowContext(ctx, `SELECT created, pruned_before FROM history`).Scan(&created, &prunedBefore); err != nil {
		return err
	}
	switch text := func(at int64) string { return time.UnixMicro(at).UTC().Format(time.RFC3339) }; {
	case b.since < prunedBefore:
		b.Warnings = append(b.Warnings, "Jobs that ended before "+text(prunedBefore)+" are past the history's retention, and are not in this bill.")
	case b.since < created && b.since > 0:
		b.Warnings = append(b.Warnings, "The history began at "+text(created)+", so this bill may lack jobs from before then.")
	}
	return nil
}

// add adds the time on one model to the last line, or to a new one if the last is about something else.
func (b *biller) add(about report.BillSubject, model string, amount gpuTime) {
	if amount.booked <= 0 {
		return
	}
	if len(b.Lines) == 0 || b.Lines[len(b.Lines)-1].BillSubject != about {
		b.Lines = append(b.Lines, report.BillLine{BillSubject: about})
	}
	part := report.BillLine{GPUHours: amount.hours()}
	price, priced := b.prices[model]
	if !priced {
		price, priced = b.prices["*"]
	}
	switch {
	case priced:
		part.Cost = new(price * part.Booked)
	case len(b.prices) > 0:
		part.UnpricedModels = []string{model}
	}
	b.Lines[len(b.Lines)-1].Add(part)
}

// byTotals takes the whole days from daily_totals, and the rest from the charges.
func (b *biller) byTotals(ctx context.Context, t *tx) error {
	subject := subjectColumns[b.query.By]
	if subject == "" {
		return fmt.Errorf("there is no bill by %q", b.query.By)
	}
	q := t.statement()
	filter := q.filter(b.namespaces, b.query)
	firstWhole, afterWhole := (b.since+dayMicros-1)/dayMicros, b.until/dayMicros
	partDays := []string{q.arg(stillHeld)}
	if b.since%dayMicros != 0 {
		partDays = append(partDays, q.arg(b.since/dayMicros))
	}
	if b.until%dayMicros != 0 {
		partDays = append(partDays, q.arg(b.until/dayMicros))
	}
	// Grouping by expressions keeps SQLite from walking an index in that order, past the charges of all days.
	text := fmt.Sprintf(`SELECT %[1]s || '', model || '', %[3]s FROM charges WHERE day IN (%[4]s) AND ended > %[5]s AND started < %[6]s AND %[2]s GROUP BY 1, 2
		UNION ALL SELECT %[1]s, model, sum(booked), sum(sampled), sum(used) FROM daily_totals WHERE day >= %[7]s AND day < %[8]s AND %[2]s GROUP BY 1, 2`,
		subject, filter, q.sumCharges("charges", b.since, b.until), strings.Join(partDays, ", "), q.arg(b.since), q.arg(b.until), q.arg(firstWhole), q.arg(afterWhole))
	type row struct {
		name, model string
		gpuTime
	}
	var rows []row
	var r row
	err := t.each(ctx, q, text, []any{&r.name, &r.model, &r.booked, &r.sampled, &r.used}, func() error {
		rows = append(rows, r)
		return nil
	})
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Or(strings.Compare(a.name, b.name), strings.Compare(a.model, b.model)) })
	for _, r := range rows {
		subjects := map[string]report.BillSubject{report.ByUser: {User: r.name}, report.ByQueue: {Queue: r.name}, report.ByModel: {Model: r.name}}
		b.add(subjects[b.query.By], r.model, r.gpuTime)
	}
	return err
}

// byJob sums the period's charges of the jobs after the last page's. Each page reads them all, so pages should be large.
func (b *biller) byJob(ctx context.Context, t *tx) error {
	// A line takes a row for each of its models. So that the first is whole, there are more rows than a job can have models.
	const spareRows = 256
	q := t.statement()
	where := fmt.Sprintf(`%s AND ended > %s AND started < %s`, q.filter(b.namespaces, b.query), q.arg(b.since), q.arg(b.until))
	if b.query.After != "" {
		where += fmt.Sprintf(" AND (job, namespace, owner) > (%s, %s, %s)", q.arg(key(b.after.job)), q.arg(key(b.after.namespace)), q.arg(key(b.after.owner)))
	}
	// With OR in place of the union, SQLite would look each row up twice.
	const selectCharges = `SELECT job, namespace, owner, model, milli, started, ended, utilisation FROM charges WHERE `
	inPeriod := fmt.Sprintf(`(%[1]s day = %[3]d AND %[2]s UNION ALL %[1]s day BETWEEN %[4]s AND %[5]s AND %[2]s) AS parts`,
		selectCharges, where, stillHeld, q.arg(b.since/dayMicros), q.arg(b.until/dayMicros))
	var about report.BillSubject
	var model string
	var amount gpuTime
	rows := 0
	err := t.each(ctx, q, `SELECT job, namespace, owner, model, `+q.sumCharges("parts", b.since, b.until)+` FROM `+inPeriod+
		` GROUP BY job, namespace, owner, model ORDER BY job, namespace, owner, model LIMIT `+q.arg(b.query.Limit+spareRows),
		[]any{&about.Job, &about.Namespace, &about.User, &model, &amount.booked, &amount.sampled, &amount.used}, func() error {
			rows++
			b.add(about, model, amount)
			return nil
		})
	if len(b.Lines) > 1 && (rows == b.query.Limit+spareRows || len(b.Lines) > b.query.Limit) {
		b.Lines = b.Lines[:min(len(b.Lines)-1, b.query.Limit)]
		last := b.Lines[len(b.Lines)-1]
		b.Next = encodeCursor(last.Job, last.Namespace, last.User)
	}
	return err
}
