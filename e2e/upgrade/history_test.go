package upgrade_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// historyHasTheJobs checks that members which started under the released controller are billed from their start.
func (w *workload) historyHasTheJobs(t *testing.T, c *harness.Cluster) {
	type run struct {
		State    string
		ExitCode int `json:"exit_code"`
		Bookings []struct {
			AllocID string `json:"alloc_id"`
			From    time.Time
		}
	}
	// The member of the array that had ended was collected under the released controller.
	for id, members := range map[string]int{w.whole.ID: 2, w.fractions.ID: 2, w.array.ID: 2, w.replicas.ID: 2, w.failed.ID: 1} {
		var got run
		c.Poll("the members of "+id+" in the history", func() error {
			if got = ask[run](c, "history", "-json", id); len(got.Bookings) != members {
				return fmt.Errorf("it has %d", len(got.Bookings))
			}
			return nil
		})
		for _, booking := range got.Bookings {
			started := c.Alloc(booking.AllocID).TaskStates["main"]
			require.NotNil(t, started)
			assert.WithinDuration(t, started.StartedAt, booking.From, time.Millisecond, id)
		}
		if id == w.failed.ID {
			assert.Equal(t, []any{"failed", 7}, []any{got.State, got.ExitCode})
		}
	}
}
