package history

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// dayMicros is the length of a day. Charges are cut at midnight, UTC, so that a bill can take whole days from
// daily_totals, and needs single charges only for the two days at its ends.
const dayMicros = int64(24 * time.Hour / time.Microsecond)

// stillHeld is the day of a charge whose member has not released its GPUs.
const stillHeld = -1

// chargeDays returns, for a statement, the days of the charges that can lie in a period.
func chargeDays(since, until int64) []string {
	days := []string{strconv.Itoa(stillHeld)}
	for day := since / dayMicros; day <= until/dayMicros; day++ {
		days = append(days, strconv.FormatInt(day, 10))
	}
	return days
}

// payer has the keys of whom an attempt is charged to. A derived job is charged as its parent.
type payer struct{ namespace, job, owner, queue string }

func payerOf(a *Attempt) payer {
	return payer{key(a.Namespace), key(cmp.Or(a.ParentJob, a.Job)), key(a.User), key(a.Queue)}
}

// charge is a row of charges.
type charge struct {
	payer
	day                   int64
	allocID, model, run   string
	milli, started, ended int64
	utilisation           *float64
}

func chargesOf(a *Attempt, m Member) (charges []charge) {
	started, ended := micros(m.Booked), microsOrNotYet(m.Released)
	if started == 0 {
		return nil
	}
	milli := map[string]int64{}
	for _, share := range m.GPUs {
		if share.Milli > 0 {
			milli[key(share.Model)] += int64(share.Milli)
		}
	}
	for _, model := range slices.Sorted(maps.Keys(milli)) {
		c := charge{payerOf(a), stillHeld, key(m.AllocID), model, key(a.Run), milli[model], started, ended, m.Utilisation}
		if ended == notYet {
			charges = append(charges, c)
			continue
		}
		for ; c.started < ended; c.started = c.ended {
			c.day = c.started / dayMicros
			c.ended = min(ended, (c.day+1)*dayMicros)
			charges = append(charges, c)
		}
	}
	return charges
}

// totalKey is the key of daily_totals.
type totalKey struct {
	day                            int64
	namespace, owner, queue, model string
}

// totalChanges has what to add to daily_totals. The amounts are whole numbers, so taking a charge back leaves nothing of it.
type totalChanges map[totalKey]struct{ booked, sampled, used int64 }

func (changes totalChanges) add(c charge, sign int64) {
	if c.day == stillHeld {
		return
	}
	k := totalKey{c.day, c.namespace, c.owner, c.queue, c.model}
	total, booked := changes[k], c.milli*(c.ended-c.started)/1000
	total.booked += sign * booked
	if c.utilisation != nil {
		total.sampled += sign * booked
		total.used += sign * int64(math.Round(float64(booked)**c.utilisation))
	}
	changes[k] = total
}

// replaceCharges removes the charges of some allocations of some runs, adds others, and keeps daily_totals in step.
func (t *tx) replaceCharges(ctx context.Context, runs, allocIDs []string, added []charge) error {
	changes := totalChanges{}
	if len(allocIDs) > 0 {
		q := t.statement()
		// As an expression alloc_id is only a filter, so that the index isn't searched for every pair of the two lists.
		if err := t.removeCharges(ctx, q, q.in("run", runs)+" AND "+q.in("alloc_id || ''", allocIDs), changes); err != nil {
			return err
		}
	}
	slices.SortFunc(added, func(a, b charge) int { return cmp.Or(cmp.Compare(a.day, b.day), strings.Compare(a.allocID, b.allocID)) })
	var rows [][]any
	for _, c := range added {
		changes.add(c, 1)
		rows = append(rows, []any{c.day, c.allocID, c.model, c.run, c.namespace, c.job, c.owner, c.queue, c.milli, c.started, c.ended, c.utilisation})
	}
	if err := t.insert(ctx, "charges (day, alloc_id, model, run, namespace, job, owner, queue, milli, started, ended, utilisation)", rows, ""); err != nil {
		return err
	}
	return t.changeTotals(ctx, changes)
}

func (t *tx) removeCharges(ctx context.Context, q *statement, where string, changes totalChanges) error {
	var c charge
	return t.each(ctx, q, `DELETE FROM charges WHERE `+where+` RETURNING day, namespace, owner, queue, model, milli, started, ended, utilisation`,
		[]any{&c.day, &c.namespace, &c.owner, &c.queue, &c.model, &c.milli, &c.started, &c.ended, &c.utilisation}, func() error {
			changes.add(c, -1)
			return nil
		})
}

func (t *tx) changeTotals(ctx context.Context, changes totalChanges) error {
	var rows [][]any
	for k, change := range changes {
		if change.booked != 0 || change.sampled != 0 || change.used != 0 {
			rows = append(rows, []any{k.day, k.namespace, k.owner, k.queue, k.model, change.booked, change.sampled, change.used})
		}
	}
	return t.insert(ctx, "daily_totals (day, namespace, owner, queue, model, booked, sampled, used)", rows,
		`ON CONFLICT (day, namespace, owner, queue, model) DO UPDATE SET booked = daily_totals.booked + excluded.booked,
		sampled = daily_totals.sampled + excluded.sampled, used = daily_totals.used + excluded.used`)
}
