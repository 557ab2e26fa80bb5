// Package trace reads, writes and generates the clusters and workloads of simulations.
package trace

import (
	"cmp"
	"slices"

	"caravan/internal/placement"
	"caravan/internal/sched"
)

// Limits on the input of a simulation.
const (
	MaxJobs    = 5_000_000
	MaxNodes   = 200_000
	MaxMembers = 100_000
	// Unlimited is the CPU or memory of a node for which none is given.
	Unlimited = 1 << 50
	// maxAmount bounds a CPU or memory figure, and maxSeconds a time, so that sums stay exact.
	maxAmount  = 1 << 40
	maxSeconds = 1e13
)

// Node is a machine.
type Node struct {
	Name        string
	CPU, Memory int64
	// GPUs has the model of each GPU.
	GPUs []string
	// Labels has the node file's other columns, such as "rack", by their names in lower case.
	Labels map[string]string
}

// Job is a gang of equal members. CPU, memory and GPUs are those of one member.
type Job struct {
	Name        string
	Members     int
	CPU, Memory int64
	// GPUs is how many GPUs a member needs, with Milli free on each.
	GPUs, Milli int
	// Models lists the GPU models that the job accepts, sorted. Empty means any.
	Models []string

	// Arrival, Duration and Walltime are in seconds. A Walltime of 0 is none.
	Arrival, Duration, Walltime float64
	Namespace, Queue            string
	Priority                    int
	// User is the job's owner, or "" if that is unknown.
	User string
	// Topology is the level of which one domain must hold the whole gang, or "".
	Topology string
	// Use is the percent of its shares that the job uses, or nil if that is unknown.
	Use *float64

	Mobility sched.Mobility
	// Throughput is the relative speed by GPU model, or nil. Duration is that on the fastest.
	Throughput map[string]float64
}

// Task returns what one member needs.
func (j *Job) Task() placement.Task {
	return placement.Task{CPU: j.CPU, Memory: j.Memory, Shares: slices.Repeat([]int{j.Milli}, j.GPUs), Apart: true, Models: j.Models}
}

// Demand returns the GPU milli of all members.
func (j *Job) Demand() int64 { return int64(j.Members) * int64(j.GPUs*j.Milli) }

// Capacity returns the GPU milli of all nodes.
func Capacity(nodes []Node) int64 {
	var gpus int64
	for _, n := range nodes {
		gpus += int64(len(n.GPUs))
	}
	return gpus * placement.Whole
}

// Hardware converts nodes for package placement.
func Hardware(nodes []Node) []placement.Node {
	specs := make([]placement.Node, len(nodes))
	for i, n := range nodes {
		specs[i] = placement.Node{CPU: n.CPU, Memory: n.Memory, GPUs: make([]placement.GPU, len(n.GPUs))}
		for gpu, model := range n.GPUs {
			specs[i].GPUs[gpu].Model = model
		}
	}
	return specs
}

// Mix returns the jobs as a workload that a policy can be told.
func Mix(jobs []Job) *placement.Workload {
	mix := &placement.Workload{}
	for i := range jobs {
		mix.Add(jobs[i].Task(), jobs[i].Members)
	}
	return mix
}

// SortByArrival sorts jobs by their arrival, and keeps the order of those that arrive together.
func SortByArrival(jobs []Job) {
	slices.SortStableFunc(jobs, func(a, b Job) int { return cmp.Compare(a.Arrival, b.Arrival) })
}

// Label returns the node's value in a column of the node file, or "".
func (n *Node) Label(column string) string { return n.Labels[columnName(column)] }

// Domains counts the distinct values that nodes have for a label.
func Domains(nodes []Node, label string) int {
	values := map[string]bool{"": true}
	for i := range nodes {
		values[nodes[i].Label(label)] = true
	}
	return len(values) - 1
}
