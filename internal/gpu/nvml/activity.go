//go:build linux && cgo

package nvml

import (
	"errors"
	"fmt"

	gonvml "github.com/NVIDIA/go-nvml/pkg/nvml"

	"caravan/internal/gpu"
)

func (l *library) Activity(uuid string, after uint64) (gpu.Activity, error) {
	device, err := l.handle(uuid)
	if err != nil {
		return gpu.Activity{}, err
	}
	if !l.has("nvmlDeviceGetProcessUtilization") {
		return gpu.Activity{}, errors.New("read the use of the GPU's processes: NVML doesn't have the function")
	}
	samples, ret := device.GetProcessUtilization(after)
	if ret == gonvml.ERROR_INSUFFICIENT_SIZE && len(samples) == 0 {
		ret = gonvml.ERROR_NOT_FOUND // go-nvml passes the first call's code on if that asks for no room.
	}
	// NVML has no sample of a process that did nothing, and calls it an error if none did anything.
	if ret != gonvml.SUCCESS && ret != gonvml.ERROR_NOT_FOUND {
		return gpu.Activity{}, failure("read the use of the GPU's processes", ret)
	}
	activity, err := meanByProcess(samples, after)
	if rates, ok := optional(l, "nvmlDeviceGetUtilizationRates", device.GetUtilizationRates); ok {
		activity.WholePercent = new(float64(rates.Gpu))
	}
	return activity, err
}

// meanByProcess leaves out the entries that some drivers count and don't fill. After an error only Latest is set.
func meanByProcess(samples []gonvml.ProcessUtilizationSample, after uint64) (activity gpu.Activity, err error) {
	activity = gpu.Activity{Latest: after, Percent: map[int]float64{}}
	counts := map[int]float64{}
	for _, sample := range samples {
		if sample.TimeStamp <= after {
			continue
		}
		activity.Latest = max(activity.Latest, sample.TimeStamp)
		percent, pid := max(sample.SmUtil, sample.EncUtil, sample.DecUtil), int(sample.Pid)
		if percent > 100 {
			err = fmt.Errorf("read the use of the GPU's processes: NVML says %d%% of process %d", percent, pid)
		}
		counts[pid]++
		activity.Percent[pid] += (float64(percent) - activity.Percent[pid]) / counts[pid]
	}
	if err != nil {
		return gpu.Activity{Latest: activity.Latest}, err
	}
	return activity, nil
}
