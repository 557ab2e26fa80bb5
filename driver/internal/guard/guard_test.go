package guard

import (
	"errors"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"caravan/internal/booking"
	"caravan/internal/gpu"
)

// growing fails once, and then has the task's second process grow by 1 MiB at each reading.
type growing struct{ readings uint64 }

func (g *growing) Processes(string) ([]gpu.Process, error) {
	if g.readings++; g.readings == 1 {
		return nil, errors.New("busy")
	}
	return []gpu.Process{{PID: 1, MemoryBytes: 95 << 20}, {PID: 2, MemoryBytes: g.readings << 20}, {PID: 3, MemoryBytes: 1 << 40}}, nil
}

func TestABreachIsTheFirstMiBPastTheShareAndTheSlack(t *testing.T) {
	share := booking.Booking{UUID: "GPU-a", Milli: 100, GPUMemoryMiB: 1100, ReservedMiB: 100}
	for slackMiB, held := range map[int64]string{0: "101", 7: "108"} {
		g := Guard{Source: &growing{}, Interval: time.Millisecond, Log: hclog.NewNullLogger()}
		breach := g.Watch(t.Context(), share, slackMiB, func(pid int) bool { return pid < 3 })
		assert.Equal(t, "the task holds "+held+" MiB of GPU memory on GPU-a, and its share of 100 milli is 100 MiB", breach)
	}
}
