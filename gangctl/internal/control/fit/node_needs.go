package fit

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
)

// DefaultNetwork is the host network of a port that names none.
const DefaultNetwork = "default"

// PortClaim returns the entry of sched.Group.Claims for a static port on the default host network.
func PortClaim(port int) string { return "port " + strconv.Itoa(port) }

// nodeNeeds is what a group asks of a node, whatever else runs there.
type nodeNeeds struct {
	Pool        string
	Datacenters []string
	Drivers     []string
	// Constraints has those of the job, the group and its tasks, without the hold.
	Constraints []*api.Constraint
	Volumes     []*api.VolumeRequest
	// OtherDevices names the devices that the group asks of other plugins than ours.
	OtherDevices []string
	NetworkMode  string
	// HostNetworks has those of the group's ports, except for the default one.
	HostNetworks []string
	// StaticPorts has those on the default host network that no other allocation may have.
	StaticPorts []int
}

func nodeNeedsOf(job *api.Job, group *jobspec.Group) nodeNeeds {
	needs := nodeNeeds{Pool: api.NodePoolDefault, Datacenters: job.Datacenters, OtherDevices: group.OtherDevices, NetworkMode: "host"}
	if job.NodePool != nil && *job.NodePool != "" {
		needs.Pool = *job.NodePool
	}
	// Every group needs our driver: either it has a gate, or all its tasks run under that driver.
	needs.Drivers = []string{names.Driver}
	needs.Constraints = slices.Concat(job.Constraints, group.Source.Constraints)
	networks := slices.Clone(group.Source.Networks)
	for _, task := range group.Source.Tasks {
		needs.Drivers = append(needs.Drivers, task.Driver)
		needs.Constraints = append(needs.Constraints, task.Constraints...)
		if task.Resources != nil {
			networks = append(networks, task.Resources.Networks...)
		}
	}
	needs.Constraints = slices.DeleteFunc(needs.Constraints, func(c *api.Constraint) bool { return c.LTarget == jobspec.HoldAttribute })
	for _, name := range slices.Sorted(maps.Keys(group.Source.Volumes)) {
		needs.Volumes = append(needs.Volumes, group.Source.Volumes[name])
	}
	if len(group.Source.Networks) > 0 {
		needs.NetworkMode = cmp.Or(group.Source.Networks[0].Mode, "host")
	}
	for _, network := range networks {
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			if cmp.Or(port.HostNetwork, DefaultNetwork) != DefaultNetwork {
				needs.HostNetworks = append(needs.HostNetworks, port.HostNetwork)
			} else if port.Value > 0 && !port.IgnoreCollision {
				needs.StaticPorts = append(needs.StaticPorts, port.Value)
			}
		}
	}
	return needs
}

// needsNomadPlan reports whether a group needs something of which only Nomad knows how much is in use.
func (c *Cluster) needsNomadPlan(needs nodeNeeds) bool {
	if len(needs.OtherDevices) > 0 || len(needs.HostNetworks) > 0 {
		return true
	}
	return cached(c, keyOf("needs a plan", needs.Volumes), func() bool {
		return slices.ContainsFunc(c.Nodes, func(node *nomad.Node) bool {
			return node.NodeMaxAllocs > 0 || slices.ContainsFunc(needs.Volumes, func(request *api.VolumeRequest) bool {
				volume := node.HostVolumes[request.Source]
				isDynamic := volume != nil && volume.ID != ""
				return request.Type != "host" || request.PerAlloc || isDynamic
			})
		})
	})
}
