package jobspec

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// Share is a fraction of one GPU, or all of it.
type Share struct {
	Task string
	// Either Milli or MemoryMiB is set.
	Milli     int
	MemoryMiB int
	// Name, if set, must be the GPU's model or its UUID.
	Name        string
	Constraints []*api.Constraint
	Affinities  []*api.Affinity
	// Converted says that the share's block was written for NVIDIA's plugin.
	Converted bool
	// Block is the index in Group.Shares of the first share of the same device block.
	Block int
}

func (g *Group) addShares(task *api.Task, where string, found *problems) {
	var shares []Share
	for _, block := range valueOr(task.Resources, api.Resources{}).Devices {
		unit, name := ourDevice(block)
		if unit == 0 {
			g.OtherDevices = append(g.OtherDevices, block.Name)
			continue
		}
		count := valueOr(block.Count, 1)
		milli := int(min(count, 1<<30)) * unit
		if milli == 0 || milli > names.WholeGPU && milli%names.WholeGPU != 0 {
			found.add("%s has a device count of %d: ask for 1 to 1000 milli of one GPU, or for whole thousands; "+
				"for several shares, write several device blocks", where, count)
			continue
		}
		share := Share{
			Task: task.Name, Milli: min(milli, names.WholeGPU), Name: name,
			Constraints: block.Constraints, Affinities: block.Affinities,
			Converted: parseDeviceName(block).kind == names.NvidiaType, Block: len(g.Shares) + len(shares),
		}
		shares = append(shares, slices.Repeat([]Share{share}, min(max(1, milli/names.WholeGPU), maxShares+1))...)
	}
	if memory := parseTaskOptions(task, where, found).gpuMemoryMiB; memory > 0 {
		if len(shares) == 0 {
			shares = []Share{{Task: task.Name, Block: len(g.Shares)}}
		}
		if len(shares) > 1 {
			found.add("%s has gang_gpu_memory, which sizes one share, and asks for %d: remove one or the other", where, len(shares))
		}
		shares[0].Milli, shares[0].MemoryMiB = 0, memory
	}
	g.Shares = append(g.Shares, shares...)
}

// deviceName is the name of a device block, which is written as "type", "vendor/type" or "vendor/type/name".
type deviceName struct{ vendor, kind, name string }

func parseDeviceName(block *api.RequestedDevice) deviceName {
	fields := strings.SplitN(block.Name, "/", 3)
	if len(fields) == 1 {
		return deviceName{kind: fields[0]}
	}
	fields = append(fields, "")
	return deviceName{fields[0], fields[1], fields[2]}
}

// ourDevice returns how many milli one unit of a device block's count stands for, and the device's name if the
// block gives one. unit is 0 for a block that is left to another plugin.
func ourDevice(block *api.RequestedDevice) (unit int, name string) {
	switch l := parseDeviceName(block); {
	case l.vendor != names.Vendor && (l.vendor != "" || slices.ContainsFunc(block.Constraints, asksForOtherVendor)):
		return 0, ""
	case l.kind != names.NvidiaType:
		return names.SliceMilli(l.kind), l.name
	case strings.Contains(l.name, "MIG"), slices.ContainsFunc(block.Constraints, asksForMIG):
		return 0, ""
	default:
		return names.WholeGPU, l.name
	}
}

func asksForOtherVendor(c *api.Constraint) bool {
	if c.LTarget != "${device.vendor}" {
		return false
	}
	switch c.Operand {
	case "!=", "not":
		return c.RTarget == names.Vendor
	case api.ConstraintRegex:
		ours, err := regexp.MatchString(c.RTarget, names.Vendor)
		return err == nil && !ours
	case "=", "==", "is", api.ConstraintSetContains, api.ConstraintSetContainsAll, api.ConstraintSetContainsAny:
		return !strings.Contains(c.RTarget, names.Vendor)
	}
	return false
}

func asksForMIG(c *api.Constraint) bool {
	return c.Operand != "!=" && c.Operand != "not" && strings.Contains(c.LTarget+c.RTarget, "MIG")
}
