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

// keepDisk saves the data of an allocation with a sticky disk from Nomad's garbage collection. It must
// come before the task's end is reported.
func (d *Driver) keepDisk(t *task) {
	if t.admission == nil || !t.admission.KeepsDisk {
		return
	}
	store := state.Beside(t.Nomad.GetAllocDir())
	if err := sticky.Keep(store, t.alloc); err != nil {
		d.emit(t, fmt.Sprintf("The sticky disk will be lost if Nomad collects this allocation: %v", err))
	}
	time.AfterFunc(state.KeptFor, func() { d.prune(store) })
}
