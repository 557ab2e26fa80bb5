//go:build linux && cgo

package nvml

import (
	"fmt"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"
	"golang.org/x/sys/unix"
)

const mib = 1 << 20

// totalMemory is in bytes. An integrated GPU has no memory of its own, and uses the host's.
func (l *library) totalMemory(device gonvml.Device) (uint64, error) {
	switch memory, ret := device.GetMemoryInfo(); {
	case ret == gonvml.SUCCESS:
		return memory.Total, nil
	case l.inMIGMode(device):
		return 0, failure("it is in MIG mode, and left to NVIDIA's plugin: read the memory size", ret)
	case ret != gonvml.ERROR_NOT_SUPPORTED:
		return 0, failure("read the memory size", ret)
	}
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return 0, fmt.Errorf("read the size of the host's memory, which the GPU shares: %w", err)
	}
	return host.Totalram * uint64(host.Unit), nil
}

// reservedMiB returns the part of totalMiB that no task can have, rounded up. Drivers before 510 lack
// the call, and leave their reserve out of the total instead.
func (l *library) reservedMiB(device gonvml.Device, totalMiB int64) int64 {
	memory, ok := optional(l, "nvmlDeviceGetMemoryInfo_v2", device.GetMemoryInfo_v2)
	if !ok || memory.Reserved >= memory.Total {
		return 0
	}
	return max(totalMiB-int64((memory.Total-memory.Reserved)/mib), 0)
}

// usedMemory is in bytes. Where the host's kernel manages the GPU's memory, NVML has no figure, or
// one that includes caches and the pages of ended processes, so only listed processes count.
func (l *library) usedMemory(device gonvml.Device) (uint64, error) {
	memory, ret := device.GetMemoryInfo()
	if ret != gonvml.SUCCESS && ret != gonvml.ERROR_NOT_SUPPORTED {
		return 0, failure("read the memory in use", ret)
	}
	if _, isNUMANode := optional(l, "nvmlDeviceGetNumaNodeId", device.GetNumaNodeId); isNUMANode || ret != gonvml.SUCCESS {
		processes, _ := l.processes(device) // Callers learn of this from Processes.
		var sum uint64
		for _, p := range processes {
			sum += p.MemoryBytes
		}
		return sum, nil
	}
	// The first version of the call counts what NVIDIA's driver sets aside as used.
	if exact, ok := optional(l, "nvmlDeviceGetMemoryInfo_v2", device.GetMemoryInfo_v2); ok {
		return exact.Used, nil
	}
	return memory.Used, nil
}
