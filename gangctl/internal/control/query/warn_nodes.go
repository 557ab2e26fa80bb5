package query

import (
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// This file warns of nodes that can't do what a job's gang_* keys ask.

// memberOnNode is a member with its node.
type memberOnNode struct {
	group *jobspec.Group
	node  *nomad.Node
	// growthGroup names the group in which growth added the member, or is "" for an original member.
	growthGroup string
}

// placedWarnings returns the warnings about the nodes of a gang that has members, or has had.
func placedWarnings(s *state.State, j *state.Job) []string {
	var members []memberOnNode
	for _, m := range j.Members() {
		if group := j.SpecGroup(m.SpecIndex); group != nil && m.Alloc != nil && s.Nodes[m.Alloc.NodeID] != nil {
			member := memberOnNode{group: group, node: s.Nodes[m.Alloc.NodeID]}
			if m.Group != group.Name {
				member.growthGroup = m.Group
			}
			members = append(members, member)
		}
	}
	return placementWarnings(j.Spec(), members)
}

// plannedWarnings returns the warnings about the nodes on which the scheduler would start a gang.
func plannedWarnings(s *state.State, spec *jobspec.Spec, planned []sched.Member) []string {
	members := make([]memberOnNode, len(planned))
	for i, m := range planned {
		members[i] = memberOnNode{group: &spec.Groups[m.Group], node: s.Cluster.Nodes[m.Node]}
	}
	return placementWarnings(spec, members)
}

func placementWarnings(spec *jobspec.Spec, members []memberOnNode) []string {
	warnings := oldDriverWarnings(spec, members)
	if spec.Options.GPUIDs == names.GPUIDsOrdinals && slices.ContainsFunc(members, hasUnreliableOrdinals) {
		warnings = append(warnings, "a node of the job has a GPU that is faulty or not on offer, which makes CUDA's numbers uncertain: "+
			"tasks that start there and can open all of its GPUs get UUIDs despite gang_gpu_ids")
	}
	return append(warnings, transportWarnings(spec, members)...)
}

func hasUnreliableOrdinals(m memberOnNode) bool {
	return slices.ContainsFunc(m.group.Source.Tasks, func(t *api.Task) bool { return m.group.SharesOf(t.Name) > 0 && life.OrdinalsUnreliable(t, m.node) })
}

// oldDriverWarnings warns of keys that the driver of a member's node doesn't know, and so ignores.
func oldDriverWarnings(spec *jobspec.Spec, members []memberOnNode) (warnings []string) {
	ordinals, joined := spec.Options.GPUIDs == names.GPUIDsOrdinals, spec.Options.SharedIPC && !spec.Options.Independent && spec.Size() > 1
	if !ordinals && !joined {
		return nil
	}
	var old []string
	for _, m := range members {
		ours := slices.ContainsFunc(m.group.Source.Tasks, func(t *api.Task) bool { return t.Driver == names.Driver && m.group.SharesOf(t.Name) > 0 })
		if ours && m.node.Attributes[names.NodeAttrGPUIDs] == "" && !slices.Contains(old, m.node.ID) {
			old = append(old, m.node.ID)
		}
	}
	warn := func(wanted bool, key, outcome string) {
		if wanted && len(old) > 0 {
			warnings = append(warnings, fmt.Sprintf("on %d of the job's nodes the %s driver is too old to know %s, so %s: "+
				"upgrade it, or keep to nodes that have ${attr.%s}", len(old), names.Driver, key, outcome, names.NodeAttrGPUIDs))
		}
	}
	warn(ordinals, "gang_gpu_ids", "tasks there get UUIDs")
	warn(joined, "gang_ipc", "members there aren't joined")
	return warnings
}
