package driver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/names"
)

// strays leave the task's process group, its session and its parentage.
const strays = `setsid sleep 600 & (setsid sh -c 'trap "" TERM INT; sleep 600' &); `

const agentConfig = `
client { max_kill_timeout = "10m" }
telemetry { publish_allocation_metrics = true }
`

func TestWithoutIsolation(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{NoController: true, Nodes: []harness.NodeSpec{{GPUs: 2, HostVolumes: volumes(t), AgentConfig: agentConfig}}})
	assert.Equal(t, "none", nodeInfo(t, c).Attributes[names.NodeAttrIsolation])
	c.Together(anyMode())
	c.Together(admissionTests())
	c.Run("restarts", testRestarts)
}

// anyMode holds what must work with and without isolation.
func anyMode() map[string]harness.Subtest {
	return map[string]harness.Subtest{
		"exit code and logs": testExit, "signal and stop": testSignalAndStop, "kill timeout": testKillTimeout,
		"killed supervisor": testKilledSupervisor, "bad config": testBadConfig, "script file": testScriptFile,
		"exec": testExec, "exec ends with its task": testExecEndsWithItsTask,
		"change script": testChangeScript, "stats": testStats, "volumes": testVolumes,
		"release": testRelease, "signal for handlers": testSignalForHandlers, "restart in place": testRestartInPlace, "sticky disk": testStickyDisk,
	}
}

func testExit(t *testing.T, c *harness.Cluster) {
	a := submit(t, c, "", job{script: strays + `echo out; echo err >/dev/stderr; exit 7`})
	assert.Equal(t, 7, a.exit().ExitCode)
	assert.Empty(t, a.processes())
	assert.Equal(t, "out\n", a.stdout())
	assert.Equal(t, "err\n", c.Stderr(a.id, "main"))
}

func testSignalAndStop(t *testing.T, c *harness.Cluster) {
	// The outer shell dies of the kill signal at once. Its child must still get time to finish.
	child := `sh -c 'trap "sleep 0.3; echo saved; exit" TERM; ` + idle + `' & `
	a := start(t, c, "", job{script: `trap 'echo got USR1' USR1; ` + child + `while :; do sleep 0.1; done`, task: "kill_signal = \"SIGHUP\"\nkill_timeout = \"10m\""})
	c.Nomad("alloc", "signal", "-s", "SIGUSR1", a.id)
	c.WaitStdout(a.id, "main", "got USR1")
	a.stop()
	assert.Equal(t, int(syscall.SIGHUP), a.exit().Signal)
	assert.Contains(t, a.stdout(), "saved")
}

func testKillTimeout(t *testing.T, c *harness.Cluster) {
	a := start(t, c, "", job{
		script: strays + `trap '' INT; ` + idle, task: `kill_timeout = "1s"`,
	})
	c.Eventually("the strays", func() bool { return len(a.processes()) >= 3 })
	c.Eventually("the supervisor to take under 15 MB", func() bool { return residentKiB(t, a.supervisor())*1024 < 15_000_000 })
	t.Logf("the supervisor's resident memory is %d KiB", residentKiB(t, a.supervisor()))
	a.stop()
	assert.Equal(t, int(syscall.SIGKILL), a.exit().Signal)
	assert.Empty(t, a.processes())
}

