package query

import (
	"fmt"
	"regexp"
	"slices"

	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// This file warns of members that share a node, and can't use its NVLink or shared memory.

// transportWarnings returns one warning if two members on one node are separated. It may overwrite members.
func transportWarnings(spec *jobspec.Spec, members []memberOnNode) []string {
	if spec.Options.Independent {
		return nil
	}
	members = slices.DeleteFunc(members, func(m memberOnNode) bool { return !runsCollectives(m.group) })
	first := map[*nomad.Node]memberOnNode{}
	for _, m := range members {
		neighbour, shared := first[m.node]
		if !shared {
			first[m.node] = m
		} else if sep := separationBetween(spec, neighbour, m); sep != nil {
			milli := 0
			for _, member := range members {
				milli += wholeGPUMilli(member.group)
			}
			return []string{sep.warning(report.MembersShareNode+", and talk", milli, len(m.node.GPUs))}
		}
	}
	return nil
}

// waitingWarnings is for a gang that isn't placed. It warns if any node could hold two members that
// would be separated.
func waitingWarnings(s *state.State, d *state.Description) []string {
	return d.WaitingWarnings(func(d *state.Description) []string { return possibleTransportWarnings(s, d) })
}

func possibleTransportWarnings(s *state.State, d *state.Description) []string {
	spec := d.Spec
	if d.Problem != nil || spec.Options.Independent || spec.Size() < 2 {
		return nil
	}
	var groups []int
	for i := range spec.Groups {
		if spec.Groups[i].Count > 0 && runsCollectives(&spec.Groups[i]) {
			groups = append(groups, i)
		}
	}
	// Each pair is tried on each node, so a job with very many groups is judged by its first.
	const mostTried = 8
	tried := groups[:min(len(groups), mostTried)]
	for n, node := range s.Cluster.Nodes {
		for at, i := range tried {
			for _, j := range tried[at:] {
				sep := separationBetween(spec, memberOnNode{group: &spec.Groups[i], node: node}, memberOnNode{group: &spec.Groups[j], node: node})
				if sep == nil || !couldShareNode(s, d, i, j, n) {
					continue
				}
				milli := 0
				for _, k := range groups {
					milli += spec.Groups[k].Count * wholeGPUMilli(&spec.Groups[k])
				}
				return []string{sep.warning(report.MembersMayShareNode+", and would then talk", milli, len(node.GPUs))}
			}
		}
	}
	return nil
}

// couldShareNode reports whether an empty node has room for a member of each of the groups i and j,
// which may be the same.
func couldShareNode(s *state.State, d *state.Description, i, j, node int) bool {
	a, b := &d.Gang.Groups[i], &d.Gang.Groups[j]
	forA, suitsA := gpuOfferTo(s, a, node)
	forB, suitsB := gpuOfferTo(s, b, node)
	gpus, capacity := len(s.Cluster.Nodes[node].GPUs), s.Cluster.Nodes[node].Capacity
	if i == j {
		gpus = forA.gpus
	}
	switch {
	case !suitsA || !suitsB || forA.milli+forB.milli > gpus*names.WholeGPU,
		i == j && (a.Count < 2 || d.Spec.Options.DistinctGPUs == "true" && 2*len(d.Spec.Groups[i].Shares) > gpus),
		a.Resources.Memory+b.Resources.Memory > capacity.Memory, a.Resources.Cores+b.Resources.Cores > capacity.Cores,
		slices.ContainsFunc(a.Claims, func(claim string) bool { return slices.Contains(b.Claims, claim) }):
		return false
	}
	return !slices.ContainsFunc(a.Limits, func(l sched.Limit) bool { return l.Max == 1 && (i == j || l.WholeGang) })
}

// runsCollectives reports whether a group's members would be ranks of a collective on GPUs.
func runsCollectives(group *jobspec.Group) bool {
	return group.Ranked && group.GPUTask() != nil && !runsSteps.MatchString(fmt.Sprint(group.GPUTask().Config["command"], " ", group.GPUTask().Config["args"]))
}

// runsSteps matches a command line that spreads independent steps over the members.
var runsSteps = regexp.MustCompile(`\bgangctl\W+parallel\b`)

// wholeGPUMilli is what the GPU task of a member takes in the recommended shape, where each of its shares
// is a rank's, and so a whole GPU.
func wholeGPUMilli(group *jobspec.Group) int {
	return group.SharesOf(group.GPUTask().Name) * names.WholeGPU
}

// warning explains the separation, and recommends a shape for a gang that needs milli in all.
func (sep *separation) warning(opening string, milli, gpusPerNode int) string {
	members, gpus := recommendedShape(milli, gpusPerNode)
	text := fmt.Sprintf("%s by TCP or the network card, not by NVLink or shared memory, since %s: "+
		"run one member for each node, with a process for each GPU as torchrun starts them (submit -n %d -gpus %d)", opening, sep.cause, members, gpus)
	if sep.remedy != "" {
		text += ", or " + sep.remedy
	}
	return text
}

// recommendedShape spreads a gang's GPUs over few nodes. It keeps their number if that divides into members
// of more than half a node, and else rounds it up.
func recommendedShape(milli, gpusPerNode int) (members, gpus int) {
	ceil := func(a, b int) int { return (a + b - 1) / b }
	total, gpusPerNode := max(1, ceil(milli, names.WholeGPU)), max(1, gpusPerNode)
	for gpus := min(total, gpusPerNode); 2*gpus > gpusPerNode; gpus-- {
		if total%gpus == 0 {
			return total / gpus, gpus
		}
	}
	members = ceil(total, gpusPerNode)
	return members, ceil(total, members)
}
