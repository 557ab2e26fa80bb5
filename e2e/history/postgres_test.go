package history_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/postgrestest"
)

func TestPostgres(t *testing.T) {
	t.Parallel()
	server := postgres{harness.Postgres(t)}
	controller := harness.ControllerSpec{Config: queues + server.Config(prices, `retention = "30d"`)}
	c := harness.Start(t, harness.Options{ACL: true, Nodes: oneNode, Controller: controller})
	c.AddController(controller)
	awaitDoctor(c, "^ok: The history is kept in PostgreSQL")
	testCommands(c)
	c.Run("full", server.testFull)
	c.Run("corrupt", server.testCorrupt)
	c.Run("down, while the leader changes", server.testDown)
}

type postgres struct{ *postgrestest.Server }

// ask runs a statement, and scans its one row into the targets, if there are any.
func (p postgres) ask(t *testing.T, statement string, targets ...any) {
	db, err := pgx.Connect(t.Context(), p.URL()+"&default_transaction_read_only=off")
	require.NoError(t, err)
	defer db.Close(t.Context())
	if len(targets) > 0 {
		err = db.QueryRow(t.Context(), statement).Scan(targets...)
	} else {
		_, err = db.Exec(t.Context(), statement)
	}
	require.NoError(t, err)
}

// testFull makes the server refuse all writes, as hosted ones do when their disk is nearly full.
func (p postgres) testFull(t *testing.T, c *harness.Cluster) {
	readOnly := func(value string) {
		p.ask(t, "ALTER SYSTEM SET default_transaction_read_only = "+value)
		p.ask(t, "SELECT pg_reload_conf()")
	}
	readOnly("on")
	runThrough(c, "read-only", func(string) {
		assert.Contains(t, c.TryGangctl("history").Stderr, "have yet to reach the history")
		assert.NotEmpty(t, listed(c))
	}, func() { readOnly("off") })
}

func (p postgres) testCorrupt(t *testing.T, c *harness.Cluster) {
	var file string
	p.ask(t, "SELECT current_setting('data_directory') || '/' || pg_relation_filepath('runs')", &file)
	p.ask(t, "CHECKPOINT")
	sound, err := os.ReadFile(file)
	require.NoError(t, err)
	replace := func(content []byte) {
		p.Stop()
		require.NoError(t, os.WriteFile(file, content, 0o600))
		p.Start()
	}
	replace(bytes.Repeat([]byte("junk"), len(sound)/4))
	runThrough(c, "invalid page", func(string) { assert.Contains(t, refusal(c, "history"), "invalid page") }, func() { replace(sound) })
}

// testDown also has the new leader apply the retention, which a leader does at once and then each minute.
func (p postgres) testDown(t *testing.T, c *harness.Cluster) {
	p.Stop()
	said := runThrough(c, "connect", func(string) {
		assert.NotContains(t, refusal(c, "usage", "-since", "1d"), p.Password)
		harness.Stop(c.Controller())
	}, p.Start)
	assert.NotContains(t, said, p.Password)

	all := listed(c)
	p.ask(t, "UPDATE runs SET ended = ended - 31 * 86400000000 WHERE job = (SELECT job FROM runs WHERE owner = '=dora')")
	c.Restart(c.Controller())
	harness.Stop(c.Controllers[1])
	c.Eventually("the old run to go", func() bool { return c.TryGangctl("history", "-json", "-user", "=dora").Stdout == "[]\n" })
	assert.Len(t, listed(c), len(all)-1)
	bill := c.TryGangctl("usage", "-since", "40d")
	assert.Contains(t, bill.Stderr, "past the history's retention")
	assert.NotContains(t, bill.Stdout, "dora")
}
