package history

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"time"
)

//go:embed migrations/001.sql
var firstSchema string

//go:embed migrations/002.sql
var addRunUse string

// migrations has, at each index, the SQL that takes the schema from that version to the next. One that was
// released never changes.
var migrations = []string{firstSchema, addRunUse}

// ErrNewerSchema says that a later release has changed the database.
var ErrNewerSchema = errors.New("a newer release of Caravan has changed the database")

// The table "history" has one row, and the same columns in every version.
const createHistoryTable = `CREATE TABLE IF NOT EXISTS history (
  version BIGINT NOT NULL, id TEXT NOT NULL, created BIGINT NOT NULL, pruned_before BIGINT NOT NULL)`

// migrate brings the schema up to date, and returns the database's ID. The transaction must hold the write lock.
func migrate(ctx context.Context, t *tx, steps []string) (id string, err error) {
	if err := t.exec(ctx, createHistoryTable); err != nil {
		return "", err
	}
	err = t.exec(ctx, `INSERT INTO history SELECT 0, $1, $2, 0 WHERE NOT EXISTS (SELECT 1 FROM history)`, rand.Text(), micros(time.Now()))
	if err != nil {
		return "", err
	}
	var version int
	if err := t.QueryRowContext(ctx, `SELECT version, id FROM history`).Scan(&version, &id); err != nil {
		return "", err
	}
	if version >= len(steps) || version < 0 {
		return id, checkVersion(version, len(steps))
	}
	for ; version < len(steps); version++ {
		if err := t.exec(ctx, t.dialect.types.Replace(steps[version])); err != nil {
			return "", fmt.Errorf("migrate to schema version %d: %w", version+1, err)
		}
	}
	return id, t.exec(ctx, `UPDATE history SET version = $1`, version)
}

func checkVersion(stored, known int) error {
	switch {
	case stored > known:
		return fmt.Errorf("%w: its schema has version %d, and this release knows only up to %d", ErrNewerSchema, stored, known)
	case stored < known:
		return fmt.Errorf("the schema has version %d where %d was expected", stored, known)
	}
	return nil
}
