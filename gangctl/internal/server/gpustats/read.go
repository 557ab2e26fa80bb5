package gpustats

import (
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// read returns the use of Caravan's GPUs. Each GPU is a device group, in which one slice carries the
// stats.
func read(groups []*api.DeviceGroupStats) (use []report.GPUUse, readings map[string]gpuuse.Reading) {
	readings = map[string]gpuuse.Reading{}
	for _, group := range groups {
		if group == nil || group.Vendor != names.Vendor || names.SliceMilli(group.Type) == 0 {
			continue
		}
		for _, slice := range group.InstanceStats {
			if slice != nil && slice.Stats != nil && len(slice.Stats.Attributes) > 0 {
				stats := slice.Stats.Attributes
				use = append(use, report.GPUUse{UUID: group.Name, Percent: value(stats[names.StatUtilization]), MemoryUsedMiB: value(stats[names.StatMemory])})
				if reading, measured := readTotals(stats); measured {
					readings[group.Name] = reading
				}
				break
			}
		}
	}
	return use, readings
}

// readTotals returns false for a GPU that isn't being measured, as under an older device plugin.
func readTotals(stats map[string]*api.StatValue) (gpuuse.Reading, bool) {
	series, measured, unattributed := stats[names.StatSeries], value(stats[names.StatMeasured]), value(stats[names.StatUnattributed])
	if series == nil || series.StringVal == nil || measured == nil || unattributed == nil {
		return gpuuse.Reading{}, false
	}
	reading := gpuuse.Reading{
		Series: *series.StringVal, Measured: *measured, Unattributed: *unattributed,
		Busy: map[string]float64{}, OnlyListed: stats[names.StatOnlyListed] != nil,
	}
	for name, stat := range stats {
		if task, isBusy := strings.CutPrefix(name, names.StatBusyPrefix); isBusy && value(stat) != nil {
			reading.Busy[task] = *value(stat)
		}
	}
	return reading, true
}

func value(v *api.StatValue) *float64 {
	switch {
	case v == nil:
		return nil
	case v.IntNumeratorVal != nil:
		return new(float64(*v.IntNumeratorVal))
	}
	return v.FloatNumeratorVal
}
