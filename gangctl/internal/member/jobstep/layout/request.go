// Package layout decides where the tasks of a Slurm job's steps run, and keeps account of what the steps hold. It does
// no I/O. Nodes are known by their rank in the job, and GPUs by their position among a node's.
package layout

import (
	"cmp"
	"errors"
	"fmt"

	"caravan/gangctl/internal/slurmjob"
)

// maxTasksPerNode limits a step that overcommits.
const maxTasksPerNode = 512

// Why a step can never run, in the words that users of Slurm know.
//
//nolint:staticcheck // People search for these words.
var (
	ErrCPUs   = errors.New("More processors requested than permitted")
	ErrGPUs   = errors.New("Invalid generic resource (gres) specification")
	ErrMemory = errors.New("Memory required by task is not available")
	ErrTasks  = fmt.Errorf("Task count specification invalid: a node runs at most %d tasks, or one for each CPU", maxTasksPerNode)
	ErrNodes  = errors.New("Requested node configuration is not available")
)

// Request is what a step asks for.
type Request struct {
	// The step runs on as many nodes from MinNodes to MaxNodes as have room. Tasks is at least MaxNodes, or else 0 for
	// TasksPerNode on each.
	MinNodes, MaxNodes  int
	Tasks, TasksPerNode int
	// Include has nodes that it must use. For an Arbitrary distribution it has the node of each task.
	Include, Exclude []int
	Distribution     Distribution

	// Without Exact the step holds all CPUs of its nodes. With Overlap it holds nothing, and waits for nothing.
	Exact, Overlap, Overcommit bool
	CPUsPerTask, CPUsPerGPU    int

	// A step that asks for no memory holds none. With CapMemory, asking for more than a node has is asking for all of it.
	MemoryMiB, MemoryPerCPUMiB, MemoryPerGPUMiB int
	CapMemory                                   bool

	// A step that asks for none of these holds all GPUs or shards of its nodes. GPUs is the sum over its nodes.
	GPUs, GPUsPerNode, GPUsPerTask, TasksPerGPU, Shards int
	NoGPUs                                              bool
}

// leastGPUs returns how many GPUs some tasks on one node need.
func (r *Request) leastGPUs(node slurmjob.Node, tasks int) int {
	switch {
	case r.NoGPUs, r.Shards > 0:
		return 0
	case r.GPUsPerTask > 0:
		return max(tasks*r.GPUsPerTask, r.GPUsPerNode)
	case r.GPUsPerNode > 0:
		return r.GPUsPerNode
	case r.TasksPerGPU > 0:
		return (tasks + r.TasksPerGPU - 1) / r.TasksPerGPU
	case r.GPUs > 0:
		return 1
	}
	return node.GPUs
}

// need returns what some tasks with some GPUs hold of one node.
func (r *Request) need(node slurmjob.Node, tasks, gpus int) slurmjob.Node {
	need := slurmjob.Node{Tasks: tasks, GPUs: gpus, Shards: r.Shards}
	if !r.NoGPUs && r.Shards == 0 {
		need.Shards = node.Shards
	}
	need.CPUs = max(tasks*cmp.Or(r.CPUsPerTask, 1), gpus*r.CPUsPerGPU)
	if r.Overcommit {
		need.CPUs = min(cmp.Or(r.CPUsPerTask, 1), node.CPUs)
	}
	if !r.Exact {
		need.CPUs = max(need.CPUs, node.CPUs)
	}
	need.MemoryMiB = r.MemoryMiB + r.MemoryPerCPUMiB*need.CPUs + r.MemoryPerGPUMiB*gpus
	if r.CapMemory {
		need.MemoryMiB = min(need.MemoryMiB, node.MemoryMiB)
	}
	return need
}

func fits(need, free slurmjob.Node) bool {
	return need.CPUs <= free.CPUs && need.MemoryMiB <= free.MemoryMiB && need.GPUs <= free.GPUs && need.Shards <= free.Shards
}
