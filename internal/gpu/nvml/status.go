//go:build linux && cgo

package nvml

import (
	"encoding/binary"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"

	"caravan/internal/gpu"
	"caravan/internal/names"
)

func (l *library) Status(uuid string) (gpu.Status, error) {
	device, err := l.handle(uuid)
	if err != nil {
		return gpu.Status{}, err
	}
	if l.inMIGMode(device) {
		return gpu.Status{MIG: true}, nil
	}
	used, err := l.usedMemory(device)
	if err != nil {
		return gpu.Status{}, err
	}
	status := gpu.Status{UsedMiB: int64(used / mib), ComputeMode: l.computeMode(device), Fabric: l.fabric(device), Recovery: l.recovery(device)}
	l.readMemoryErrors(device, &status)
	l.readLoad(device, &status)
	return status, nil
}

func (l *library) inMIGMode(device gonvml.Device) bool {
	enabled, _ := optional(l, "nvmlDeviceGetMigMode", func() (bool, gonvml.Return) {
		current, _, ret := device.GetMigMode()
		return current == gonvml.DEVICE_MIG_ENABLE, ret
	})
	return enabled
}

func (l *library) computeMode(device gonvml.Device) string {
	switch mode, ok := optional(l, "nvmlDeviceGetComputeMode", device.GetComputeMode); {
	case !ok:
		return ""
	case mode == gonvml.COMPUTEMODE_DEFAULT:
		return names.ComputeDefault
	case mode == gonvml.COMPUTEMODE_PROHIBITED:
		return names.ComputeProhibited
	default: // The retired mode "exclusive thread" allows one context too.
		return names.ComputeExclusive
	}
}

func (l *library) readMemoryErrors(device gonvml.Device, status *gpu.Status) {
	if count, ok := optional(l, "nvmlDeviceGetTotalEccErrors", func() (uint64, gonvml.Return) {
		return device.GetTotalEccErrors(gonvml.MEMORY_ERROR_TYPE_UNCORRECTED, gonvml.VOLATILE_ECC)
	}); ok {
		status.UncorrectedECC = new(int64(count))
	}
	if l.has("nvmlDeviceGetRemappedRows") {
		if _, _, pending, failed, ret := device.GetRemappedRows(); ret == gonvml.SUCCESS {
			status.RemapPending, status.RemapFailed = pending, failed
			return
		}
	}
	pending, _ := optional(l, "nvmlDeviceGetRetiredPagesPendingStatus", device.GetRetiredPagesPendingStatus)
	status.RetirementPending = pending == gonvml.FEATURE_ENABLED
}

// recovery returns nil if the driver doesn't say, as none before 565 does.
func (l *library) recovery(device gonvml.Device) *gpu.Recovery {
	fields := []gonvml.FieldValue{{FieldId: gonvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	// The call succeeds even if the field has failed.
	if !l.has("nvmlDeviceGetFieldValues") || device.GetFieldValues(fields) != gonvml.SUCCESS || gonvml.Return(fields[0].NvmlReturn) != gonvml.SUCCESS {
		return nil
	}
	return new(gpu.Recovery(binary.NativeEndian.Uint32(fields[0].Value[:])))
}

func (l *library) readLoad(device gonvml.Device, status *gpu.Status) {
	if rates, ok := optional(l, "nvmlDeviceGetUtilizationRates", device.GetUtilizationRates); ok {
		status.Utilization, status.MemoryUtilization = new(int64(rates.Gpu)), new(int64(rates.Memory))
	}
	if degrees, ok := optional(l, "nvmlDeviceGetTemperature", func() (uint32, gonvml.Return) {
		return device.GetTemperature(gonvml.TEMPERATURE_GPU)
	}); ok {
		status.TemperatureC = new(int64(degrees))
	}
	if milliwatts, ok := optional(l, "nvmlDeviceGetPowerUsage", device.GetPowerUsage); ok {
		status.PowerW = new(int64(milliwatts / 1000))
	}
}
