package gpustats

import (
	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/report"
	"caravan/internal/names"
)

// read picks out our GPUs. Each is a group, of which one slice has the details.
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
