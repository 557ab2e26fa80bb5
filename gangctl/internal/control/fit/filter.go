package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// DefaultNetwork is the host network of a port that names none.
const DefaultNetwork = "default"

// needs is what a group asks of a node, whatever else runs there.
type needs struct {
	Pool         string
	Datacenters  []string
	Drivers      []string
	Constraints  []*api.Constraint
	Volumes      []*api.VolumeRequest
	Devices      []string
	NetworkMode  string
	HostNetworks []string
	StaticPorts  []int
}

func needsOf(job *api.Job, group *jobspec.Group) needs {
	n := needs{Pool: api.NodePoolDefault, Datacenters: job.Datacenters, NetworkMode: "host"}
	if job.NodePool != nil && *job.NodePool != "" {
		n.Pool = *job.NodePool
	}
	// The gate needs our driver, and a job without a gate has only tasks that do.
	n.Drivers = []string{names.Driver}
	n.Constraints = slices.Concat(job.Constraints, group.Source.Constraints)
	networks := slices.Clone(group.Source.Networks)
	for _, task := range group.Source.Tasks {
		n.Drivers = append(n.Drivers, task.Driver)
		n.Constraints = append(n.Constraints, task.Constraints...)
		if task.Resources != nil {
			networks = append(networks, task.Resources.Networks...)
		}
	}
	n.Constraints = slices.DeleteFunc(n.Constraints, func(c *api.Constraint) bool { return c.LTarget == jobspec.HoldAttribute })
	n.Devices = group.OtherDevices
	for _, name := range slices.Sorted(maps.Keys(group.Source.Volumes)) {
		n.Volumes = append(n.Volumes, group.Source.Volumes[name])
	}
	if len(group.Source.Networks) > 0 {
		n.NetworkMode = cmp.Or(group.Source.Networks[0].Mode, "host")
	}
	for _, network := range networks {
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			if cmp.Or(port.HostNetwork, DefaultNetwork) != DefaultNetwork {
				n.HostNetworks = append(n.HostNetworks, port.HostNetwork)
			} else if port.Value > 0 && !port.IgnoreCollision {
				n.StaticPorts = append(n.StaticPorts, port.Value)
			}
		}
	}
	return n
}

func (c *Cluster) filter(n needs) *sched.NodeFilter {
	return remember(c, func() *sched.NodeFilter {
		f, lasting := &sched.NodeFilter{Cause: make([]uint16, len(c.Nodes))}, &sched.NodeFilter{Cause: make([]uint16, len(c.Nodes))}
		for i, node := range c.Nodes {
			always, now := c.objection(n, node), outOfService(n, node)
			if cause := cmp.Or(always, now); cause != "" {
				f.Cause[i] = causeNumber(&f.Causes, cause)
			}
			if always != "" {
				lasting.Cause[i] = causeNumber(&lasting.Causes, always)
			} else if now != "" {
				f.Lasting = lasting
			}
		}
		return f
	}, "filter", n)
}

// causeNumber returns a cause's place in a filter's list, from 1, and adds it if it is new.
func causeNumber(causes *[]string, cause string) uint16 {
	i := slices.Index(*causes, cause)
	if i < 0 {
		i, *causes = len(*causes), append(*causes, cause)
	}
	return uint16(i + 1)
}

// WithoutNodes returns a filter that also excludes some nodes for now. causes is by node ID.
func (c *Cluster) WithoutNodes(f *sched.NodeFilter, causes map[string]string) *sched.NodeFilter {
	narrowed := &sched.NodeFilter{Cause: slices.Clone(f.Cause), Causes: slices.Clone(f.Causes), Lasting: cmp.Or(f.Lasting, f)}
	for _, id := range slices.Sorted(maps.Keys(causes)) {
		if i, ok := c.Index[id]; ok && f.Cause[i] == 0 {
			narrowed.Cause[i] = causeNumber(&narrowed.Causes, causes[id])
		}
	}
	return narrowed
}

// outOfService says why a node won't do for the time being, or returns "".
func outOfService(n needs, node *nomad.Node) string {
	if why := node.Unavailable(); why != "" {
		return why
	}
	for _, driver := range n.Drivers {
		if info := node.Drivers[driver]; info != nil && !info.Healthy {
			return withoutDriver(driver)
		}
	}
	return ""
}

