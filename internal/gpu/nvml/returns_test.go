//go:build linux && cgo

package nvml_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/stretchr/testify/require"

	"caravan/internal/gpu"
	"caravan/internal/gpu/gputest"
	"caravan/internal/gpu/nvml"
)

// essential has the functions without which no GPU can be offered.
var essential = []string{
	"nvmlInit_v2", "nvmlShutdown", "nvmlErrorString", "nvmlDeviceGetCount_v2", "nvmlDeviceGetHandleByIndex_v2",
	"nvmlDeviceGetUUID", "nvmlDeviceGetName", "nvmlDeviceGetMemoryInfo",
}

// optionalFunctions returns all of a library's other functions.
func optionalFunctions(t *testing.T, library string) []string {
	file, err := elf.Open(library)
	require.NoError(t, err)
	defer file.Close()
	symbols, err := file.DynamicSymbols()
	require.NoError(t, err)
	var functions []string
	for _, symbol := range symbols {
		if strings.HasPrefix(symbol.Name, "nvml") && !slices.Contains(essential, symbol.Name) {
			functions = append(functions, symbol.Name)
		}
	}
	return functions
}

// inOwnProcess runs the calling test again in a new process, since a process can load only one NVML.
// There it returns the library of the stand-in that build made here, and here it returns nil.
func inOwnProcess(t *testing.T, build func() *gputest.StandIn) gpu.Library {
	if path := os.Getenv(libraryVariable); path != "" {
		library, err := nvml.Open(path)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, library.Close()) })
		return library
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	child.Env = append(os.Environ(), libraryVariable+"="+build().Library())
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "--- PASS: "+t.Name())
	return nil
}

func TestEachDriver(t *testing.T) {
	gpus := gputest.GPUs("a", 2)
	gpus[1].Fabric = &gputest.Fabric{State: gputest.FabricCompleted, Health: gputest.FabricLimited}
	gpus[0].ReservedMiB, gpus[0].UnlistedMiB, gpus[0].Recovery = 600, 5, gputest.RecoveryReset
	gpus[0].Processes = []gputest.Process{{PID: 1, MemoryMiB: 7}}
	gpus[0].Fabric = &gputest.Fabric{State: gputest.FabricCompleted, ClusterUUID: [16]byte{1}, Clique: 2, Health: gputest.FabricUnhealthy}
	const domain = "01000000-0000-0000-0000-000000000000.2"
	for name, want := range map[string]struct {
		driver   int
		totalMiB int64
		fabric   gpu.Fabric
		recovery *gpu.Recovery
	}{
		"470": {470, 81320, gpu.Fabric{}, nil},
		"535": {535, 81920, gpu.Fabric{Domain: domain}, nil},
		"570": {570, 81920, gpu.Fabric{Domain: domain}, new(gpu.RecoveryReset)},
		"615": {615, 81920, gpu.Fabric{Domain: domain, NotReady: "NVML reports it as unhealthy"}, new(gpu.RecoveryReset)},
	} {
		t.Run(name, func(t *testing.T) {
			library := inOwnProcess(t, func() *gputest.StandIn { return gputest.New(t, gpus, gputest.Driver(want.driver)) })
			if library == nil {
				return
			}
			info, err := library.Describe(0)
			require.NoError(t, err)
			require.Equal(t, name+".00", info.DriverVersion)
			require.Equal(t, want.totalMiB, info.MemoryMiB)
			require.EqualValues(t, 81320, info.MemoryMiB-info.ReservedMiB)
			status, err := library.Status(info.UUID)
			require.NoError(t, err)
			require.EqualValues(t, 12, status.UsedMiB)
			require.Equal(t, &want.fabric, status.Fabric)
			require.Equal(t, want.recovery, status.Recovery)
			processes, err := library.Processes(info.UUID)
			require.NoError(t, err)
			require.Equal(t, []gpu.Process{{PID: 1, MemoryBytes: 7 << 20}}, processes)
			limited, err := library.Status(gpus[1].UUID)
			require.NoError(t, err)
			require.Equal(t, &gpu.Fabric{}, limited.Fabric)
		})
	}
}

// A call of a missing function would end the process.
func TestLibraryWithOnlyTheEssentials(t *testing.T) {
	gpus := gputest.GPUs("a", 2)
	library := inOwnProcess(t, func() *gputest.StandIn {
		bare := gputest.New(t, gpus, gputest.Without(optionalFunctions(t, standIn.Library())...))
		require.Empty(t, optionalFunctions(t, bare.Library()))
		return bare
	})
	if library == nil {
		return
	}
	info, err := library.Describe(0)
	require.NoError(t, err)
	require.Equal(t, gpu.Info{UUID: gpus[0].UUID, Model: gpus[0].Model, MemoryMiB: 81920, Minor: -1, NUMANode: -1}, info)
	status, err := library.Status(info.UUID)
	require.NoError(t, err)
	require.Equal(t, gpu.Status{Fabric: &gpu.Fabric{}}, status)
	_, err = library.Processes(info.UUID)
	require.ErrorContains(t, err, "NVML doesn't support it here")
	_, err = library.Closeness(info.UUID, gpus[1].UUID)
	require.ErrorContains(t, err, "this version of NVML can't")
	require.ErrorContains(t, library.WatchXIDs(info.UUID), "this version of NVML can't")
}

