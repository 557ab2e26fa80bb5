package history

import (
	"context"
	"fmt"
)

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
