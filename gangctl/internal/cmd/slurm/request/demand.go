package request

import (
	"cmp"
	"errors"

	"caravan/gangctl/internal/cmd/slurm/option"
	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/gate"
	"caravan/internal/names"
)

// demand is a job's options about resources, with what follows from them whatever the nodes. A count of 0 is open.
type demand struct {
	*option.Options
	leastNodes, mostNodes int
	tasks, tasksPerNode   int
	gpus, gpusPerNode     int
	gpuType               string
	// milli is the fraction of one GPU that each node has, or 0.
	milli int
}

// newDemand refuses options that contradict each other.
func newDemand(o *option.Options, shardsPerGPU int, warn func(string, ...any)) (*demand, error) {
	d := &demand{
		Options: o, tasks: o.Tasks, tasksPerNode: cmp.Or(o.TasksPerNode, o.TasksPerSocket*o.SocketsPerNode),
		gpus: o.GPUs.Count, gpusPerNode: cmp.Or(o.GPUsPerNode.Count, o.GPUsPerSocket.Count*o.SocketsPerNode),
	}
	if o.TasksPerSocket > 0 && o.SocketsPerNode == 0 {
		warn("%v", o.Errorf("ntasks-per-socket", "it is ignored without --sockets-per-node, since tasks are not bound to sockets"))
	}
	if o.SocketsPerNode > 0 && o.TasksPerSocket+o.GPUsPerSocket.Count == 0 {
		warn("%v", o.Errorf("sockets-per-node", "it is ignored, since tasks are not bound to sockets"))
	}
	if err := errors.Join(d.findGPUType(), d.findFraction(shardsPerGPU), d.relateTasksAndGPUs()); err != nil {
		return nil, err
	}
	return d, d.findNodeRange(warn)
}

func (d *demand) findGPUType() error {
	for _, gpus := range []option.GPUs{d.GPUs, d.GPUsPerNode, d.GPUsPerSocket, d.GPUsPerTask, d.Shards, d.MPSPercent} {
		if d.gpuType = cmp.Or(d.gpuType, gpus.Type); gpus.Type != "" && gpus.Type != d.gpuType {
			return errors.New("the options ask for GPUs of two types, and a job has one")
		}
	}
	return nil
}

func (d *demand) findFraction(shardsPerGPU int) error {
	const percent = 100
	parts, partsPerGPU := d.Shards.Count, shardsPerGPU
	if d.MPSPercent.Count > 0 {
		parts, partsPerGPU = d.MPSPercent.Count, percent
	}
	switch {
	case parts == 0:
	case d.hasWholeGPUs():
		return d.Errorf("gres", "a job has either whole GPUs, or a fraction of one")
	case parts > partsPerGPU:
		return d.Errorf("gres", "a fraction lies on one GPU, which has %d of these: ask for whole GPUs", partsPerGPU)
	default:
		// Rounding down lets all the shards of a GPU be used.
		d.milli = max(1, parts*names.WholeGPU/partsPerGPU)
	}
	return nil
}

func (d *demand) hasWholeGPUs() bool {
	return d.gpus+d.gpusPerNode+d.GPUsPerTask.Count+d.TasksPerGPU > 0
}

func (d *demand) relateTasksAndGPUs() error {
	perTask := d.GPUsPerTask.Count
	switch {
	case d.GPUsPerSocket.Count > 0 && d.SocketsPerNode == 0:
		return d.Errorf("gpus-per-socket", "it needs --sockets-per-node")
	case d.TasksPerGPU > 0 && perTask > 0:
		return d.Errorf("ntasks-per-gpu", "it doesn't go with --gpus-per-task")
	case d.TasksPerGPU > 0 && d.gpus+d.gpusPerNode+d.tasks == 0:
		return d.Errorf("ntasks-per-gpu", "it needs a number of GPUs or of tasks")
	case perTask > 0 && d.tasks+d.tasksPerNode+d.gpus+d.gpusPerNode+d.Nodes == 0:
		return d.Errorf("gpus-per-task", "it needs --ntasks, --nodes or --gpus")
	case d.CPUsPerGPU > 0 && !d.hasWholeGPUs() && d.milli == 0 && d.Has("cpus-per-gpu") && !d.Exclusive:
		return d.Errorf("cpus-per-gpu", "the job has no GPUs")
	case d.Has("mem-per-gpu") && !d.hasWholeGPUs() && d.milli == 0 && !d.Exclusive:
		return d.Errorf("mem-per-gpu", "the job has no GPUs")
	case perTask > 0 && d.tasks+d.tasksPerNode == 0:
		d.tasks, d.tasksPerNode = d.gpus/perTask, d.gpusPerNode/perTask
	case d.TasksPerGPU > 0 && d.gpus+d.gpusPerNode == 0:
		d.gpus = ceilDiv(d.tasks, d.TasksPerGPU)
	}
	return nil
}