func residentKiB(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kib, err := strconv.Atoi(string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return kib
}

func testKilledSupervisor(t *testing.T, c *harness.Cluster) {
	a := start(t, c, "", job{script: `setsid sleep 600 & ` + idle})
	require.NoError(t, syscall.Kill(a.supervisor(), syscall.SIGKILL))
	assert.Contains(t, a.exit().DisplayMessage, "supervisor ended")
	assert.True(t, a.state("main").Failed)
	assert.Empty(t, a.processes())
}

func testBadConfig(t *testing.T, c *harness.Cluster) {
	for name, bad := range map[string]struct {
		job  job
		want string
	}{
		"command":  {job{config: `command = "no-such-program"`}, `command "no-such-program" was not found`},
		"empty":    {job{config: `args = ["x"]`}, "command is required"},
		"work_dir": {job{script: "true", config: `work_dir = "/no/such"`}, "working folder /no/such"},
		"user":     {job{script: "true", task: `user = "no-such-user"`}, "no-such-user"},
	} {
		assert.Contains(t, refusal(t, c, name, bad.job), bad.want)
	}
}

func testScriptFile(t *testing.T, c *harness.Cluster) {
	out := output(t, c, "", job{
		config: "command = \"${NOMAD_TASK_DIR}/run\"\nargs = [\"a b\", \"$(id); *\"]\nwork_dir = \"tmp\"",
		task: `template {
			destination = "local/run"
			data        = "#!/bin/sh\nprintf '%s|' \"$@\" $(basename $PWD)"
		}`,
	})
	assert.Equal(t, "a b|$(id); *|tmp|", out)
}

func testExec(t *testing.T, c *harness.Cluster) {
	const identity = `id; pwd; cat /proc/self/cgroup; grep -E 'NoNewPrivs|CapBnd' /proc/self/status; readlink /proc/self/ns/mnt; echo $NOMAD_ALLOC_ID`
	a := start(t, c, "", job{script: identity + "; " + idle})
	result := a.exec(identity + "; echo ready; echo complaint >&2; exit 3")
	assert.Equal(t, harness.Result{Stdout: a.stdout(), Stderr: "complaint\n", Code: 3}, result)

	piped := c.Command("nomad", "alloc", "exec", "-t=false", a.id, "cat")
	input := strings.Repeat("0123456789\n", 30_000)
	piped.Stdin = strings.NewReader(input)
	assert.Equal(t, input, c.Must(piped))

	assert.Regexp(t, `^31 101\r\n/dev/pts/\d+\r\n$`, inTerminal(t, a, 31, 101, `until [ "$(stty size)" != "0 0" ]; do sleep 0.1; done; stty size; tty`))
	assert.Contains(t, c.TryNomad("alloc", "exec", "-t=false", a.id, "no-such-program").Stderr, "was not found")

	assert.Equal(t, "left\n", a.exec("sleep 600 & echo left").Stdout)
	a.stop()
	a.wait("main")
	assert.Empty(t, a.processes())
}

func testExecEndsWithItsTask(t *testing.T, c *harness.Cluster) {
	a := start(t, c, "", job{script: "echo ready; until [ -e local/end ]; do sleep 0.1; done"})
	assert.Equal(t, 137, a.exec("touch local/end; exec sleep 600").Code)
	assert.Zero(t, a.exit().ExitCode)
	assert.Empty(t, a.processes())
}

// testChangeScript makes the call that script checks make, without needing Consul.
func testChangeScript(t *testing.T, c *harness.Cluster) {
	const path = "nomad/jobs/change_script"
	c.Nomad("var", "put", path, "v=1")
	a := start(t, c, "", job{script: "echo ready; " + untilTold + "cat go", task: `template {
		destination = "local/v"
		data        = "{{ with nomadVar \"` + path + `\" }}{{ .v }}{{ end }}"
		change_mode = "script"
		splay       = "0s"
		change_script {
			command = "sh"
			args    = ["-c", "cp local/v new; mv new go"]
			timeout = "1m"
		}
	}`})
	c.Nomad("var", "put", "-force", path, "v=2")
	assert.Zero(t, a.exit().ExitCode)
	assert.Equal(t, "ready\n2", a.stdout())
}

func testStats(t *testing.T, c *harness.Cluster) {
	a := start(t, c, "", job{
		script:   `(x=$(head -c 30000000 /dev/zero | tr '\0' x); echo ready; while :; do :; done) & wait`,
		memoryMB: 256, task: `kill_signal = "SIGKILL"`,
	})
	c.Poll("figures of the task's child", func() error {
		stats, err := c.API.Allocations().Stats(c.Alloc(a.id), nil)
		if err != nil {
			return err
		}
		cpu, memory := stats.ResourceUsage.CpuStats, stats.ResourceUsage.MemoryStats
		if cpu.Percent < 1 || cpu.Percent > 150 || cpu.TotalTicks == 0 || memory.RSS < 30_000_000 {
			return fmt.Errorf("they are %+v and %+v", cpu, memory)
		}
		return nil
	})
	a.stop()
}

func volumes(t *testing.T) map[string]string {
	dir := harness.TempDir(t)
	require.NoError(t, os.Chmod(dir, 0o777))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "input"), []byte("data\n"), 0o644))
	return map[string]string{"data": dir}
}

func testVolumes(t *testing.T, c *harness.Cluster) {
	if os.Geteuid() != 0 && c.Try(c.Command("unshare", "--map-root-user", "--mount", "true")).Code != 0 {
		t.Skip("volume mounts need root or user namespaces")
	}
	out := output(t, c, "", job{
		script: `cat /caravan-test/ro/input; echo result >local/rw/output; touch /caravan-test/ro/x 2>&1; cat $NOMAD_TASK_DIR/rw/input`,
		group:  "volume \"data\" {\n type = \"host\"\n source = \"data\"\n}",
		task: `volume_mount {
			volume      = "data"
			destination = "/caravan-test/ro"
			read_only   = true
		}
		volume_mount {
			volume      = "data"
			destination = "local/rw"
		}`,
	})
	assert.Regexp(t, "^data\n.*Read-only file system\ndata\n$", out)
	assert.FileExists(t, filepath.Join(nodeInfo(t, c).HostVolumes["data"].Path, "output"))
	assert.NoDirExists(t, "/caravan-test")
}
