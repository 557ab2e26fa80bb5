package driver

import (
	"fmt"
	"time"

	"caravan/driver/internal/state"
	"caravan/driver/internal/sticky"
)

// previousEndLimit is how long an allocation waits for the end of the one whose disk it takes over.
// The controller has seen that end, so Nomad's client should have only its cleaning up left to do.
const previousEndLimit = 30 * time.Second

// takeOverDisk moves the data of the allocation with a short ID, if any, to that of the task.
func (d *Driver) takeOverDisk(t *task, previous string) error {
	if previous == "" {
		return nil
	}
	takeover := sticky.Takeover{Store: state.Beside(t.Nomad.GetAllocDir()), Heir: t.alloc, Previous: previous, Patience: previousEndLimit}
	report, err := takeover.Run(t.life)
	if report != "" {
		d.emit(t, report)
	}
	if err != nil {
		return fmt.Errorf("take over the sticky disk of allocation %.8s: %w", previous, err)
	}
	return nil
}
