package sched_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

// The only fit is 400 + 300 + 300 on each GPU, and whichever group Nomad places first can spoil that.
func TestGroupsWithoutASafeOrder(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{{GPUs: 2, MemoryMB: 4096, DeviceConfig: "slice_milli = 50"}}})
	c.Run("start with all their slices", withJobs(func(t *testing.T, c *jobs) {
		status := c.run(job{id: "mixed", groups: []group{{name: "large", count: 2, milli: 400}, {name: "small", count: 4, milli: 300}}})
		slicesByGPU := map[string]int{}
		for _, m := range status.Members {
			for _, device := range c.Alloc(m.AllocID).AllocatedResources.Tasks["main"].Devices {
				slicesByGPU[device.Name] += len(device.DeviceIDs)
			}
		}
		assert.Len(t, slicesByGPU, 2)
		for uuid, booked := range slicesByGPU {
			assert.Equal(t, 1000/50, booked, uuid)
		}
		assert.Equal(t, 1, status.Attempt)
	}))
}
