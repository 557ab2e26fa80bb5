package history

import (
	"context"
	"time"
)

// Prune deletes the runs that ended before a time, with their attempts, output and charges. A derived job stays
// as long as its parent does. Prune works in small transactions, so that writes can come between them.
func (s *Store) Prune(ctx context.Context, before time.Time) (deleted int, err error) {
	const runsAtOnce = 500
	for {
		var runs []string
		err := s.transact(ctx, writing, func(t *tx) (err error) {
			q := t.statement()
			limit := q.arg(micros(before))
			runs, err = column[string](ctx, t, q, `SELECT id FROM runs WHERE ended < `+limit+` AND NOT EXISTS
				(SELECT 1 FROM runs parent WHERE parent.id = runs.parent_run AND parent.ended >= `+limit+`) ORDER BY ended LIMIT `+q.arg(runsAtOnce))
			if err != nil || len(runs) == 0 {
				return err
			}
			return t.deleteRuns(ctx, runs, micros(before))
		})
		if err != nil || len(runs) == 0 {
			return deleted, err
		}
		deleted += len(runs)
	}
}

func (t *tx) deleteRuns(ctx context.Context, runs []string, before int64) error {
	q, changes := t.statement(), totalChanges{}
	ofRuns := q.in("", runs)
	if err := t.removeCharges(ctx, q, "run"+ofRuns, changes); err != nil {
		return err
	}
	if err := t.changeTotals(ctx, changes); err != nil {
		return err
	}
	ofAttempts := `attempt IN (SELECT id FROM attempts WHERE run` + ofRuns + `)`
	for _, from := range []string{
		`outputs WHERE alloc_id IN (SELECT alloc_id FROM members WHERE ` + ofAttempts + `)`,
		`members WHERE ` + ofAttempts,
		`attempts WHERE run` + ofRuns,
		`jobspecs WHERE run` + ofRuns,
		`run_use WHERE run` + ofRuns,
		`runs WHERE id` + ofRuns,
	} {
		if err := t.exec(ctx, `DELETE FROM `+from, q.args...); err != nil {
			return err
		}
	}
	for k := range changes {
		err := t.exec(ctx, `DELETE FROM daily_totals WHERE day = $1 AND namespace = $2 AND owner = $3 AND queue = $4 AND model = $5 AND booked = 0`,
			k.day, k.namespace, k.owner, k.queue, k.model)
		if err != nil {
			return err
		}
	}
	return t.exec(ctx, `UPDATE history SET pruned_before = $1 WHERE pruned_before < $1`, before)
}
