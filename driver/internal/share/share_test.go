package share

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/internal/admission"
	"caravan/internal/booking"
	"caravan/internal/names"
)

func set(t *testing.T, bookings ...booking.Booking) Set {
	env := map[string]string{}
	for i, b := range bookings {
		b.GPUMemoryMiB = 10_000
		env[fmt.Sprint(booking.KeyPrefix, i)], env[names.EnvNvidiaDevices] = b.Encode(), b.UUID
	}
	s, err := FromEnv(env)
	require.NoError(t, err)
	return s
}

func TestMatch(t *testing.T) {
	share := func(milli int, gpus ...string) admission.Share { return admission.Share{Milli: milli, GPUs: gpus} }
	two := set(t, booking.Booking{UUID: "a", Milli: 300}, booking.Booking{UUID: "b", Milli: 300})
	assert.NoError(t, two.Match([]admission.Share{share(300, "a", "b"), share(300, "a")}), "the first must give way")
	assert.Error(t, two.Match([]admission.Share{share(300, "a"), share(300, "a")}))
	assert.Error(t, two.Match([]admission.Share{share(300, "a")}))
	assert.Error(t, two.Match([]admission.Share{share(300, "a"), share(299, "b")}))

	coarse := set(t, booking.Booking{UUID: "a", Milli: 300, SliceMilli: 50})
	for milli, matches := range map[int]bool{250: false, 251: true, 300: true, 301: false} {
		assert.Equal(t, matches, coarse.Match([]admission.Share{share(milli, "a")}) == nil, milli)
	}
}

func TestTwoBlocksOnOneGPUAreOneShare(t *testing.T) {
	env := map[string]string{booking.KeyPrefix + "X": "forged", "TF_FORCE_GPU_ALLOW_GROWTH": "false"}
	set(t, booking.Booking{UUID: "a", Milli: 100}, booking.Booking{UUID: "a", Milli: 200}).SetEnv(env, Showing{})
	assert.Equal(t, map[string]string{
		names.EnvCUDADevices: "a", names.EnvNvidiaDevices: "a", names.EnvGPUMilli: "300", names.EnvGPUMemory: "3000",
		"CUPY_GPU_MEMORY_LIMIT": "19.76%", "XLA_PYTHON_CLIENT_MEM_FRACTION": "0.1976", "TF_FORCE_GPU_ALLOW_GROWTH": "false",
		booking.EnvFraction: "0.1976",
	}, env)
}

func TestJAXGetsOneSetting(t *testing.T) {
	env := map[string]string{"XLA_CLIENT_MEM_FRACTION": "0.1"}
	set(t, booking.Booking{UUID: "a", Milli: 1}).SetEnv(env, Showing{})
	assert.NotContains(t, env, "XLA_PYTHON_CLIENT_MEM_FRACTION")
	assert.Equal(t, "0.05%", env["CUPY_GPU_MEMORY_LIMIT"])
}

func TestNvidiasOwnBookingIsShown(t *testing.T) {
	s, err := FromEnv(map[string]string{names.EnvNvidiaDevices: "MIG-1,MIG-2"})
	require.NoError(t, err)
	env := map[string]string{names.EnvCUDADevices: "0,1,2"}
	s.SetEnv(env, Showing{})
	assert.Equal(t, "MIG-1,MIG-2", env[names.EnvCUDADevices])
}

func TestNearCPUs(t *testing.T) {
	near := func(uuid, cpus string) booking.Booking { return booking.Booking{UUID: uuid, Milli: 1, NearCPUs: cpus} }
	assert.Equal(t, []int{0, 1, 2, 3, 8}, set(t, near("a", "0-2,8"), near("b", "2-3")).NearCPUs())
	assert.Nil(t, set(t, near("a", "0-2"), near("b", "")).NearCPUs())
}

func TestPoolsArePartsOfWhatCUDAReports(t *testing.T) {
	share := set(t, booking.Booking{UUID: "a", Milli: 250, ReservedMiB: 400}) // 2,400 MiB, and a pool of 1,800.
	for hardLimited, want := range map[bool]string{false: "0.1433", true: "0.5733"} {
		env := map[string]string{}
		share.SetEnv(env, Showing{HardLimited: hardLimited})
		assert.Equal(t, want, env["XLA_PYTHON_CLIENT_MEM_FRACTION"])
		assert.Equal(t, want, env[booking.EnvFraction])
	}
}

func TestPyTorchsFractionJoinsTheJobsSettings(t *testing.T) {
	const older, newer, ours = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "per_process_memory_fraction:0.1976"
	for _, test := range []struct{ job, want map[string]string }{
		{map[string]string{}, map[string]string{older: ours}},
		{map[string]string{newer: "expandable_segments:True,"}, map[string]string{newer: "expandable_segments:True," + ours}},
		{map[string]string{older: "", newer: "a:b"}, map[string]string{older: ours, newer: "a:b," + ours}},
		{map[string]string{older: "per_process_memory_fraction:0.1"}, map[string]string{older: "per_process_memory_fraction:0.1"}},
	} {
		set(t, booking.Booking{UUID: "a", Milli: 300}).SetEnv(test.job, Showing{PyTorchFraction: true})
		maps.DeleteFunc(test.job, func(key, _ string) bool { return key != older && key != newer })
		assert.Equal(t, test.want, test.job)
	}
}
