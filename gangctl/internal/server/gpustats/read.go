package gpustats

import (
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// read returns the use of Caravan's GPUs. Each GPU is a device group, in which one slice carries the
// stats.
func read(groups []*api.DeviceGroupStats) []report.GPUUse {
	var use []report.GPUUse
	for _, group := range groups {
		if group == nil || group.Vendor != names.Vendor || names.SliceMilli(group.Type) == 0 {
			continue
		}
		for _, slice := range group.InstanceStats {
			if slice != nil && slice.Stats != nil && len(slice.Stats.Attributes) > 0 {
				stats := slice.Stats.Attributes
				use = append(use, report.GPUUse{UUID: group.Name, Percent: value(stats[names.StatUtilization]), MemoryUsedMiB: value(stats[names.StatMemory])})
				break
			}
		}
	}
	return use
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
