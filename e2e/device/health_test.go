package device_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/names"
)

func uuidsOf(status harness.Status) []string {
	var uuids []string
	for _, member := range status.Members {
		for _, share := range member.GPUs {
			uuids = append(uuids, share.UUID)
		}
	}
	return uuids
}

func waitShown(c *harness.Cluster, text string) {
	c.Poll("gangctl gpus to show "+text, func() error {
		if shown := c.Gangctl("gpus"); !strings.Contains(shown, text) {
			return fmt.Errorf("it shows:\n%s", shown)
		}
		return nil
	})
}

func TestHealth(t *testing.T) {
	t.Parallel()
	gpus := gputest.GPUs(t.Name(), 8)
	gpus[3].Error = gputest.ErrorUnknown
	standIn := gputest.New(t, gpus)
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{onStandIn(standIn)}})
	indexOf := func(uuid string) int {
		return slices.IndexFunc(gpus, func(g gputest.GPU) bool { return g.UUID == uuid })
	}

	c.Run("every call fails on one GPU, and seven stay usable", func(t *testing.T, c *harness.Cluster) {
		assert.NotContains(t, groups(c, 1, 7), gpus[3].UUID)
		waitLog(c, 1, "GPU 3 can't be read")
		env := job{name: "seven", held: true, devices: milli(7000)}.run(c)
		assert.Len(t, strings.Split(env[names.EnvCUDADevices], ","), 7)
		standIn.UpdateGPU(t, 3, func(g *gputest.GPU) { g.Error = 0 })
		waitHealth(c, gpus[3].UUID, "")
		c.StopJobs("seven")
	})

	c.Run("a gang leaves a faulty GPU", func(t *testing.T, c *harness.Cluster) {
		job{name: "gang", held: true, members: 2, devices: milli(1000), meta: `gang_max_restarts = "0"`}.submit(c)
		failed := uuidsOf(c.WaitAttempt("gang", 1))[1]
		standIn.UpdateGPU(t, indexOf(failed), func(g *gputest.GPU) { g.XIDs = []int{31, 119} })
		second := uuidsOf(c.WaitAttempt("gang", 2))
		assert.NotContains(t, second, failed)
		waitShown(c, "XID 119 (the GPU's system processor timed out)")

		lost := second[0]
		standIn.UpdateGPU(t, indexOf(lost), func(g *gputest.GPU) { g.Error = gputest.ErrorLost })
		third := uuidsOf(c.WaitAttempt("gang", 3))
		assert.NotContains(t, third, failed)
		assert.NotContains(t, third, lost)
		waitShown(c, "the GPU is lost")

		// The lost GPU comes back only after the restart, which shows that the new process has polled.
		c.KillPlugin(c.Node(1), names.DevicePlugin)
		standIn.UpdateGPU(t, indexOf(lost), func(g *gputest.GPU) { g.Error = 0 })
		waitHealth(c, lost, "")
		waitHealth(c, failed, "XID 119")
		assert.Contains(t, operate(c, "list"), "XID 119")

		job{name: "waits", held: true, devices: milli(10, attribute("uuid", "=", failed))}.submit(c)
		c.WaitState("waits", "queued")
		c.Consistently("no work on the GPU", time.Second, func() bool { return len(c.Allocs("waits")) == 0 })
		plugin := harness.PluginPID(c.Node(1), names.DevicePlugin)
		operate(c, "clear", failed)
		assert.Equal(t, []string{failed}, uuidsOf(c.WaitAttempt("waits", 1)))
		assert.Equal(t, plugin, harness.PluginPID(c.Node(1), names.DevicePlugin))
		assert.Equal(t, 3, c.Status("gang").Attempt)
		c.StopJobs("gang", "waits")
	})

	c.Run("a gang stays on a GPU that drains, and leaves one that needs a reset", func(t *testing.T, c *harness.Cluster) {
		job{name: "recovers", held: true, devices: milli(500), meta: `gang_max_restarts = "0"`}.submit(c)
		uuid := uuidsOf(c.WaitAttempt("recovers", 1))[0]
		standIn.UpdateGPU(t, indexOf(uuid), func(g *gputest.GPU) { g.Recovery = gputest.RecoveryDrainAndReset })
		waitShown(c, "a reset of the GPU once its tasks have ended")
		assert.NotEqual(t, uuid, job{name: "beside", held: true, devices: milli(500)}.run(c)[names.EnvCUDADevices])
		assert.Equal(t, 1, c.WaitState("recovers", "running").Attempt)

		standIn.UpdateGPU(t, indexOf(uuid), func(g *gputest.GPU) { g.XIDs, g.Recovery = append(g.XIDs, 95, 154), gputest.RecoveryReset })
		assert.NotContains(t, uuidsOf(c.WaitAttempt("recovers", 2)), uuid)
		standIn.UpdateGPU(t, indexOf(uuid), func(g *gputest.GPU) { g.Recovery = gputest.RecoveryNone })
		waitHealth(c, uuid, "")
		c.StopJobs("recovers", "beside")
	})

	c.Run("a process outside Nomad fills half a GPU", func(t *testing.T, c *harness.Cluster) {
		full := gpus[0].UUID
		claim := `echo "$CUDA_VISIBLE_DEVICES 20000" > ` + standIn.Claims() + "/$$"
		job{name: "resident", held: true, script: claim, devices: milli(300, attribute("uuid", "=", full))}.run(c)
		c.Eventually("the task's memory in its stats", func() bool {
			return strings.Contains(c.Nomad("alloc", "status", "-stats", c.Allocs("resident")[0].ID), "20000 / 81920 MiB")
		})
		waitHealth(c, full, "")

		stranger := exec.CommandContext(t.Context(), "sleep", "600")
		require.NoError(t, stranger.Start())
		standIn.UpdateGPU(t, 0, func(g *gputest.GPU) { g.Processes = []gputest.Process{{PID: stranger.Process.Pid, MemoryMiB: 40960}} })
		waitShown(c, fmt.Sprintf(`40960 MiB of 81920 are used outside Nomad's bookings, by process %d ("sleep")`, stranger.Process.Pid))
		assert.NotEqual(t, full, job{name: "next", held: true, devices: milli(700)}.run(c)[names.EnvCUDADevices])
		assert.Equal(t, 1, c.WaitState("resident", "running").Attempt)

		require.NoError(t, stranger.Process.Kill())
		require.Error(t, stranger.Wait())
		waitHealth(c, full, "")
	})
}
