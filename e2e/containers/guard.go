//go:build docker || podman

package containers

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/admission"
	"caravan/internal/gpu/gputest"
)

// CheckGuard runs two containers on one GPU, each with a share of 20000 MiB, and lets one pass it.
func CheckGuard(t *testing.T, r Rig) {
	gpu := GPUs[0]
	share := fmt.Sprintf(`device "nvidia/milligpu" {
  count = 250
  constraint {
    attribute = "${device.attr.uuid}"
    value     = %q
  }
}`, gpu.UUID)
	// The workers have no variables, so only their cgroup tells whose they are.
	start := func(name string) (harness.Member, []int) {
		worker := fmt.Sprintf("sleep 1d %d", rand.Int32()) // The number sets its command line apart.
		script := fmt.Sprintf("env -i %[1]s & env -i %[1]s &", worker)
		member := r.Launch(Job{Name: name, InMeta: `gang_max_restarts = "0"`, Main: Task{Script: script + Idle, InResources: share}})[0]
		var pids []int
		r.Eventually("the workers to start", func() bool { pids = findProcesses(worker); return len(pids) == 2 })
		return member, pids
	}
	greedy, greedyPIDs := start("greedy")
	modest, modestPIDs := start("modest-neighbour")
	hold := func(greedyEachMiB int) {
		r.NVML.UpdateGPU(t, 0, func(gpu *gputest.GPU) {
			gpu.Processes = []gputest.Process{
				{PID: greedyPIDs[0], MemoryMiB: greedyEachMiB}, {PID: greedyPIDs[1], MemoryMiB: greedyEachMiB},
				{PID: modestPIDs[0], MemoryMiB: 19000},
			}
		})
	}
	defer r.NVML.UpdateGPU(t, 0, func(gpu *gputest.GPU) { gpu.Processes = nil })

	hold(9500)
	r.Consistently("both run within their shares", 3*time.Second, func() bool {
		return harness.IsAlive(greedyPIDs[0]) && harness.IsAlive(modestPIDs[0])
	})
	assert.Equal(t, 2, strings.Count(r.Gangctl("gpus"), "guard"))

	hold(15000)
	figures := "the task holds 30000 MiB of GPU memory on " + gpu.UUID + ", and its share of 250 milli is 20000 MiB"
	assert.Contains(t, r.WaitState("greedy", "failed").Reason, figures)
	assert.True(t, slices.ContainsFunc(r.Alloc(greedy.AllocID).TaskStates["main"].Events, func(event *api.TaskEvent) bool {
		return event.DisplayMessage == admission.GuardKilled+figures
	}), "the task's event")
	assert.False(t, slices.ContainsFunc(greedyPIDs, harness.IsAlive))
	assert.True(t, harness.IsAlive(modestPIDs[0]))
	status := r.Status("modest-neighbour")
	require.Equal(t, "running", status.State)
	assert.Equal(t, modest.AllocID, status.Members[0].AllocID)
}

// findProcesses returns the IDs, as the host knows them, of the processes with a command line.
func findProcesses(command string) (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline") // The pattern is well-formed.
	for _, file := range files {
		// A process that has ended has no command line.
		if line, _ := os.ReadFile(file); strings.ReplaceAll(string(line), "\x00", " ") == command+" " {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			pids = append(pids, pid)
		}
	}
	return pids
}
