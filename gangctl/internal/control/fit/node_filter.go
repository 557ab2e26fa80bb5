package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// A cause says why a node is excluded. It is worded to follow a number of nodes, as in
// `3 not in node pool "a100"`. The functions that return one return "" for a node that passes.

// nodeFilter returns the nodes that meet some needs, and the cause for each of the others.
func (c *Cluster) nodeFilter(needs nodeNeeds) *sched.NodeFilter {
	return cached(c, keyOf("node filter", needs), func() *sched.NodeFilter {
		filter := &sched.NodeFilter{Cause: make([]uint16, len(c.Nodes))}
		lasting := &sched.NodeFilter{Cause: make([]uint16, len(c.Nodes))}
		for i, node := range c.Nodes {
			if cause := c.lastingCause(needs, node); cause != "" {
				filter.Cause[i] = addCause(&filter.Causes, cause)
				lasting.Cause[i] = addCause(&lasting.Causes, cause)
			} else if cause := temporaryCause(needs, node); cause != "" {
				filter.Cause[i] = addCause(&filter.Causes, cause)
				filter.Lasting = lasting
			}
		}
		return filter
	})
}

// WithoutNodes returns a copy of a filter that also excludes some nodes for the time being. causes is
// by node ID. A node that the filter already excludes keeps its cause.
func (c *Cluster) WithoutNodes(filter *sched.NodeFilter, causes map[string]string) *sched.NodeFilter {
	narrowed := &sched.NodeFilter{Cause: slices.Clone(filter.Cause), Causes: slices.Clone(filter.Causes), Lasting: cmp.Or(filter.Lasting, filter)}
	for _, id := range slices.Sorted(maps.Keys(causes)) {
		if i, known := c.Index[id]; known && filter.Cause[i] == 0 {
			narrowed.Cause[i] = addCause(&narrowed.Causes, causes[id])
		}
	}
	return narrowed
}

// addCause adds a cause to a filter's list unless it is there already, and returns its number, from 1.
func addCause(causes *[]string, cause string) uint16 {
	if i := slices.Index(*causes, cause); i >= 0 {
		return uint16(i + 1)
	}
	*causes = append(*causes, cause)
	return uint16(len(*causes))
}

// temporaryCause says why a node is out of service.
func temporaryCause(needs nodeNeeds, node *nomad.Node) string {
	if cause := node.Unavailable(); cause != "" {
		return cause
	}
	for _, driver := range needs.Drivers {
		if info := node.Drivers[driver]; info != nil && !info.Healthy {
			return driverCause(driver)
		}
	}
	return ""
}

// lastingCause says why a node is excluded even when it is in service.
func (c *Cluster) lastingCause(needs nodeNeeds, node *nomad.Node) string {
	inDatacenter := func(pattern string) bool { return pattern == "*" || c.matcher.matchesGlob(pattern, node.Datacenter) }
	switch {
	case needs.Pool != api.NodePoolAll && needs.Pool != node.NodePool:
		return fmt.Sprintf("not in node pool %q", needs.Pool)
	case len(needs.Datacenters) > 0 && !slices.ContainsFunc(needs.Datacenters, inDatacenter):
		return "not in datacenter " + strings.Join(needs.Datacenters, " or ")
	}
	for _, driver := range needs.Drivers {
		if info := node.Drivers[driver]; info == nil || !info.Detected {
			return driverCause(driver)
		}
	}
	for _, constraint := range needs.Constraints {
		if !c.matcher.nodeMeets(node, constraintRule(constraint)) {
			return "excluded by " + describeConstraint(constraint)
		}
	}
	for _, requested := range needs.OtherDevices {
		if !slices.ContainsFunc(node.OtherDevices, func(offered string) bool { return deviceNameMatches(requested, offered) }) {
			return fmt.Sprintf("without a device %q", requested)
		}
	}
	return cmp.Or(volumeCause(needs, node), networkCause(needs, node))
}

func driverCause(driver string) string { return fmt.Sprintf("without a healthy driver %q", driver) }

func describeConstraint(c *api.Constraint) string {
	return "the constraint " + strings.TrimSpace(fmt.Sprintf("%.80s %s %.100s", c.LTarget, c.Operand, c.RTarget))
}

// deviceNameMatches reports whether an offered device, named "vendor/type/name", is what a job requests
// as "type", "vendor/type" or "vendor/type/name". A part that the job leaves empty matches anything.
func deviceNameMatches(requested, offered string) bool {
	if !strings.Contains(requested, "/") {
		requested = "/" + requested
	}
	offeredParts := strings.SplitN(offered, "/", 3)
	for i, part := range strings.SplitN(requested, "/", 3) {
		if part != "" && part != offeredParts[i] {
			return false
		}
	}
	return true
}

// volumeCause checks host volumes. CSI volumes and those with per_alloc are left to Nomad's plan.
func volumeCause(needs nodeNeeds, node *nomad.Node) string {
	for _, request := range needs.Volumes {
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

func networkCause(needs nodeNeeds, node *nomad.Node) string {
	if needs.NetworkMode != "none" && !slices.Contains(node.NetworkModes, needs.NetworkMode) {
		return fmt.Sprintf("without the network mode %q", needs.NetworkMode)
	}
	for _, network := range needs.HostNetworks {
		if name, _ := Resolve(network, node); len(node.Addresses[name]) == 0 {
			return fmt.Sprintf("without the host network %q", network)
		}
	}
	for _, port := range needs.StaticPorts {
		if inPortRanges(node.ReservedResources.Networks.ReservedHostPorts, port) {
			return "reserving " + PortClaim(port)
		}
	}
	return ""
}

// inPortRanges reports whether a port is in a list such as "22,8000-8100".
func inPortRanges(ranges string, port int) bool {
	return slices.ContainsFunc(splitList(ranges), func(portRange string) bool {
		first, last, _ := strings.Cut(portRange, "-")
		low, _ := strconv.Atoi(first)
		high, _ := strconv.Atoi(cmp.Or(last, first))
		return low <= port && port <= high
	})
}
