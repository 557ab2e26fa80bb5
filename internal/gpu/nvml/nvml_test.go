//go:build linux && cgo

package nvml_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/internal/gpu"
	"caravan/internal/gpu/gputest"
	"caravan/internal/gpu/nvml"
)

var standIn *gputest.StandIn

// libraryVariable is set for the processes that inOwnProcess starts, which share no stand-in.
const libraryVariable = "CARAVAN_TEST_NVML"

func TestMain(m *testing.M) {
	if os.Getenv(libraryVariable) != "" {
		m.Run()
		return
	}
	var err error
	if standIn, err = gputest.Build(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer standIn.Remove()
	m.Run()
}

func open(t *testing.T, gpus []gputest.GPU) gpu.Library {
	standIn.Update(t, func(s *gputest.State) { *s = gputest.State{GPUs: gpus} })
	library, err := nvml.Open(standIn.Library())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, library.Close()) })
	return library
}

func TestOpenSaysWhyItFails(t *testing.T) {
	_, err := nvml.Open(filepath.Join(t.TempDir(), "libnvidia-ml.so.1"))
	require.ErrorContains(t, err, "libnvidia-ml.so.1: cannot open shared object file")

	_, err = nvml.Open("libc.so.6")
	require.ErrorContains(t, err, "libc.so.6 has no function nvmlInit_v2")

	standIn.Update(t, func(s *gputest.State) { s.InitError = gputest.ErrorDriverNotLoaded })
	_, err = nvml.Open(standIn.Library())
	require.EqualError(t, err, "start NVML: Driver Not Loaded")
}

func TestDescribe(t *testing.T) {
	gpus := gputest.GPUs("a", 2)
	gpus[1].ReservedMiB = 600
	gpus[1].NUMANode, gpus[1].NearCPUs = 1, []int{2, 4, 5, 62, 63, 64, 65, 130}
	library := open(t, gpus)

	info, err := library.Describe(1)
	require.NoError(t, err)
	require.Equal(t, gpu.Info{
		Index: 1, UUID: gpus[1].UUID, Model: "NVIDIA H100 80GB HBM3", MemoryMiB: 81920, Minor: 1,
		NUMANode: 1, NearCPUs: "2,4-5,62-65,130", PCIBusID: "0000:11:00.0", DriverVersion: "570.00",
		ComputeCapability: "9.0", PowerLimitW: 700, BAR1MiB: 131072, PCIBandwidthMBps: 63008,
		MaxCoreClockMHz: 1980, MaxMemoryClockMHz: 2619, Persistence: "Enabled", Display: "Disabled", ReservedMiB: 600,
	}, info)

	info, err = library.Describe(0)
	require.NoError(t, err)
	require.Equal(t, -1, info.NUMANode)
	require.Empty(t, info.NearCPUs)
}

func TestCloseness(t *testing.T) {
	gpus := gputest.GPUs("a", 5)
	gpus[0].NVLinks, gpus[1].NVLinks = []int{1, 1}, []int{0, 0}
	gpus[2].NVLinks = []int{gputest.NVSwitch, gputest.NVSwitch, gputest.NVSwitch, gputest.NVSwitch}
	gpus[3].NVLinks = gpus[2].NVLinks[:3]
	gpus[4].NUMANode = 1
	library := open(t, gpus)
	for pair, want := range map[[2]int]int{
		{0, 1}: 102, {2, 3}: 103, {3, 2}: 103, {0, 2}: gpu.LinkHostBridge, {2, 0}: gpu.LinkHostBridge, {0, 4}: gpu.LinkSystem,
	} {
		got, err := library.Closeness(gpus[pair[0]].UUID, gpus[pair[1]].UUID)
		require.NoError(t, err)
		require.Equal(t, want, got, pair)
	}
}

func TestProcessesAreListedOnce(t *testing.T) {
	gpus := gputest.GPUs("a", 1)
	self, parent := os.Getpid(), os.Getppid()
	gpus[0].Processes = []gputest.Process{
		{PID: self, MemoryMiB: 100}, {PID: self, MemoryMiB: 100, List: "graphics"}, {PID: 1, MemoryMiB: 7, List: "mps"},
	}
	claim := filepath.Join(standIn.Claims(), strconv.Itoa(parent))
	require.NoError(t, os.WriteFile(claim, []byte(gpus[0].UUID+" 30\n"), 0o600))
	defer os.Remove(claim)

	processes, err := open(t, gpus).Processes(gpus[0].UUID)
	require.NoError(t, err)
	want := []gpu.Process{{PID: 1, MemoryBytes: 7 << 20}, {PID: parent, MemoryBytes: 30 << 20}, {PID: self, MemoryBytes: 100 << 20}}
	require.ElementsMatch(t, want, processes)
}

