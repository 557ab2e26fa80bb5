package gpulib

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/gpu"
)

// machine has a GPU at each bus address, which is also its UUID. Some addresses stand for trouble.
type machine struct {
	gpu.Library
	buses []string
	hang  chan struct{}
}

func (m machine) Count() (int, error) { return len(m.buses), nil }

func (m machine) Describe(index int) (gpu.Info, error) {
	switch m.buses[index] {
	case "lost":
		return gpu.Info{}, gpu.ErrLost
	case "hangs":
		<-m.hang
	}
	return gpu.Info{UUID: m.buses[index], PCIBusID: m.buses[index]}, nil
}

func (m machine) Status(uuid string) (gpu.Status, error) { return gpu.Status{MIG: uuid == "mig"}, nil }

func connect(t *testing.T, patience time.Duration, buses ...string) *Connection {
	m := machine{buses: buses, hang: make(chan struct{})}
	t.Cleanup(func() { close(m.hang) })
	c := New(func() (gpu.Library, error) { return m, nil }, patience)
	require.Eventually(t, func() bool { return c.Connect() == nil }, time.Minute, time.Millisecond)
	return c
}

func TestASlowLibraryIsUsedOnceItOpens(t *testing.T) {
	hang := make(chan struct{})
	c := New(func() (gpu.Library, error) { <-hang; return machine{}, nil }, time.Millisecond)
	require.ErrorIs(t, c.Connect(), errNotOpen)
	require.ErrorIs(t, c.Connect(), errNotOpen)
	close(hang)
	assert.Eventually(t, c.IsOpen, time.Minute, time.Millisecond)
}

func TestCUDAsOrderIsTheBussAndNotNVMLs(t *testing.T) {
	order, err := connect(t, time.Minute, "10000:01:00.0", "2000:3b:00.0", "0000:af:00.0").ByBus()
	require.NoError(t, err)
	assert.Equal(t, []string{"0000:af:00.0", "2000:3b:00.0", "10000:01:00.0"}, order)
}

func TestOneOddGPUMakesTheOrderUnknown(t *testing.T) {
	for odd, want := range map[string]string{"lost": "GPU 0: the GPU is lost", "mig": "GPU 0: it is in MIG mode"} {
		c := connect(t, time.Minute, odd, "0000:3b:00.0")
		_, err := c.ByBus()
		assert.EqualError(t, err, want)
		usable, err := c.Usable()
		require.NoError(t, err)
		assert.Equal(t, []string{"0000:3b:00.0"}, usable)
	}
	_, err := connect(t, 10*time.Millisecond, "hangs").ByBus()
	assert.ErrorIs(t, err, errSlow)
}
