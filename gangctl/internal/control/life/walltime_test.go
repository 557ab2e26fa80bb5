package life

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/nomad"
)

func TestTheWalltimeWaitsForASlowNodeButNotForEver(t *testing.T) {
	s := admittedOf(t, 1, nil)
	alloc, placed, patience := s.place(1)[0], s.Now, s.Timing.StartTimeout
	s.wait(patience - time.Second)
	assert.Zero(t, s.WalltimeStart())
	assert.Empty(t, s.StalledStatus())
	s.wait(time.Second)
	assert.Equal(t, placed.Add(patience), s.WalltimeStart())
	assert.Equal(t, "0 of 1 members have been started by their nodes after "+patience.String(), s.StalledStatus())

	for name, c := range map[string]struct{ started, want time.Duration }{
		"a slow start":             {7 * time.Second, 7 * time.Second},
		"a clock that is behind":   {-time.Hour, 0},
		"a clock that is too fast": {time.Hour, patience},
	} {
		s.set(alloc, "t", nomad.Task{Started: placed.Add(c.started)})
		assert.Equal(t, placed.Add(c.want), s.WalltimeStart(), name)
		assert.Empty(t, s.StalledStatus(), name)
	}
}
