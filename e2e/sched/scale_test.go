package sched_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

// Nomad updates the members in place for the new count just as the controller stops them, which can undo
// the stop. Several services are scaled, since the order is a matter of chance.
func TestAScaledServiceRestartsWhole(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: []harness.NodeSpec{{GPUs: 2, MemoryMB: 8192}}})
	c.Run("from 2 members to 3", withJobs(func(t *testing.T, c *jobs) {
		var services []harness.Status
		for i := range 3 {
			services = append(services, c.run(job{id: fmt.Sprint("service-", i), kind: "service", groups: fractions(2, 200)}))
		}
		for _, before := range services {
			c.Nomad("job", "scale", "-detach", before.ID, "w", "3")
		}
		for _, before := range services {
			c.WaitStatus(before.ID, "3 members that run", func(s harness.Status) bool { return s.State == "running" && len(s.Members) == 3 })
			for _, m := range before.Members {
				assert.Equal(t, "complete", c.Alloc(m.AllocID).ClientStatus)
			}
		}
	}))
}
