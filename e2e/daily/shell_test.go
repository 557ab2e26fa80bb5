package daily_test

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// disconnectTimeout is short for the tests' sake, and long enough for a loaded machine.
const disconnectTimeout = 12 * time.Second

var soonGone = "-disconnect-timeout=" + disconnectTimeout.String()

func TestShell(t *testing.T) {
	t.Parallel()
	nodes := []harness.NodeSpec{{GPUs: 1}, {GPUs: 1, Pool: "scarce"}}
	if os.Geteuid() == 0 {
		nodes[1].Isolation = "required"
	}
	c := harness.Start(t, harness.Options{ACL: true, Proxy: true, Nodes: nodes})
	c.Together(map[string]harness.Subtest{
		"it waits for its turn":        testShellWaits,
		"an idle terminal lives on":    testIdleShell,
		"a command without a terminal": testShellCommand,
		"gangctl is killed":            testShellKilled,
		"the network goes silent":      testSilentNetwork,
		"it is never restarted":        testShellIsNotRestarted,
		"rights":                       testShellRights,
	})
}

// shellUser may enter tasks on nodes without isolation too.
func shellUser(c *harness.Cluster) *harness.Cluster {
	return c.User("alice", "list-jobs", "parse-job", "read-job", "submit-job", "read-logs", "alloc-exec", "alloc-node-exec", "alloc-lifecycle")
}

func testShellWaits(t *testing.T, c *harness.Cluster) {
	c = shellUser(c)
	blocker := submit(c, "-pool", "scarce", "-gpus", "1", "sleep", "600")
	c.WaitState(blocker, "running")
	interrupted := openShell(t, c, "-pool", "scarce", "-gpus", "0.5")
	killed := openShell(t, c, "-pool", "scarce", "-gpus", "0.5", "-disconnect-timeout=5s")
	patient := openShell(t, c, "-pool", "scarce", "-gpus", "0.5", "-workdir", "/usr")
	for _, s := range []*terminal{interrupted, killed, patient} {
		s.await(`is queued: .*\d`)
	}
	interrupted.press("\x03")
	assert.Equal(t, 130, interrupted.exitCode())
	c.EndsAs(interrupted.job(), "cancelled")
	require.NoError(t, killed.cmd.Process.Kill())
	killed.exitCode()

	c.Gangctl("cancel", blocker)
	patient.awaitPrompt()
	patient.press("echo $PWD $CUDA_VISIBLE_DEVICES; exit\n")
	patient.await(`/usr GPU-`)
	assert.Zero(t, patient.exitCode())
	assert.Equal(t, "succeeded", c.Status(patient.job()).State)
	assert.Equal(t, 129, c.EndsAs(killed.job(), "failed").ExitCode)
}

func testIdleShell(t *testing.T, c *harness.Cluster) {
	s := openShell(t, shellUser(c).Through(c.Controller()), "-gpus", "0.1", soonGone)
	s.awaitPrompt()
	s.press("echo $PWD $TERM $(stty size)\n")
	s.await(harness.Path() + " vt100 31 101")
	require.NoError(t, pty.Setsize(s.pty, &pty.Winsize{Rows: 40, Cols: 90}))
	c.Consistently("the shell is open", disconnectTimeout+3*time.Second, func() bool { return !s.isClosed() })
	s.press("stty size; sh -c 'echo sleeping$((1+1)); exec sleep 600'\n")
	s.await(`40 90\s+sleeping2`)
	s.press("\x03")
	s.await(`(?s)sleeping2.*[$#] `)
	s.press("exit 7\n")
	assert.Equal(t, 7, s.exitCode(), "Ctrl-C reaches the command, and not gangctl")
	status := c.EndsAs(s.job(), "failed")
	assert.Equal(t, []int{7, 1}, []int{status.ExitCode, status.Attempt})
}

func testShellCommand(t *testing.T, c *harness.Cluster) {
	cmd := shellUser(c).Command("gangctl", "shell", "-env", "A=${b}", "--", "sh", "-c", `cat; echo "$A $0"; exit 3`, "it's")
	cmd.Stdin = strings.NewReader("input\n")
	result := c.Try(cmd)
	assert.Equal(t, "input\n${b} it's\n", result.Stdout, result.Stderr)
	assert.Equal(t, 3, result.Code)
}

func testShellKilled(t *testing.T, c *harness.Cluster) {
	s := openShell(t, shellUser(c), "-gpus", "0.1", soonGone)
	s.awaitPrompt()
	require.NoError(t, s.cmd.Process.Kill())
	s.exitCode()
	assert.Equal(t, 129, c.EndsAs(s.job(), "failed").ExitCode)
	assert.Contains(t, c.TryGangctl("logs", s.job()).Stderr, "has not been in touch for 12 s")

	closed := openShell(t, shellUser(c), "-gpus", "0.1", "-disconnect-timeout=1h")
	closed.awaitPrompt()
	require.NoError(t, closed.cmd.Process.Signal(syscall.SIGHUP))
	closed.exitCode()
	c.EndsAs(closed.job(), "cancelled")
}

func testSilentNetwork(t *testing.T, c *harness.Cluster) {
	nomad, silenceNomad := startRelay(t, c.Servers[0].Address)
	controller, silenceController := startRelay(t, c.Controller().Address)
	s := openShell(t, shellUser(c).WithEnv("NOMAD_ADDR="+nomad, "CARAVAN_ADDR="+controller), "-gpus", "0.1", soonGone)
	s.awaitPrompt()
	silenceNomad()
	silenceController()
	assert.Equal(t, 129, c.EndsAs(s.job(), "failed").ExitCode)
	assert.Equal(t, 255, s.exitCode())
	assert.Contains(t, s.text(), "the connection to the job is lost")
}

func testShellIsNotRestarted(t *testing.T, c *harness.Cluster) {
	s := openShell(t, shellUser(c), "-gpus", "0.1", "-disconnect-timeout=1h")
	s.awaitPrompt()
	require.NoError(t, s.cmd.Process.Kill())
	s.exitCode()
	c.Gangctl("requeue", s.job())
	c.EndsAs(s.job(), "failed")

	s = openShell(t, shellUser(c), "-gpus", "0.1")
	s.awaitPrompt()
	c.Gangctl("cancel", s.job())
	assert.NotZero(t, s.exitCode())
	assert.Contains(t, s.text(), s.job()+" is cancelled")

	s = openShell(t, shellUser(c), "-gpus", "0.1")
	s.awaitPrompt()
	c.User("bob").Gangctl("pause", s.job())
	assert.NotZero(t, s.exitCode())
	assert.Contains(t, s.text(), s.job()+" is cancelled")
	assert.Contains(t, c.EndsAs(s.job(), "cancelled").Reason, "paused by bob")
}

func testShellRights(t *testing.T, c *harness.Cluster) {
	result := c.User("bob", "list-jobs", "parse-job", "read-job", "submit-job").TryGangctl("shell", "-name", "forbidden", "true")
	assert.Contains(t, result.Stderr, "needs a Nomad token with alloc-exec")
	assert.NotContains(t, c.Gangctl("status"), "forbidden")

	result = c.User("bob").TryGangctl("shell", "-name", "unconfined", "true")
	assert.Contains(t, result.Stderr, "alloc-node-exec")
	assert.Equal(t, 255, result.Code)
	c.EndsAs("unconfined", "cancelled")
}
