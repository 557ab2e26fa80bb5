// Package guard notices a task that holds more GPU memory than its share.
package guard

import (
	"context"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"caravan/internal/booking"
	"caravan/internal/gpu"
)

// HardLimitSlackMiB is how far a task under a hard limit may seem to be past its share. NVML's list
// and the limit may count a little differently, and a task at its limit must get an error, not a kill.
const HardLimitSlackMiB = 512

// Source is the part of gpu.Library that the guard reads.
type Source interface {
	Processes(uuid string) ([]gpu.Process, error)
}

// Guard reads each watched share once in every Interval.
type Guard struct {
	Source   Source
	Interval time.Duration
	Log      hclog.Logger
}

// Watch blocks until the processes that a task owns hold more than its share and the slack, and
// returns the figures as a sentence. It returns "" when ctx ends. A GPU that hangs blocks only its watchers.
func (g Guard) Watch(ctx context.Context, share booking.Booking, slackMiB int64, owns func(pid int) bool) string {
	ticker := time.NewTicker(g.Interval)
	defer ticker.Stop()
	failing := false
	for {
		select {
		case <-ctx.Done():
			return ""
		case <-ticker.C:
		}
		processes, err := g.Source.Processes(share.UUID)
		if err != nil && !failing {
			g.Log.Warn("the memory guard can't read a GPU", "gpu", share.UUID, "error", err)
		}
		failing = err != nil
		if held := heldMiB(processes, owns); held > share.MemoryMiB()+slackMiB && ctx.Err() == nil {
			return fmt.Sprintf("the task holds %d MiB of GPU memory on %s, and its share of %d milli is %d MiB",
				held, share.UUID, share.Milli, share.MemoryMiB())
		}
	}
}

func heldMiB(processes []gpu.Process, owns func(pid int) bool) int64 {
	var bytes uint64
	for _, p := range processes {
		if owns(p.PID) {
			bytes += p.MemoryBytes
		}
	}
	return int64(bytes >> 20)
}
