package history

import (
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func testSeveralAtOnce(t *testing.T, options Options) {
	ids := make([]string, 4)
	var controllers sync.WaitGroup
	for i := range ids {
		s := open(t, options)
		controllers.Go(func() {
			// SQLite may answer that it is busy, and a sender tries again.
			assert.Eventually(t, func() bool { return s.Write(t.Context(), retriedJob()) == nil }, time.Minute, time.Millisecond)
			var err error
			ids[i], err = s.Check(t.Context())
			assert.NoError(t, err)
		})
	}
	controllers.Wait()
	assert.Len(t, slices.Compact(ids), 1)
	checkRetriedJob(t, open(t, options))
}

func testMigrations(t *testing.T, options Options) {
	present, broken, next := open(t, options), open(t, options), open(t, options)
	write(t, present, retriedJob())

	const step = `ALTER TABLE runs ADD COLUMN colour {text};`
	broken.migrations = append(slices.Clone(migrations), step+`SELECT no_such_column FROM runs`)
	_, err := broken.Check(t.Context())
	assert.ErrorContains(t, err, "migrate to schema version")
	checkRetriedJob(t, present)

	next.migrations = append(slices.Clone(migrations), step)
	checkRetriedJob(t, next)
	for _, older := range []*Store{present, open(t, options)} {
		assert.ErrorIs(t, older.Write(t.Context(), array()), ErrNewerSchema)
		assert.ErrorIs(t, older.Problem(), ErrNewerSchema)
	}
}

// testVersion1 opens what the first release with a history stored of retriedJob and array. The fixture never changes.
func testVersion1(t *testing.T, options Options) {
	s := open(t, options)
	name, connect := "testdata/version-1.sqlite.sql", func() (c connection, err error) {
		c.db, _, err = openSQLite(options.Path)
		return c, err
	}
	if options.URL != "" {
		name, connect = "testdata/version-1.postgres.sql", func() (c connection, err error) {
			c.db, err = openPostgres(options.URL, "")
			return c, err
		}
	}
	dump, err := os.ReadFile(name)
	require.NoError(t, err)
	c, err := connect()
	require.NoError(t, err)
	_, err = c.db.Exec(string(dump))
	require.NoError(t, err)
	require.NoError(t, c.db.Close())
	for range 2 {
		checkRetriedJob(t, s)
		checkArray(t, s)
		write(t, s, retriedJob(), array())
	}
}
