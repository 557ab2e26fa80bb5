//go:build linux && cgo

package nvml

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"

	"caravan/internal/gpu"
)

func (l *library) Describe(index int) (gpu.Info, error) {
	device, uuid, err := l.identify(index)
	if err != nil {
		return gpu.Info{}, err
	}
	model, ret := device.GetName()
	if ret != gonvml.SUCCESS {
		return gpu.Info{}, failure("read the model", ret)
	}
	total, err := l.totalMemory(device)
	if err != nil {
		return gpu.Info{}, err
	}
	info := gpu.Info{Index: index, UUID: uuid, Model: model, MemoryMiB: int64(total / mib), Minor: -1, NUMANode: -1}
	info.ReservedMiB = l.reservedMiB(device, info.MemoryMiB)
	l.describePlace(device, &info)
	l.describeLimits(device, &info)
	l.describeSoftware(device, &info)
	return info, nil
}

func (l *library) describePlace(device gonvml.Device, info *gpu.Info) {
	if minor, ok := optional(l, "nvmlDeviceGetMinorNumber", device.GetMinorNumber); ok {
		info.Minor = minor
	}
	info.PCIBusID = l.busID(device)
	const mostNodes, mostCPUs = 1024, 4096
	nodes, _ := optional(l, "nvmlDeviceGetMemoryAffinity", func() ([]uint, gonvml.Return) {
		return device.GetMemoryAffinity(mostNodes, gonvml.AFFINITY_SCOPE_NODE)
	})
	if near := setBits(nodes); len(near) > 0 {
		info.NUMANode = near[0]
	}
	cpus, _ := optional(l, "nvmlDeviceGetCpuAffinity", func() ([]uint, gonvml.Return) { return device.GetCpuAffinity(mostCPUs) })
	info.NearCPUs = rangeList(setBits(cpus))
}

// describeLimits reads the most that the GPU can do. Present values would change with the load.
func (l *library) describeLimits(device gonvml.Device, info *gpu.Info) {
	milliwatts, _ := optional(l, "nvmlDeviceGetPowerManagementLimit", device.GetPowerManagementLimit)
	info.PowerLimitW = int64(milliwatts / 1000)
	bar1, _ := optional(l, "nvmlDeviceGetBAR1MemoryInfo", device.GetBAR1MemoryInfo)
	info.BAR1MiB = int64(bar1.Bar1Total / mib)
	clock := func(kind gonvml.ClockType) int64 {
		mhz, _ := optional(l, "nvmlDeviceGetMaxClockInfo", func() (uint32, gonvml.Return) { return device.GetMaxClockInfo(kind) })
		return int64(mhz)
	}
	info.MaxCoreClockMHz, info.MaxMemoryClockMHz = clock(gonvml.CLOCK_GRAPHICS), clock(gonvml.CLOCK_MEM)
	generation, _ := optional(l, "nvmlDeviceGetMaxPcieLinkGeneration", device.GetMaxPcieLinkGeneration)
	lanes, _ := optional(l, "nvmlDeviceGetMaxPcieLinkWidth", device.GetMaxPcieLinkWidth)
	laneMBps := map[int]int64{1: 250, 2: 500, 3: 985, 4: 1969, 5: 3938, 6: 7563}
	info.PCIBandwidthMBps = laneMBps[generation] * int64(lanes)
}

func (l *library) describeSoftware(device gonvml.Device, info *gpu.Info) {
	info.DriverVersion, _ = optional(l, "nvmlSystemGetDriverVersion", l.api.SystemGetDriverVersion)
	info.ComputeCapability, _ = optional(l, "nvmlDeviceGetCudaComputeCapability", func() (string, gonvml.Return) {
		major, minor, ret := device.GetCudaComputeCapability()
		return fmt.Sprintf("%d.%d", major, minor), ret
	})
	words := map[gonvml.EnableState]string{gonvml.FEATURE_ENABLED: "Enabled", gonvml.FEATURE_DISABLED: "Disabled"}
	if state, ok := optional(l, "nvmlDeviceGetDisplayMode", device.GetDisplayMode); ok {
		info.Display = words[state]
	}
	if state, ok := optional(l, "nvmlDeviceGetPersistenceMode", device.GetPersistenceMode); ok {
		info.Persistence = words[state]
	}
}

// busID returns "" if the GPU doesn't say.
func (l *library) busID(device gonvml.Device) string {
	if pci, ok := optional(l, "nvmlDeviceGetPciInfo_v3", device.GetPciInfo); ok {
		return formatBusID(pci)
	}
	return ""
}

func formatBusID(pci gonvml.PciInfo) string {
	return fmt.Sprintf("%04x:%02x:%02x.0", pci.Domain, pci.Bus, pci.Device)
}

func setBits(mask []uint) []int {
	var set []int
	for i, word := range mask {
		for ; word != 0; word &= word - 1 {
			set = append(set, i*bits.UintSize+bits.TrailingZeros(word))
		}
	}
	return set
}

// rangeList writes rising numbers as the kernel writes a CPU list.
func rangeList(numbers []int) string {
	var parts []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		part := strconv.Itoa(numbers[first])
		if last > first {
			part += "-" + strconv.Itoa(numbers[last])
		}
		parts = append(parts, part)
		first = last + 1
	}
	return strings.Join(parts, ",")
}
