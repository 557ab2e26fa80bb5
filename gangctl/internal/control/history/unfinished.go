package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// GapFinder is a database that tells what it lacks.
type GapFinder interface {
	UnfinishedLister
	// Missing takes the ends of runs by their IDs. It returns those that aren't stored, and aren't past the retention.
	Missing(ctx context.Context, ends map[string]time.Time) (map[string]time.Time, error)
}

var _ GapFinder = (*Store)(nil)

// Unfinished implements UnfinishedLister.
func (s *Store) Unfinished(ctx context.Context) (batch Batch, err error) {
	// Only a literal lets a database use the partial indexes.
	goesOn := fmt.Sprint("ended = ", int64(notYet))
	err = s.read(ctx, func(t *tx) (err error) {
		q := t.statement()
		if batch.Runs, err = entries[Run](ctx, t, q, `SELECT entry FROM runs WHERE `+goesOn+` AND state = 'running'`); err != nil {
			return err
		}
		members, err := t.members(ctx, q, goesOn)
		if err != nil {
			return err
		}
		batch.Attempts, err = entries[Attempt](ctx, t, q, `SELECT entry FROM attempts WHERE id IN
			(SELECT id FROM attempts WHERE `+goesOn+` UNION ALL SELECT attempt FROM members WHERE `+goesOn+`)`)
		addMembers(batch.Attempts, members)
		return err
	})
	return batch, err
}

// Missing implements GapFinder.
func (s *Store) Missing(ctx context.Context, ends map[string]time.Time) (map[string]time.Time, error) {
	const runsAtOnce = 5000
	missing := maps.Clone(ends)
	return missing, s.read(ctx, func(t *tx) error {
		var prunedBefore int64
		if err := t.QueryRowContext(ctx, `SELECT pruned_before FROM history`).Scan(&prunedBefore); err != nil {
			return err
		}
		maps.DeleteFunc(missing, func(_ string, end time.Time) bool { return micros(end) < prunedBefore })
		// The ID of a run is hexadecimal, and so is its own key.
		for ids := range slices.Chunk(slices.Sorted(maps.Keys(missing)), runsAtOnce) {
			q := t.statement()
			stored, err := column[string](ctx, t, q, `SELECT id FROM runs WHERE `+q.in("id", ids))
			if err != nil {
				return err
			}
			for _, id := range stored {
				delete(missing, id)
			}
		}
		return nil
	})
}
