//go:build long

package journal_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
)

// The job outlasts the time between two samples.
func TestUsedHoursFollowTheGPUsUtilisation(t *testing.T) {
	t.Parallel()
	gpus := gputest.GPUs(t.Name(), 1)
	gpus[0].Utilization = 42
	library := fmt.Sprintf("nvml_library = %q\npoll_interval = \"200ms\"", gputest.New(t, gpus).Library())
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{{DeviceConfig: library}}})
	id := submit(c, "-gpus", "0.5", "sleep", "40")
	ended(c, id, 1)
	type hours struct {
		Booked float64 `json:"booked_gpu_hours"`
		Used   float64 `json:"used_gpu_hours"`
	}
	got := await(c, "the job", "/v1/history/job", ofJob(id), func(hours) bool { return true })
	assert.InEpsilon(t, 0.5*40/3600, got.Booked, 0.02)
	assert.InEpsilon(t, 0.42*got.Booked, got.Used, 0.001)
}
