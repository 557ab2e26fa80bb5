package jobspec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// This file writes the device blocks of an admitted task.
//
// Nomad compares the blocks of two versions by name. If two blocks of one name differ, it takes the task
// to have changed, and replaces its allocation at every new version. A running gang gets a new version
// when it grows, shrinks or is submitted again. So the blocks are sorted into kinds: those of one kind are
// identical, and each kind spells the name in its own way.

// deviceSpellings are the ways to write one device name, given its type.
var deviceSpellings = []string{names.Vendor + "/%s", names.Vendor + "/%s/", "%s", "/%s", "/%s/"}

// blockKinds returns the kind of each share of a task, counting from 0. Whole GPUs that are asked for in
// the same way are of one kind, since it doesn't matter which block gets which. Each fraction has its own.
func blockKinds(group *Group, task string) (kinds []int) {
	var firstOfKind []Share
	for _, share := range group.Shares {
		if share.Task != task {
			continue
		}
		share.Block = 0
		kind := slices.IndexFunc(firstOfKind, func(first Share) bool { return share.Milli == names.WholeGPU && reflect.DeepEqual(first, share) })
		if kind < 0 {
			kind, firstOfKind = len(firstOfKind), append(firstOfKind, share)
		}
		kinds = append(kinds, kind)
	}
	return kinds
}

// uniteKinds returns a task's shares, each allowed the GPUs of all shares of its kind.
func uniteKinds(shares []SharePlan, kinds []int) []SharePlan {
	united := map[int]SharePlan{}
	for i, share := range shares {
		if earlier, found := united[kinds[i]]; found {
			share.GPUs, share.Order = slices.Concat(earlier.GPUs, share.GPUs), slices.Clone(share.Order)
			for position := range min(len(share.Order), len(earlier.Order)) {
				share.Order[position] = slices.Concat(earlier.Order[position], share.Order[position])
			}
		}
		united[kinds[i]] = share
	}
	result := make([]SharePlan, len(shares))
	for i := range result {
		result[i] = united[kinds[i]]
	}
	return result
}

// pinDevices replaces the device blocks that our plugin serves with one block for each share.
func pinDevices(resources editor, task *api.Task, shares []SharePlan, kinds []int) {
	var blocks []any
	for i, block := range valueOr(task.Resources, api.Resources{}).Devices {
		if unit, _ := ourDevice(block); unit == 0 {
			blocks = append(blocks, list(resources.target["Devices"])[i])
		}
	}
	asked := askedConstraint(resources.target["Devices"])
	for n, share := range shares {
		pins := []any{onGPUs(share.GPUs)}
		var order []any
		for i, set := range share.Order {
			affinity := onGPUs(set)
			affinity["Weight"] = max(1, 100-i)
			order = append(order, affinity)
		}
		if len(share.Slices) > 0 {
			pins = append(pins, constraint("${device.ids}", api.ConstraintRegex, strings.Join(share.Slices, "|")))
		}
		for _, id := range share.NotSlices {
			pins = append(pins, constraint("${device.ids}", "!=", id))
		}
		if kinds[n] == 0 {
			pins = append(pins, asked)
		}
		blocks = append(blocks, object{
			"Name":  fmt.Sprintf(deviceSpellings[kinds[n]%len(deviceSpellings)], names.DeviceType(share.SliceMilli)),
			"Count": share.Milli / share.SliceMilli, "Constraints": pins, "Affinities": order,
		})
	}
	resources.set("Devices", blocks)
}

func onGPUs(uuids []string) object {
	return constraint("${device.attr."+names.AttrUUID+"}", "set_contains_any", strings.Join(uuids, ","))
}