func TestStatusOfOneGPUSurvivesAnother(t *testing.T) {
	gpus := gputest.GPUs("a", 2)
	gpus[1].ReservedMiB = 600
	gpus[1].UnlistedMiB, gpus[1].UncorrectedECC, gpus[1].Utilization, gpus[1].RemapFailed = 9, 2, 80, true
	library := open(t, gpus)
	_, err := library.Describe(0)
	require.NoError(t, err)
	standIn.UpdateGPU(t, 0, func(g *gputest.GPU) { g.Error = gputest.ErrorLost })

	_, err = library.Status(gpus[0].UUID)
	require.ErrorIs(t, err, gpu.ErrLost)
	status, err := library.Status(gpus[1].UUID)
	require.NoError(t, err)
	require.Equal(t, gpu.Status{
		UsedMiB: 9, UncorrectedECC: new(int64(2)), RemapFailed: true, Utilization: new(int64(80)),
		MemoryUtilization: new(int64(40)), TemperatureC: new(int64(41)), PowerW: new(int64(72)),
		ComputeMode: "default", Fabric: &gpu.Fabric{}, Recovery: new(gpu.RecoveryNone),
	}, status)
}

func TestAHangingGPUHidesNoOther(t *testing.T) {
	gpus := gputest.GPUs("a", 2)
	gpus[0].Hang, gpus[1].Processes = true, []gputest.Process{{PID: os.Getpid()}}
	library := open(t, gpus)
	defer standIn.UpdateGPU(t, 0, func(g *gputest.GPU) { g.Hang = false })
	processes, err := library.Processes(gpus[1].UUID)
	require.NoError(t, err)
	require.Len(t, processes, 1)
}

func TestXIDNamesAGPUThatNoLongerAnswers(t *testing.T) {
	gpus := gputest.GPUs("a", 2)
	library := open(t, gpus)
	require.NoError(t, library.WatchXIDs(gpus[1].UUID))
	xid, err := library.NextXID(0)
	require.NoError(t, err)
	require.Nil(t, xid)

	standIn.UpdateGPU(t, 1, func(g *gputest.GPU) { g.XIDs, g.Error = []int{79}, gputest.ErrorLost })
	xid, err = library.NextXID(time.Minute)
	require.NoError(t, err)
	require.Equal(t, &gpu.XID{UUID: gpus[1].UUID, Code: 79}, xid)
}

func TestMemoryThatTheHostManages(t *testing.T) {
	gpus := gputest.GPUs("a", 2)
	gpus[0].MemoryError, gpus[1].IsNUMANode = gputest.ErrorNotSupported, true
	for i := range gpus {
		gpus[i].UnlistedMiB, gpus[i].Processes = 5000, []gputest.Process{{PID: os.Getpid(), MemoryMiB: 70}}
	}
	meminfo, err := os.ReadFile("/proc/meminfo")
	require.NoError(t, err)
	var hostKiB int64
	_, err = fmt.Sscanf(string(meminfo), "MemTotal: %d kB", &hostKiB)
	require.NoError(t, err)

	library := open(t, gpus)
	info, err := library.Describe(0)
	require.NoError(t, err)
	require.GreaterOrEqual(t, info.MemoryMiB, hostKiB>>10, "a container's meminfo may show less than the host has")
	for _, g := range gpus {
		status, err := library.Status(g.UUID)
		require.NoError(t, err)
		require.EqualValues(t, 70, status.UsedMiB)
	}
}

func TestMIGModeHidesTheMemoryFromAnUnprivilegedAgent(t *testing.T) {
	gpus := gputest.GPUs("a", 1)
	gpus[0].MIG, gpus[0].MemoryError = true, gputest.ErrorNoPermission
	library := open(t, gpus)
	_, err := library.Describe(0)
	require.ErrorContains(t, err, "MIG mode")
	status, err := library.Status(gpus[0].UUID)
	require.NoError(t, err)
	require.True(t, status.MIG)
}
