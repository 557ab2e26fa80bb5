//go:build linux && cgo

package nvml

import (
	"errors"
	"fmt"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"
)

func (l *library) CanLimitMemory() error {
	if !l.has("nvmlDeviceSetMemoryLimits_v1", "nvmlDeviceGetMemoryLimits_v1") {
		return errors.New("it needs NVIDIA's driver 615 or later")
	}
	return nil
}

func (l *library) LimitMemory(uuid, cgroupDir string, limitMiB int64) error {
	if err := l.CanLimitMemory(); err != nil {
		return err
	}
	device, err := l.handle(uuid)
	if err != nil {
		return err
	}
	// A soft limit other than 0 would stay reserved in the cgroup's parents after it is removed.
	limit := uint64(limitMiB) * mib
	if ret := device.SetMemoryLimits_v1(cgroupDir, 0, limit); ret != gonvml.SUCCESS {
		return failure("set the memory limit", ret)
	}
	set, ret := device.GetMemoryLimits_v1(cgroupDir)
	if ret == gonvml.SUCCESS && set.HardLimit > limit {
		return fmt.Errorf("set the memory limit: NVML took %d bytes, and reports %d", limit, set.HardLimit)
	}
	return failure("read the memory limit back", ret)
}