func (d *demand) findNodeRange(warn func(string, ...any)) error {
	d.leastNodes, d.mostNodes = cmp.Or(d.Nodes, len(d.NodeList), 1), cmp.Or(d.MaxNodes, gate.MaxMembers)
	if d.Nodes > 0 {
		d.leastNodes = max(d.Nodes, min(len(d.NodeList), d.MaxNodes))
	}
	if d.tasks > 0 && d.tasks < d.leastNodes {
		warn("can't run %d processes on %d nodes, setting nnodes to %[1]d", d.tasks, d.leastNodes)
		d.leastNodes = d.tasks
	}
	if d.tasks > 0 {
		d.mostNodes = min(d.mostNodes, d.tasks)
	}
	if d.gpus > 0 {
		if d.mostNodes = min(d.mostNodes, d.gpus); d.gpus < d.leastNodes {
			return d.Errorf("gpus", "each of the %d nodes needs at least one", d.leastNodes)
		}
	}
	if d.tasksPerNode > 0 {
		if d.leastNodes = max(d.leastNodes, ceilDiv(d.tasks, d.tasksPerNode)); d.leastNodes > d.mostNodes {
			return unavailable("%d tasks don't fit %d nodes with %d tasks on each", d.tasks, d.mostNodes, d.tasksPerNode)
		}
	}
	if d.gpusPerNode > 0 {
		if d.leastNodes = max(d.leastNodes, ceilDiv(d.gpus, d.gpusPerNode)); d.leastNodes > d.mostNodes {
			return unavailable("%d GPUs don't fit %d nodes with %d GPUs on each", d.gpus, d.mostNodes, d.gpusPerNode)
		}
	}
	if d.leastNodes > gate.MaxMembers {
		return unavailable("the job needs %d nodes, and the limit is %d", d.leastNodes, gate.MaxMembers)
	}
	return nil
}

// countsTasks reports whether the options give the number of tasks, if only by way of others.
func (d *demand) countsTasks() bool {
	return d.tasks+d.tasksPerNode+d.TasksPerGPU+d.GPUsPerTask.Count > 0
}

// onNode returns the tasks, CPUs and GPUs of the node with a rank, among some nodes. What doesn't divide evenly goes
// to the first nodes, so no node has more than the one before.
func (d *demand) onNode(rank, nodes int) slurmjob.Node {
	share := func(total int) int { return (total + nodes - 1 - rank) / nodes }
	n := slurmjob.Node{GPUs: cmp.Or(d.gpusPerNode, share(d.gpus)), Shards: d.Shards.Count}
	n.Tasks = cmp.Or(d.tasksPerNode, share(d.tasks), n.GPUs*d.TasksPerGPU, 1)
	n.GPUs = max(n.GPUs, n.Tasks*d.GPUsPerTask.Count)
	if n.CPUs = n.Tasks * max(d.CPUsPerTask, 1); d.Overcommit {
		n.CPUs = max(d.CPUsPerTask, 1)
	}
	n.CPUs = max(n.CPUs, d.CPUsPerNode, d.countedGPUs(n)*d.CPUsPerGPU)
	return n
}

// countedGPUs is what the options for each GPU are multiplied by. A fraction counts as one.
func (d *demand) countedGPUs(n slurmjob.Node) int { return max(n.GPUs, min(d.milli, 1)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }
