package query

import (
	"fmt"
	"regexp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// This file warns of members that share a node and can't use its NVLink or shared memory, and of
// nodes that can't do what a job's keys ask.

// sitedMember is a member with its node.
type sitedMember struct {
	group *jobspec.Group
	node  *nomad.Node
	// added names the group by which the gang grew, if the member is of one.
	added string
}

// placedWarnings is for a gang that has members, or has had.
func placedWarnings(s *state.State, j *state.Job) []string {
	var members []sitedMember
	for _, m := range j.Members() {
		if group := j.SpecGroup(m.SpecIndex); group != nil && m.Alloc != nil && s.Nodes[m.Alloc.NodeID] != nil {
			sited := sitedMember{group: group, node: s.Nodes[m.Alloc.NodeID]}
			if m.Group != group.Name {
				sited.added = m.Group
			}
			members = append(members, sited)
		}
	}
	return siteWarnings(j.Spec(), members)
}

// plannedWarnings is for a gang that the scheduler would start.
func plannedWarnings(s *state.State, spec *jobspec.Spec, planned []sched.Member) []string {
	members := make([]sitedMember, len(planned))
	for i, m := range planned {
		members[i] = sitedMember{group: &spec.Groups[m.Group], node: s.Cluster.Nodes[m.Node]}
	}
	return siteWarnings(spec, members)
}

func siteWarnings(spec *jobspec.Spec, members []sitedMember) []string {
	warnings := oldDriverWarnings(spec, members)
	if spec.Options.GPUIDs == names.GPUIDsOrdinals && slices.ContainsFunc(members, ordinalsInDoubt) {
		warnings = append(warnings, "a node of the job has a GPU that is faulty or not on offer, which makes CUDA's numbers uncertain: "+
			"tasks that start there and can open all of its GPUs get UUIDs despite gang_gpu_ids")
	}
	if spec.Options.Independent {
		return warnings
	}
	members = slices.DeleteFunc(members, func(m sitedMember) bool { return !communicates(m.group) })
	first := map[*nomad.Node]sitedMember{}
	for _, m := range members {
		neighbour, shared := first[m.node]
		if !shared {
			first[m.node] = m
		} else if b := barrierBetween(spec, neighbour, m); b != nil {
			milli := 0
			for _, member := range members {
				milli += memberMilli(member.group)
			}
			return append(warnings, b.warning(report.MembersShareNode+", and talk", milli, len(m.node.GPUs)))
		}
	}
	return warnings
}

// waitingWarnings is for a gang that isn't placed. It warns if any node could hold two members that
// would have a barrier between them.
func waitingWarnings(s *state.State, d *state.Description) []string {
	return d.WaitingWarnings(func(d *state.Description) []string { return possibleBarriers(s, d) })
}

func possibleBarriers(s *state.State, d *state.Description) []string {
	spec := d.Spec
	if d.Problem != nil || spec.Options.Independent || spec.Size() < 2 {
		return nil
	}
	var groups []int
	for i := range spec.Groups {
		if spec.Groups[i].Count > 0 && communicates(&spec.Groups[i]) {
			groups = append(groups, i)
		}
	}
	// Each pair is tried on each node, so a job with very many groups is judged by its first.
	const mostTried = 8
	tried := groups[:min(len(groups), mostTried)]
	for n, node := range s.Cluster.Nodes {
		for at, i := range tried {
			for _, j := range tried[at:] {
				b := barrierBetween(spec, sitedMember{group: &spec.Groups[i], node: node}, sitedMember{group: &spec.Groups[j], node: node})
				if b == nil || !couldShare(s, d, i, j, n) {
					continue
				}
				milli := 0
				for _, k := range groups {
					milli += spec.Groups[k].Count * memberMilli(&spec.Groups[k])
				}
				return []string{b.warning(report.MembersMayShareNode+", and would then talk", milli, len(node.GPUs))}
			}
		}
	}
	return nil
}

// couldShare reports whether an empty node has room for a member of each of two groups, which may be one.
func couldShare(s *state.State, d *state.Description, i, j, node int) bool {
	a, b := &d.Gang.Groups[i], &d.Gang.Groups[j]
	forA, suitsA := offerTo(s, a, node)
	forB, suitsB := offerTo(s, b, node)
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

// communicates reports whether a group's members would be ranks of a collective on GPUs.
func communicates(group *jobspec.Group) bool {
	return group.Ranked && group.GPUTask() != nil && !runsSteps.MatchString(fmt.Sprint(group.GPUTask().Config["command"], " ", group.GPUTask().Config["args"]))
}

// runsSteps matches a command line that spreads independent steps over the members.
var runsSteps = regexp.MustCompile(`\bgangctl\W+parallel\b`)

// memberMilli is what the GPU task of a member takes in the better shape, where each of its shares
// is a rank's, and so a whole GPU.
func memberMilli(group *jobspec.Group) int {
	return group.SharesOf(group.GPUTask().Name) * names.WholeGPU
}

// barrier is what keeps two members of one node from each other's GPUs and shared memory.
type barrier struct {
	cause string
	// remedy is one besides the better shape, or "".
	remedy string
}

// barrierBetween returns nil if there is none, or none that is known.
func barrierBetween(spec *jobspec.Spec, a, b sitedMember) *barrier {
	for _, m := range []sitedMember{a, b} {
		if task := m.group.GPUTask(); jobspec.IsContainer(task) && !seesHost(m) {
			return &barrier{cause: "each is a container"}
		} else if task.Driver == "exec" {
			return &barrier{cause: "the exec driver isolates each"}
		}
	}
	taskA, taskB := a.group.GPUTask(), b.group.GPUTask()
	switch {
	case !isolated(a) && !isolated(b):
		return nil
	case !isolated(a) || !isolated(b):
		return &barrier{cause: "some are isolated and others are under another driver"}
	case a.group.OwnNetwork() || b.group.OwnNetwork():
		return &barrier{cause: "each is isolated, with a network of its own", remedy: `use the host's network and gang_ipc = "shared"`}
	case a.node.Attributes[names.NodeAttrGPUIDs] == "":
		return &barrier{cause: "each is isolated", remedy: `upgrade the node's driver and set gang_ipc = "shared"`}
	case !spec.Options.SharedIPC:
		return &barrier{cause: "each is isolated", remedy: `set gang_ipc = "shared" (submit -ipc shared)`}
	case a.added != b.added:
		return &barrier{cause: "gang_ipc joins members that growth adds only with those added with them"}
	case spec.Options.InOrder && a.group != b.group:
		return &barrier{cause: "gang_ipc joins only members that start together", remedy: `remove gang_startup = "in_order"`}
	case taskA.User != taskB.User:
		return &barrier{cause: "gang_ipc joins only tasks of one user", remedy: "run them as one"}
	case underMPS(a) != underMPS(b):
		return &barrier{cause: "gang_ipc can't join fractions under MPS with whole GPUs"}
	}
	return nil
}

// seesHost reports whether a container has all of its node's GPUs, and its shared memory.
func seesHost(m sitedMember) bool {
	task := m.group.GPUTask()
	return jobspec.GPUAccessOf(task) == jobspec.AllGPUs && task.Config["ipc_mode"] == "host"
}

func isolated(m sitedMember) bool {
	return m.group.GPUTask().Driver == names.Driver && m.node.Attributes[names.NodeAttrIsolation] != "none"
}

func underMPS(m sitedMember) bool {
	return m.node.Attributes[names.NodeAttrMPS] == "true" && slices.ContainsFunc(m.group.Shares, func(share jobspec.Share) bool {
		return share.Task == m.group.GPUTask().Name && share.Milli < names.WholeGPU
	})
}

// warning names the shape for a gang with so many milli in all, on nodes with so many GPUs.
func (b *barrier) warning(opening string, milli, gpusPerNode int) string {
	members, gpus := betterShape(milli, gpusPerNode)
	text := fmt.Sprintf("%s by TCP or the network card, not by NVLink or shared memory, since %s: "+
		"run one member for each node, with a process for each GPU as torchrun starts them (submit -n %d -gpus %d)", opening, b.cause, members, gpus)
	if b.remedy != "" {
		text += ", or " + b.remedy
	}
	return text
}

// betterShape spreads a gang's GPUs over few nodes. It keeps their number if that divides into members
// of more than half a node, and else rounds it up.
func betterShape(milli, gpusPerNode int) (members, gpus int) {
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

func ordinalsInDoubt(m sitedMember) bool {
	return slices.ContainsFunc(m.group.Source.Tasks, func(t *api.Task) bool { return m.group.SharesOf(t.Name) > 0 && life.OrdinalsUnreliable(t, m.node) })
}

// oldDriverWarnings is for keys that the driver of a member's node doesn't know, and so ignores.
func oldDriverWarnings(spec *jobspec.Spec, members []sitedMember) (warnings []string) {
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
