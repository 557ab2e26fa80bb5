package driver_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

// twoProcesses prints its GPU, and then is two lasting processes.
const twoProcesses = `echo $CUDA_VISIBLE_DEVICES; (setsid sleep 600 &); echo ready; exec sleep 600`

// take has NVML report that each of the task's two processes holds some memory.
func (a alloc) take(nvml *gputest.StandIn, eachMiB int) {
	var pids []int
	a.c.Eventually("two processes", func() bool { pids = a.processes(); return len(pids) == 2 })
	claim := fmt.Sprintln(strings.Fields(a.stdout())[0], eachMiB)
	for _, pid := range pids {
		require.NoError(a.t, os.WriteFile(filepath.Join(nvml.Claims(), fmt.Sprint(pid)), []byte(claim), 0o644))
	}
}

func testGuardKills(t *testing.T, c *harness.Cluster, nvml *gputest.StandIn) {
	onFirstGPU := job{script: twoProcesses, resources: `device "nvidia/milligpu/` + gpuUUIDs(t, c)[0] + `" { count = 100 }`}
	greedy, neighbour := start(t, c, "greedy", onFirstGPU), start(t, c, "neighbour", onFirstGPU)
	neighbour.take(nvml, 4096)
	greedy.take(nvml, 4097)
	assert.Regexp(t, `memory guard: the task holds 8194 MiB .* share of 100 milli is 8192 MiB`, greedy.exit().DisplayMessage)
	assert.True(t, greedy.state("main").Failed)
	assert.Empty(t, greedy.processes())
	c.Consistently("the neighbour to run", 1500*time.Millisecond, func() bool { return neighbour.state("main").State == "running" })
	assert.NotContains(t, neighbour.events("main"), "memory guard")
	neighbour.stop()
}

func TestSharesUnderMPSAndAWarningGuard(t *testing.T) {
	t.Parallel()
	nvml, dir := gputest.New(t, gputest.GPUs(t.Name(), 2)), harness.TempDir(t)
	node := harness.NodeSpec{
		DeviceConfig: fmt.Sprintf("nvml_library = %q", nvml.Library()),
		DriverConfig: fmt.Sprintf(`nvml_library = %q
			memory_guard = "warn"
			mps {
				enabled = true
				control = %q
				dir     = %q
			}`, nvml.Library(), gputest.MPSControl(t, dir), dir),
	}
	if os.Geteuid() == 0 {
		node.Isolation = "required"
	}
	c := harness.Start(t, harness.Options{NoController: true, Nodes: []harness.NodeSpec{node}})
	c.Eventually("the GPUs", func() bool { return len(gpuUUIDs(t, c)) == 2 })
	attributes := nodeInfo(t, c).Attributes
	assert.Equal(t, []string{"warn", "true"}, []string{attributes[names.NodeAttrGuard], attributes[names.NodeAttrMPS]})

	c.Run("whole GPUs", func(t *testing.T, c *harness.Cluster) {
		out := output(t, c, "", job{script: showGPUs + "; env | grep -E 'MPS|XLA'; true", milli: []int{1000, 1000}})
		assert.Regexp(t, `^GPU-\S+0,GPU-\S+1\|GPU-\S+0,GPU-\S+1\|1000,1000\|81920,81920\n$`, out)
	})
	c.Run("own limits", testOwnLimits)
	c.Run("warning", func(t *testing.T, c *harness.Cluster) {
		a := start(t, c, "", job{script: twoProcesses, milli: []int{100}})
		c.KillPlugin(c.Node(1), names.DriverPlugin)
		a.take(nvml, 5000)
		a.waitEvent("main", "Warning from the memory guard: the task holds 10000 MiB")
		assert.Len(t, a.processes(), 2)
		testDaemonDown(t, c, a, dir+"/pipe")
	})
}

// testOwnLimits starts tasks of different sizes together, and each fails once.
func testOwnLimits(t *testing.T, c *harness.Cluster) {
	tests := map[string]harness.Subtest{}
	for milli, want := range map[int]string{
		50: "50 4096 5 0=4096M 0.0375", 125: "125 10240 13 0=10240M 0.1125", 300: "300 24576 30 0=24576M 0.2875", 500: "500 40960 50 0=40960M 0.4875",
	} {
		tests[fmt.Sprint(milli)] = func(t *testing.T, c *harness.Cluster) {
			assert.Equal(t, want+"\n"+want+"\n", output(t, c, "", job{
				script: `test -e $CUDA_MPS_PIPE_DIRECTORY/control && echo $CARAVAN_GPU_MILLI $CARAVAN_GPU_MEMORY_MIB $CUDA_MPS_ACTIVE_THREAD_PERCENTAGE \
					$CUDA_MPS_PINNED_DEVICE_MEM_LIMIT $XLA_PYTHON_CLIENT_MEM_FRACTION
					test -e again || { touch again; exit 1; }`,
				milli: []int{milli}, group: "restart {\n attempts = 1\n delay = \"100ms\"\n}",
				task: `env { CUDA_MPS_ACTIVE_THREAD_PERCENTAGE = "100" }`,
			}))
		}
	}
	c.Together(tests)
}

func testDaemonDown(t *testing.T, c *harness.Cluster, client alloc, pipes string) {
	require.NoError(t, os.Rename(pipes+"/control", pipes+"/broken"))
	assert.Contains(t, refusal(t, c, "down", job{script: "echo ran", milli: []int{100}}), "it would have no MPS limits")
	c.Eventually("the node to say so", func() bool { return nodeInfo(t, c).Attributes[names.NodeAttrMPSDown] == "true" })
	c.AddController(harness.ControllerSpec{})
	c.Submit(held(job{script: "true", milli: []int{100}}, "patient"))
	c.WaitStatus("patient", "the reason", func(s harness.Status) bool { return strings.Contains(s.Reason, "MPS daemon is down") })
	require.NoError(t, os.Remove(pipes+"/broken"))
	assert.Equal(t, 1, c.WaitState("patient", "succeeded").Attempt)
	client.waitEvent("main", "The MPS daemon was down and has been started again")
	assert.FileExists(t, pipes+"/control")
}
