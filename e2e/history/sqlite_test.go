package history_test

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	_ "modernc.org/sqlite" // It registers the driver "sqlite".

	"caravan/e2e/harness"
)

func TestSQLite(t *testing.T) {
	t.Parallel()
	config := queues + "history {\n" + prices + "\n}\n" + `preemption { min_run_time = "0s" }`
	c := harness.Start(t, harness.Options{ACL: true, Nodes: oneNode, Controller: harness.ControllerSpec{Config: config}})
	awaitDoctor(c, "^ok: The history is kept in SQLite")
	testCommands(c)
	c.Run("rerun of a jobspec", testRerunJobspec)
	c.Together(map[string]harness.Subtest{
		"rerun of a pipeline": testRerunPipeline, "rerun of an array of two groups": testRerunGroups, "what can't be rerun": testNoRerun,
		"a failed prestart task": testFailedPrestart, "replicas": testReplicas,
	})
	c.Run("moved, paused and collected", testMovedAndPaused)
	c.Run("shrunk", testShrunk)
	c.Run("sim export", testExport)
	c.Run("full", testSQLiteFull)
	c.Run("corrupt, and restored from a backup", testSQLiteCorrupt)
	c.Run("a second controller without a disk", testNoDisk)
}

// testSQLiteFull has the kernel refuse the controller's writes to files, which needs no file system of its own.
func testSQLiteFull(t *testing.T, c *harness.Cluster) {
	var usual unix.Rlimit
	pid := c.Controller().PID()
	older := submit(c, "-name", "twice", "true")
	c.EndsAs(older, "succeeded")
	c.Eventually("the older job to be in the history", func() bool { return strings.Contains(c.Gangctl("history", "-state", "succeeded"), older) })
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &usual))
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 0, Max: usual.Max}, nil))
	runThrough(c, "write the history", func(id string) {
		bill := c.TryGangctl("usage", "-by", "job")
		assert.Zero(t, bill.Code, bill)
		assert.Contains(t, bill.Stderr, "have yet to reach the history")
		assert.NotContains(t, bill.Stdout, id)

		newer := submit(c, "-name", "twice", "-retries", "0", "sh", "-c", "exit 9")
		c.EndsAs(newer, "failed")
		assert.Contains(t, c.TryGangctl("status", "twice").Stderr, "twice is taken to be "+newer)
		c.Collect(older, newer)
		assert.Equal(t, 9, c.TryGangctl("wait", newer).Code)
		c.Eventually("the name to stand for neither", func() bool {
			result := c.TryGangctl("wait", "twice")
			require.NotZero(t, result.Code, "the name must not stand for the older job")
			return strings.Contains(result.Stderr, "have yet to reach the history")
		})
	}, func() { require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &usual, nil)) })
}

func testSQLiteCorrupt(t *testing.T, c *harness.Cluster) {
	file, before := filepath.Join(c.Controller().DataDir, "history.db"), listed(c)
	db, err := sql.Open("sqlite", file)
	require.NoError(t, err)
	_, err = db.Exec("VACUUM INTO $1", file+".backup")
	require.NoError(t, err)
	require.NoError(t, db.Close())

	harness.Stop(c.Controller())
	require.NoError(t, os.WriteFile(file, bytes.Repeat([]byte("junk"), 5000), 0o600))
	c.Restart(c.Controller())
	runThrough(c, "not a database", func(id string) {
		for _, command := range [][]string{{"history"}, {"history", "-json"}, {"usage", "-csv"}, {"rerun", id}} {
			assert.Contains(t, refusal(c, command...), "not a database")
		}
	}, func() {
		harness.Stop(c.Controller())
		require.NoError(t, os.Rename(file+".backup", file))
		c.Restart(c.Controller())
	})
	assert.Equal(t, before, listed(c)[1:])
}

func testNoDisk(t *testing.T, c *harness.Cluster) {
	// Not even root can make a folder in a file.
	first := c.Controller()
	second := c.AddController(harness.ControllerSpec{Env: []string{"CARAVAN_DATA_DIR=", "STATE_DIRECTORY=", "XDG_STATE_HOME=" + c.WriteFile("file", "")}})
	awaitDoctor(c, `warning: The 2 controllers .* don't share one database \((.* at http.*: SQLite, .*: none|.* at http.*: none, .*: SQLite)\)`)
	assert.NotContains(t, c.TryGangctl("usage", "-by", "user").Stderr, "don't share one database", "the second has never led")

	harness.Stop(c.Controller())
	awaitDoctor(c, "warning: No history is kept, since there is no data folder")
	c.EndsAs(submit(c, "true"), "succeeded")
	assert.Contains(t, refusal(c, "history"), "keeps no history")
	dir := t.TempDir()
	export := c.TryGangctl("sim", "export", "-nodes", dir+"/nodes.csv", "-pods", dir+"/pods.csv")
	assert.Zero(t, export.Code)
	assert.Contains(t, export.Stderr, "only the jobs that Nomad remembers")

	harness.Stop(second)
	c.Restart(first)
	c.Eventually("the bill to warn of the other leader", func() bool {
		return strings.Contains(c.TryGangctl("usage", "-by", "user").Stderr, "don't share one database")
	})
}