func TestOptionalCallsThatFailLeaveOnlyTheEssentials(t *testing.T) {
	gpus := gputest.GPUs("a", 1)
	gpus[0].Fabric, gpus[0].RemapFailed, gpus[0].RepairPending = &gputest.Fabric{State: gputest.FabricInProgress}, true, true
	library := open(t, gpus)
	for code, fabric := range map[int]*gpu.Fabric{
		gputest.ErrorNotSupported: {}, gputest.ErrorNoPermission: {}, gputest.ErrorFunctionNotFound: {},
		gputest.ErrorVersionMismatch: {}, gputest.ErrorInvalidArgument: {}, gputest.ErrorUnknown: nil,
	} {
		failing := map[string]int{}
		for _, function := range optionalFunctions(t, standIn.Library()) {
			failing[function] = code
		}
		standIn.UpdateGPU(t, 0, func(g *gputest.GPU) { g.Errors = failing })
		info, err := library.Describe(0)
		require.NoError(t, err)
		require.Equal(t, gpu.Info{UUID: gpus[0].UUID, Model: gpus[0].Model, MemoryMiB: 81920, Minor: -1, NUMANode: -1, DriverVersion: "570.00"}, info)
		status, err := library.Status(info.UUID)
		require.NoError(t, err)
		require.Equal(t, gpu.Status{Fabric: fabric}, status, "code %d", code)
		_, err = library.Processes(info.UUID)
		require.Error(t, err)
		require.Error(t, library.WatchXIDs(info.UUID))
	}
}

func TestFabricStates(t *testing.T) {
	gpus := gputest.GPUs("a", 1)
	library := open(t, gpus)
	for fabric, want := range map[gputest.Fabric]string{
		{State: gputest.FabricNotSupported}: "",
		{State: gputest.FabricNotStarted}:   "registration has not started",
		{State: gputest.FabricInProgress, Status: gputest.ErrorNotSupported, ClusterUUID: [16]byte{1}}: "registration is in progress",
		{State: gputest.FabricCompleted, Status: gputest.ErrorTimeout, ClusterUUID: [16]byte{1}}:       "registration failed: Timeout",
		{State: gputest.FabricCompleted, Status: gputest.ErrorNotSupported}:                            "",
		{State: gputest.FabricCompleted, Clique: 3}:                                                    "",
	} {
		// The second round has only the older call.
		for _, failing := range []map[string]int{nil, {"nvmlDeviceGetGpuFabricInfoV": gputest.ErrorFunctionNotFound}} {
			standIn.UpdateGPU(t, 0, func(g *gputest.GPU) { g.Fabric, g.Errors = &fabric, failing })
			status, err := library.Status(gpus[0].UUID)
			require.NoError(t, err)
			require.Equal(t, &gpu.Fabric{NotReady: want}, status.Fabric, "%+v", fabric)
		}
	}
}

// The other tests prove little unless the stand-in refuses what nvml.h says that NVML refuses.
func TestStandInRefusesMisuse(t *testing.T) {
	gpus := gputest.GPUs("a", 1)
	gpus[0].Fabric = &gputest.Fabric{}
	standIn.Update(t, func(s *gputest.State) { *s = gputest.State{GPUs: gpus} })
	api := gonvml.New(gonvml.WithLibraryPath(standIn.Library()))
	require.Equal(t, gonvml.SUCCESS, api.Init())
	defer func() { require.Equal(t, gonvml.SUCCESS, api.Shutdown()) }()
	_, ret := api.DeviceGetHandleByIndex(1)
	require.Equal(t, gonvml.ERROR_INVALID_ARGUMENT, ret)
	device, ret := api.DeviceGetHandleByIndex(0)
	require.Equal(t, gonvml.SUCCESS, ret)
	_, ret = device.GetGpuFabricInfoV().V3()
	require.Equal(t, gonvml.ERROR_ARGUMENT_VERSION_MISMATCH, ret)
	fields := []gonvml.FieldValue{{FieldId: gonvml.FI_DEV_GET_GPU_RECOVERY_ACTION}, {FieldId: gonvml.FI_MAX}}
	require.Equal(t, gonvml.SUCCESS, device.GetFieldValues(fields))
	require.EqualValues(t, gonvml.SUCCESS, fields[0].NvmlReturn)
	require.EqualValues(t, gonvml.ERROR_NOT_SUPPORTED, fields[1].NvmlReturn)
}

func TestConstantsAreThoseOfTheHeader(t *testing.T) {
	for theirs, ours := range map[gonvml.DeviceGpuRecoveryAction]gpu.Recovery{
		gonvml.GPU_RECOVERY_ACTION_NONE: gpu.RecoveryNone, gonvml.GPU_RECOVERY_ACTION_GPU_RESET: gpu.RecoveryReset,
		gonvml.GPU_RECOVERY_ACTION_NODE_REBOOT: gpu.RecoveryNodeReboot, gonvml.GPU_RECOVERY_ACTION_DRAIN_P2P: gpu.RecoveryDrainP2P,
		gonvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET: gpu.RecoveryDrainAndReset, gonvml.GPU_RECOVERY_ACTION_BUS_RESET: gpu.RecoveryBusReset,
		gonvml.GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN: gpu.RecoveryIMEXDomain, gonvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT: gpu.RecoverySystemReboot,
	} {
		require.EqualValues(t, theirs, ours)
	}
}
