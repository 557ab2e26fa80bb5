//go:build long

package journal_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

// The job outlasts the time between two samples, and has a busier neighbour on its GPU.
func TestUsedHoursFollowTheTasksOwnUse(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{{GPUs: 1, DeviceConfig: `poll_interval = "200ms"`}}})
	submit(c, "-gpus", "0.5", "-env", "CARAVAN_SIMULATED_GPU_USE=70", "sleep", "600")
	id := submit(c, "-gpus", "0.5", "-env", "CARAVAN_SIMULATED_GPU_USE=21", "sleep", "40")
	ended(c, id, 1)
	type hours struct {
		Booked float64 `json:"booked_gpu_hours"`
		Used   float64 `json:"used_gpu_hours"`
	}
	got := await(c, "the job", "/v1/history/job", ofJob(id), func(hours) bool { return true })
	assert.InEpsilon(t, 0.5*40/3600, got.Booked, 0.02)
	assert.InEpsilon(t, 0.42*got.Booked, got.Used, 0.05)
}