func withoutDriver(name string) string { return fmt.Sprintf("without a healthy driver %q", name) }

func constraintText(k *api.Constraint) string {
	return "the constraint " + strings.TrimSpace(fmt.Sprintf("%.80s %s %.100s", k.LTarget, k.Operand, k.RTarget))
}

// objection says why a node won't do even when it is in service, or returns "".
func (c *Cluster) objection(n needs, node *nomad.Node) string {
	inDatacenter := func(pattern string) bool { return pattern == "*" || c.glob(pattern, node.Datacenter) }
	switch {
	case n.Pool != api.NodePoolAll && n.Pool != node.NodePool:
		return fmt.Sprintf("not in node pool %q", n.Pool)
	case len(n.Datacenters) > 0 && !slices.ContainsFunc(n.Datacenters, inDatacenter):
		return "not in datacenter " + strings.Join(n.Datacenters, " or ")
	}
	for _, driver := range n.Drivers {
		if info := node.Drivers[driver]; info == nil || !info.Detected {
			return withoutDriver(driver)
		}
	}
	for _, k := range n.Constraints {
		if !c.node(k.LTarget, k.Operand, k.RTarget, node) {
			return "excluded by " + constraintText(k)
		}
	}
	for _, device := range n.Devices {
		if !slices.ContainsFunc(node.OtherDevices, func(offered string) bool { return deviceMatches(device, offered) }) {
			return fmt.Sprintf("without a device %q", device)
		}
	}
	return cmp.Or(volumeObjection(n, node), networkObjection(n, node))
}

// deviceMatches compares a request, "type", "vendor/type" or "vendor/type/name", with the last.
// A part that is left empty matches any.
func deviceMatches(request, offered string) bool {
	if !strings.Contains(request, "/") {
		request = "/" + request
	}
	have := strings.SplitN(offered, "/", 3)
	for i, part := range strings.SplitN(request, "/", 3) {
		if part != "" && part != have[i] {
			return false
		}
	}
	return true
}

func volumeObjection(n needs, node *nomad.Node) string {
	for _, request := range n.Volumes {
		if request.Type != "host" || request.PerAlloc {
			continue
		}
		volume := node.HostVolumes[request.Source]
		if volume == nil {
			return fmt.Sprintf("without the host volume %q", request.Source)
		}
		if volume.ReadOnly && !request.ReadOnly {
			return fmt.Sprintf("with the host volume %q read-only", request.Source)
		}
	}
	return ""
}

func networkObjection(n needs, node *nomad.Node) string {
	if n.NetworkMode != "none" && !slices.Contains(node.NetworkModes, n.NetworkMode) {
		return fmt.Sprintf("without the network mode %q", n.NetworkMode)
	}
	for _, target := range n.HostNetworks {
		if name, _ := Resolve(target, node); len(node.Addresses[name]) == 0 {
			return fmt.Sprintf("without the host network %q", target)
		}
	}
	for _, port := range n.StaticPorts {
		if inPortRanges(node.ReservedResources.Networks.ReservedHostPorts, port) {
			return "reserving " + PortClaim(port)
		}
	}
	return ""
}

// inPortRanges reads a list such as "22,8000-8100".
func inPortRanges(ranges string, port int) bool {
	return slices.ContainsFunc(items(ranges), func(item string) bool {
		first, last, _ := strings.Cut(item, "-")
		low, _ := strconv.Atoi(first)
		high, _ := strconv.Atoi(cmp.Or(last, first))
		return low <= port && port <= high
	})
}

// unmodelled reports whether a group needs something whose use only Nomad keeps count of.
func (c *Cluster) unmodelled(n needs) bool {
	if len(n.Devices) > 0 || len(n.HostNetworks) > 0 {
		return true
	}
	return remember(c, func() bool {
		return slices.ContainsFunc(c.Nodes, func(node *nomad.Node) bool {
			return node.NodeMaxAllocs > 0 || slices.ContainsFunc(n.Volumes, func(v *api.VolumeRequest) bool {
				dynamic := node.HostVolumes[v.Source] != nil && node.HostVolumes[v.Source].ID != ""
				return v.Type != "host" || v.PerAlloc || dynamic
			})
		})
	}, "unmodelled", n.Volumes)
}
