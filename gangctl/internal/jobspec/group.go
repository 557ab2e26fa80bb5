package jobspec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// maxShares is the most GPUs and parts of GPUs that one member may ask for.
const maxShares = 64

// Group is a group of a held job.
type Group struct {
	Source *api.TaskGroup
	Name   string
	Count  int
	// Min is gang_min, or 0.
	Min      int
	Ranked   bool
	Topology sched.Topology
	// Shares is one member's GPU demand, in the order of its tasks and their device blocks.
	Shares []Share
	// OtherDevices names the devices that its tasks ask of other plugins.
	OtherDevices []string
	// revision is a fingerprint of what one independent member runs.
	revision string
}

// Share is a part of one GPU, or all of it.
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

func parseGroup(source *api.TaskGroup, found *problems) Group {
	group := Group{Source: source, Name: valueOr(source.Name, ""), Count: valueOr(source.Count, 1), Ranked: true}
	parseGroupOptions(&group, found)
	for _, task := range source.Tasks {
		where := fmt.Sprintf("task %q of group %q", task.Name, group.Name)
		if task.Name == names.GateTask {
			found.add("%s has the name of the gate: rename it", where)
		}
		group.addShares(task, where, found)
	}
	if len(group.Shares) > maxShares {
		found.add("a member of group %q asks for more than %d GPUs: use more members", group.Name, maxShares)
	}
	for _, network := range source.Networks {
		for _, port := range slices.Concat(network.DynamicPorts, network.ReservedPorts) {
			if isGatePort(port.Label) {
				found.add("group %q has a port %q, a label that the gate uses: rename it", group.Name, port.Label)
			}
		}
	}
	return group
}

func isGatePort(label string) bool {
	const mostPorts = 100
	for i := range mostPorts {
		if label == gate.PortLabel(i) {
			return true
		}
	}
	return false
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
			Converted: deviceLabel(block).kind == names.NvidiaType, Block: len(g.Shares) + len(shares),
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

// label is that of a device block: "type", "vendor/type" or "vendor/type/name".
type label struct{ vendor, kind, name string }

func deviceLabel(block *api.RequestedDevice) label {
	parts := strings.SplitN(block.Name, "/", 3)
	if len(parts) == 1 {
		return label{kind: parts[0]}
	}
	parts = append(parts, "")
	return label{parts[0], parts[1], parts[2]}
}

// ourDevice returns the milli that one of a block's count stands for, and the device's name if
// the block gives one. The milli are 0 for a block that is left to another plugin.
func ourDevice(block *api.RequestedDevice) (unit int, name string) {
	switch l := deviceLabel(block); {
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

// MainTasks names the tasks that are neither set-up, sidecars nor clean-up.
func (g *Group) MainTasks() []string {
	var main []string
	for _, task := range g.Source.Tasks {
		if task.Lifecycle.Empty() {
			main = append(main, task.Name)
		}
	}
	return main
}

// DecidingTasks names the tasks that must exit with 0 for a member to succeed: its leader if
// it has one, or else its main tasks.
func (g *Group) DecidingTasks() []string {
	for _, task := range g.Source.Tasks {
		if task.Leader {
			return []string{task.Name}
		}
	}
	return g.MainTasks()
}

// SharesOf counts the shares of one task.
func (g *Group) SharesOf(task string) int {
	count := 0
	for _, share := range g.Shares {
		if share.Task == task {
			count++
		}
	}
	return count
}

// FollowsAffinities reports whether a share's affinities come before the placement policy. They
// don't in an elastic group, which could then grow only on the GPUs that it prefers.
func (g *Group) FollowsAffinities(share Share) bool {
	return share.Converted && len(share.Affinities) > 0 && g.Min == 0
}

// NeedsSetUp reports whether a client has more to prepare for a member than a folder: something
// that takes time or may fail.
func (g *Group) NeedsSetUp() bool {
	disk := valueOr(g.Source.EphemeralDisk, api.EphemeralDisk{})
	return len(g.Source.Volumes) > 0 || len(g.Source.Services) > 0 ||
		valueOr(disk.Sticky, false) || valueOr(disk.Migrate, false) || g.OwnNetwork()
}

// OwnNetwork reports whether a member has a network namespace, as with the mode "bridge".
func (g *Group) OwnNetwork() bool {
	return slices.ContainsFunc(g.Source.Networks, func(n *api.NetworkResource) bool { return n.Mode != "" && n.Mode != "host" })
}
