package mps

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/booking"
	"caravan/internal/gpu/gputest"
)

func newDaemon(t *testing.T) *Daemon {
	dir := t.TempDir()
	return &Daemon{Config: Config{Control: gputest.MPSControl(t, dir), Dir: dir + "/run/mps"}}
}

func TestTheDaemonIsStartedOnlyWhenItIsDown(t *testing.T) {
	d := newDaemon(t)
	d.Config.MultiUser = true
	control, broken := d.Config.PipeDir()+"/control", d.Config.PipeDir()+"/broken"
	ensure := func() bool {
		started, err := d.Ensure(t.Context())
		require.NoError(t, err)
		return started
	}
	assert.True(t, ensure())
	assert.False(t, ensure())
	arguments, err := os.ReadFile(control)
	require.NoError(t, err)
	assert.Equal(t, "-d -multiuser-server\n", string(arguments))

	require.NoError(t, os.Rename(control, broken))
	_, err = d.Ensure(t.Context())
	require.ErrorContains(t, err, "its logs are in "+d.Config.logDir())
	require.NoError(t, os.Remove(broken))
	assert.True(t, ensure())
}

func TestAMissingControlProgramIsNamed(t *testing.T) {
	d := newDaemon(t)
	d.Config.Control = "no-such-control"
	_, err := d.Ensure(t.Context())
	require.ErrorContains(t, err, `"no-such-control": executable file not found`)
}

func TestEveryUserReachesThePipesUnderAStrictUmask(t *testing.T) {
	d := newDaemon(t)
	defer syscall.Umask(syscall.Umask(0o077))
	_, err := d.Ensure(t.Context())
	require.NoError(t, err)
	for _, dir := range []string{d.Config.PipeDir(), d.Config.Dir, filepath.Dir(d.Config.Dir)} {
		info, err := os.Stat(dir)
		require.NoError(t, err)
		assert.EqualValues(t, 0o755, info.Mode().Perm(), dir)
	}
}

func TestTheSmallestShareLimitsCompute(t *testing.T) {
	env := map[string]string{"CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "100"}
	Config{Dir: "/mps"}.SetEnv(env, []booking.Booking{
		{UUID: "GPU-a", Milli: 1000, GPUMemoryMiB: 8000}, {UUID: "GPU-b", Milli: 121, GPUMemoryMiB: 8000},
	})
	assert.Equal(t, map[string]string{
		"CUDA_MPS_PIPE_DIRECTORY": "/mps/pipe", "CUDA_MPS_ACTIVE_THREAD_PERCENTAGE": "13",
		"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT": "0=8000M,1=968M",
	}, env)
}
