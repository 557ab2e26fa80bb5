package hardlimit

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/driver/internal/gpulib"
	"caravan/internal/booking"
	"caravan/internal/gpu"
	"caravan/internal/gpu/gputest"
	"caravan/internal/gpu/nvml"
)

// unifiedRoot returns where cgroup v2 is mounted. Most machines with v1 have it too, with no controllers.
func unifiedRoot(t *testing.T) string {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	require.NoError(t, err)
	if os.Geteuid() != 0 || len(mounts) == 0 {
		t.Skip("the hard limit needs root and cgroup v2")
	}
	return mounts[0].Mountpoint
}

func TestLimitsThroughNVML(t *testing.T) {
	root, gpus := unifiedRoot(t), gputest.GPUs(t.Name(), 3)
	gpus[2].MIG = true
	standIn := gputest.New(t, gpus, gputest.Driver(615))
	connection := gpulib.New(func() (gpu.Library, error) { return nvml.Open(standIn.Library()) }, time.Minute)

	limiter := &Limiter{GPUs: connection, Root: root}
	require.NoError(t, limiter.Available(), "a GPU in MIG mode is none of ours")
	trial := standIn.Limits()
	require.Len(t, trial, 2)
	assert.NoDirExists(t, trial[0].Cgroup)

	dir, err := os.MkdirTemp(root, "caravan-test-")
	require.NoError(t, err)
	defer os.Remove(dir)
	share := booking.Booking{UUID: gpus[1].UUID, Milli: 250, GPUMemoryMiB: 8400, ReservedMiB: 400}
	require.NoError(t, limiter.Apply(dir, []booking.Booking{share}))
	assert.Equal(t, []gputest.Limit{{UUID: share.UUID, Cgroup: dir, SoftBytes: 0, HardBytes: 2000 << 20}}, standIn.Limits()[2:])
	assert.ErrorContains(t, limiter.Apply(filepath.Join(dir, "gone"), []booking.Booking{share}), share.UUID)

	assert.EqualError(t, (&Limiter{GPUs: connection, Root: t.TempDir()}).Available(), "it needs cgroup v2, and an agent that runs as root")
	for function, want := range map[string]string{
		"nvmlDeviceSetMemoryLimits_v1": "set the memory limit: Not Supported", "nvmlDeviceGetMemoryLimits_v1": "read the memory limit back: Not Supported",
	} {
		standIn.UpdateGPU(t, 1, func(g *gputest.GPU) { g.Errors = map[string]int{function: gputest.ErrorNotSupported} })
		assert.EqualError(t, (&Limiter{GPUs: connection, Root: root}).Available(), share.UUID+": "+want)
	}
}
