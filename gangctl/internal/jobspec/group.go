package jobspec

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/gate"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// maxShares is the most whole GPUs and fractions that one member may ask for.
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
	// ArrayOffset is gang_array_offset.
	ArrayOffset int
	// Shares is one member's GPU demand, in the order of its tasks and their device blocks.
	Shares []Share
	// OtherDevices names the devices that its tasks ask of other plugins.
	OtherDevices []string
	// revision is a fingerprint of what one independent member runs.
	revision string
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

// HasPort reports whether the group or one of its tasks asks for a port with a label.
func (g *Group) HasPort(label string) bool {
	networks := slices.Clone(g.Source.Networks)
	for _, task := range g.Source.Tasks {
		networks = append(networks, valueOr(task.Resources, api.Resources{}).Networks...)
	}
	return slices.ContainsFunc(networks, func(n *api.NetworkResource) bool {
		return slices.ContainsFunc(slices.Concat(n.DynamicPorts, n.ReservedPorts), func(p api.Port) bool { return p.Label == label })
	})
}

// MainTasks names the tasks that have no lifecycle block.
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

// NeedsSetUp reports whether a client has more to set up for a member than a folder, and so may be slow or may
// fail.
func (g *Group) NeedsSetUp() bool {
	disk := valueOr(g.Source.EphemeralDisk, api.EphemeralDisk{})
	return len(g.Source.Volumes) > 0 || len(g.Source.Services) > 0 ||
		valueOr(disk.Sticky, false) || valueOr(disk.Migrate, false) || g.OwnNetwork()
}

// OwnNetwork reports whether a member has a network namespace, as with the mode "bridge".
func (g *Group) OwnNetwork() bool {
	return slices.ContainsFunc(g.Source.Networks, func(n *api.NetworkResource) bool { return n.Mode != "" && n.Mode != "host" })
}

// usesOnlyOurDriver reports whether our driver runs all of the group's tasks.
func (g *Group) usesOnlyOurDriver() bool {
	return !slices.ContainsFunc(g.Source.Tasks, func(t *api.Task) bool { return t.Driver != names.Driver })
}
