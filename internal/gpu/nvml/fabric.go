//go:build linux && cgo

package nvml

import (
	"fmt"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"

	"caravan/internal/gpu"
)

// fabric returns nil if NVML can't say for now, and the zero value for a GPU without a fabric.
func (l *library) fabric(device gonvml.Device) *gpu.Fabric {
	info, ret := l.fabricInfo(device)
	switch {
	case lacks(ret):
		return &gpu.Fabric{}
	case ret != gonvml.SUCCESS:
		return nil
	case info.State == gonvml.GPU_FABRIC_STATE_NOT_SUPPORTED:
		return &gpu.Fabric{}
	case info.State == gonvml.GPU_FABRIC_STATE_NOT_STARTED:
		return &gpu.Fabric{NotReady: "registration has not started"}
	case info.State != gonvml.GPU_FABRIC_STATE_COMPLETED:
		return &gpu.Fabric{NotReady: "registration is in progress"}
	}
	// The status means something only once the state is "completed".
	switch status := gonvml.Return(info.Status); status {
	case gonvml.SUCCESS:
	case gonvml.ERROR_NOT_SUPPORTED: // The GPU takes no part in a fabric, so there is nothing to wait for.
		return &gpu.Fabric{}
	default:
		return &gpu.Fabric{NotReady: "registration failed: " + status.Error()}
	}
	fabric := &gpu.Fabric{}
	if info.HealthSummary == gonvml.GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY {
		fabric.NotReady = "NVML reports it as unhealthy"
	}
	// Switches that serve only one machine, as on HGX, have a cluster UUID of zero.
	if id := info.ClusterUuid; id != [len(id)]byte{} {
		fabric.Domain = fmt.Sprintf("%x-%x-%x-%x-%x.%d", id[:4], id[4:6], id[6:8], id[8:10], id[10:], info.CliqueId)
	}
	return fabric
}

// fabricInfo asks with the newest struct that the driver knows.
func (l *library) fabricInfo(device gonvml.Device) (gonvml.GpuFabricInfo_v3, gonvml.Return) {
	if l.has("nvmlDeviceGetGpuFabricInfoV") {
		if info, ret := device.GetGpuFabricInfoV().V3(); !lacks(ret) {
			return info, ret
		}
		if info, ret := device.GetGpuFabricInfoV().V2(); !lacks(ret) {
			return gonvml.GpuFabricInfo_v3{ClusterUuid: info.ClusterUuid, Status: info.Status, CliqueId: info.CliqueId, State: info.State}, ret
		}
	}
	if !l.has("nvmlDeviceGetGpuFabricInfo") {
		return gonvml.GpuFabricInfo_v3{}, gonvml.ERROR_FUNCTION_NOT_FOUND
	}
	info, ret := device.GetGpuFabricInfo()
	return gonvml.GpuFabricInfo_v3{ClusterUuid: info.ClusterUuid, Status: info.Status, CliqueId: info.CliqueId, State: info.State}, ret
}
