package query

import (
	"slices"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
)

// separation is what keeps two members of one node from each other's GPUs and shared memory.
type separation struct {
	cause string
	// remedy is what would help besides the recommended shape, or "".
	remedy string
}

// separationBetween returns nil if there is none, or none that is known.
func separationBetween(spec *jobspec.Spec, a, b memberOnNode) *separation {
	for _, m := range []memberOnNode{a, b} {
		if task := m.group.GPUTask(); jobspec.IsContainer(task) && !hasHostGPUsAndIPC(m) {
			return &separation{cause: "each is a container"}
		} else if task.Driver == "exec" {
			return &separation{cause: "the exec driver isolates each"}
		}
	}
	taskA, taskB := a.group.GPUTask(), b.group.GPUTask()
	switch {
	case !isolated(a) && !isolated(b):
		return nil
	case !isolated(a) || !isolated(b):
		return &separation{cause: "some are isolated and others are under another driver"}
	case a.group.OwnNetwork() || b.group.OwnNetwork():
		return &separation{cause: "each is isolated, with a network of its own", remedy: `use the host's network and gang_ipc = "shared"`}
	case a.node.Attributes[names.NodeAttrGPUIDs] == "":
		return &separation{cause: "each is isolated", remedy: `upgrade the node's driver and set gang_ipc = "shared"`}
	case !spec.Options.SharedIPC:
		return &separation{cause: "each is isolated", remedy: `set gang_ipc = "shared" (submit -ipc shared)`}
	case a.growthGroup != b.growthGroup:
		return &separation{cause: "gang_ipc joins members that growth adds only with those added with them"}
	case spec.Options.InOrder && a.group != b.group:
		return &separation{cause: "gang_ipc joins only members that start together", remedy: `remove gang_startup = "in_order"`}
	case taskA.User != taskB.User:
		return &separation{cause: "gang_ipc joins only tasks of one user", remedy: "run them as one"}
	case underMPS(a) != underMPS(b):
		return &separation{cause: "gang_ipc can't join fractions under MPS with whole GPUs"}
	}
	return nil
}

// hasHostGPUsAndIPC reports whether a container has all of its node's GPUs, and its shared memory.
func hasHostGPUsAndIPC(m memberOnNode) bool {
	task := m.group.GPUTask()
	return jobspec.GPUAccessOf(task) == jobspec.AllGPUs && task.Config["ipc_mode"] == "host"
}

func isolated(m memberOnNode) bool {
	return m.group.GPUTask().Driver == names.Driver && m.node.Attributes[names.NodeAttrIsolation] != "none"
}

func underMPS(m memberOnNode) bool {
	return m.node.Attributes[names.NodeAttrMPS] == "true" && slices.ContainsFunc(m.group.Shares, func(share jobspec.Share) bool {
		return share.Task == m.group.GPUTask().Name && share.Milli < names.WholeGPU
	})
}
