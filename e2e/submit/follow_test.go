package submit_test

import (
	"io"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// failsOnce is a member of a gang whose first attempt fails, once both members have printed.
const failsOnce = `echo out $GANG_ATTEMPT; printf 'err %s' $GANG_ATTEMPT >&2; touch "$0/$GANG_RANK"
[ $GANG_ATTEMPT = 2 ] && exit; until [ -e "$0/0" -a -e "$0/1" ]; do sleep 0.1; done; exit 1`

func testFollow(t *testing.T, c *harness.Cluster) {
	id := submit(t, c, "-n", "2", "-gang", "sh", "-c", failsOnce, t.TempDir())
	followed := c.TryGangctl("logs", "-f", id)
	require.Zero(t, followed.Code, followed.Stderr)
	assert.Equal(t, []string{"[0] out 1", "[0] out 2", "[1] out 1", "[1] out 2"}, sortedLines(followed.Stdout))
	assert.Equal(t, []string{"[0] err 1", "[0] err 2", "[1] err 1", "[1] err 2"}, sortedLines(followed.Stderr))

	const all = "[0] out 1\n[1] out 1\n[0] out 2\n[1] out 2\n"
	assert.Equal(t, all, c.Gangctl("logs", id))
	assert.Equal(t, "out 2\n", c.Gangctl("logs", id, "-latest", "-rank", "1", "-no-prefix"))
	reader := c.Token("reader", `namespace "default" { capabilities = ["list-jobs", "read-job", "read-logs"] }`)
	assert.Equal(t, all, c.Gangctl("logs", "-token", reader, id))

	c.Submit(rotating)
	lines := c.Gangctl("logs", "-f", "-no-prefix", "rotating")
	assert.Equal(t, 400000, strings.Count(lines, "\n"))
	assert.True(t, strings.HasSuffix(lines, "\n399999\n400000\n"))
	assert.Equal(t, "[0] 399999\n[0] 400000\n", c.Gangctl("logs", "-tail", "2", "rotating"))
}

// rotating fills three log files.
const rotating = `job "rotating" {
  type = "batch"
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  group "count" {
    task "count" {
      driver = "caravan"
      config {
        command = "seq"
        args    = ["400000"]
      }
      logs {
        max_file_size = 1
      }
    }
  }
}`

func testExec(t *testing.T, c *harness.Cluster) {
	dir := t.TempDir()
	id := submit(t, c, "-n", "2", "-gang", "-name", "idle", "-output", dir+"/%r", "sh", "-c",
		`trap 'echo interrupted; exit' INT; echo ready; while :; do sleep 0.1; done`)
	c.WaitState(id, "running")
	c.Eventually("both traps", func() bool { return strings.Count(c.TryGangctl("logs", id).Stdout, "ready") == 2 })
	for _, member := range c.Status(id).Members {
		require.Zero(t, c.TryExec(member.AllocID, "main", "true").Code)
	}
	all := c.TryGangctl("exec", "-all", "idle", "sh", "-c", `printf "$GANG_RANK $0"; exit $((GANG_RANK * 5))`, "${x}")
	assert.Equal(t, []string{"[0] 0 ${x}", "[1] 1 ${x}"}, sortedLines(all.Stdout), all.Stderr)
	assert.Equal(t, 5, all.Code)

	one := c.Command("gangctl", "exec", id, "-rank", "1", "--", "sh", "-c", "cat; echo $GANG_RANK")
	one.Stdin = strings.NewReader("rank ")
	assert.Equal(t, "rank 1\n", c.Must(one))
	assert.Contains(t, c.TryGangctl("exec", "-rank", "2", id, "true").Stderr, "its ranks are 0 to 1")

	shell := c.Command("gangctl", "exec", id)
	terminal, err := pty.StartWithSize(shell, &pty.Winsize{Rows: 31, Cols: 97})
	require.NoError(t, err)
	defer terminal.Close()
	_, err = io.WriteString(terminal, `until [ "$(stty size)" = "31 97" ]; do sleep 0.1; done; echo "rank $GANG_RANK"; exit 3`+"\n")
	require.NoError(t, err)
	screen, _ := io.ReadAll(terminal) // A terminal's end is an error.
	require.Error(t, shell.Wait())
	assert.Equal(t, 3, shell.ProcessState.ExitCode())
	assert.Contains(t, string(screen), "rank 0")

	assert.Equal(t, "idle\n"+id+"\n", c.WithEnv("COMP_LINE=gangctl cancel idl").Gangctl())

	assert.Equal(t, 1, c.TryGangctl("cancel", "idle", "missing").Code)
	assert.Equal(t, "running", c.Status(id).State)
	c.Gangctl("cancel", "idle")
	assert.Equal(t, []string{"[0] interrupted", "[0] ready", "[1] interrupted", "[1] ready"}, sortedLines(c.Gangctl("logs", "-f", id)))
	assert.Equal(t, "ready\ninterrupted\n", readFile(t, dir, "1"))
	assert.Equal(t, 1, c.TryGangctl("wait", id).Code)
	assert.Contains(t, c.Gangctl("cancel", id), "already ended: cancelled")
}

func testOutput(t *testing.T, c *harness.Cluster) {
	dir := t.TempDir()
	id := submit(t, c, "-wait", "-name", "kept", "-workdir", dir, "-output", "new folder/%x 100%%/%j-%r.log",
		"sh", "-c", `echo attempt $GANG_ATTEMPT >&2; [ $GANG_ATTEMPT = 2 ]`)
	assert.Equal(t, "[0] attempt 1\n[0] attempt 2\n", c.TryGangctl("logs", "-f", id).Stderr)
	failed := c.TryGangctl("submit", "-wait", "-retries", "0", "sh", "-c", "exit 127")
	require.Equal(t, 127, failed.Code)
	c.Eventually("the failed job to be collected", func() bool {
		require.NoError(t, c.API.System().GarbageCollect())
		_, _, err := c.API.Jobs().Info(strings.TrimSpace(failed.Stdout), c.Query())
		return err != nil
	})
	collected := c.TryGangctl("wait", strings.TrimSpace(failed.Stdout))
	assert.Equal(t, 127, collected.Code)
	assert.True(t, strings.HasSuffix(failed.Stderr, collected.Stderr), "%s\n%s", failed.Stderr, collected.Stderr)
	c.Eventually("the job to be collected", func() bool {
		require.NoError(t, c.API.System().GarbageCollect())
		return strings.Contains(c.TryGangctl("logs", id).Stderr, "no logs of it any more")
	})
	assert.Equal(t, "attempt 1\nattempt 2\n", readFile(t, dir, "new folder", "kept 100%", id+"-0.log"))
	c.Gangctl("wait", id)
}
