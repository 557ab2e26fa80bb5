// Package placement chooses the node and the GPUs for a task. It is pure, and the controller and
// the simulator both use it.
//
// A Placer lives long: it holds the policy, the workload that it has learned, and the scores of
// the node states that it has met. A Cluster is the free room of some nodes, and ranks them for
// each kind of task. Neither is safe for concurrent use, nor are two clusters of one Placer.
//
// CPU and memory may be in any unit, as long as nodes and tasks agree.
package placement

const (
	// Whole is one GPU in milli.
	Whole = 1000
	// MaxGPUs is the most GPUs of one node that are used.
	MaxGPUs = 64
)

// Node is the capacity of a machine. Everything else refers to it by its index.
type Node struct {
	CPU, Memory int64
	GPUs        []GPU
}

// GPU is a physical GPU. Everything else refers to it by its index in Node.GPUs.
type GPU struct {
	Model string
	// Unusable keeps new bookings off the GPU.
	Unusable bool
	// Links has the closeness to each GPU of the node, higher being closer. It may be nil.
	Links []int
}

// Task is what must lie on one node.
type Task struct {
	CPU, Memory int64
	// Shares has 1 to 1000 milli for each share of a GPU.
	Shares []int
	// Apart gives each share a GPU of its own. Otherwise two fractions may get the same.
	Apart bool
	// Models lists the GPU models that will do. Empty means any.
	Models []string
}

// Milli returns the task's whole GPU demand.
func (t Task) Milli() int {
	sum := 0
	for _, milli := range t.Shares {
		sum += milli
	}
	return sum
}

// Request is a task and the caller's conditions on where it goes. All but Task is optional.
type Request struct {
	Task
	// Nodes, unless nil, are the only nodes to try. Use it for a small part of the cluster.
	Nodes []int
	// Allow vetoes nodes. It is asked only about nodes that have room and could win.
	Allow func(node int) bool
	// Masks is by share and then by node, with bit i set if GPU i will do. A nil or missing
	// entry allows every GPU.
	Masks [][]uint64
	// Barred is by node, with bit i set if no share may have GPU i.
	Barred map[int]uint64
	// Prefer breaks ties of cost, higher first. The lowest index breaks those that remain.
	Prefer func(node int) float64
}

// BookedShare is some milli of one GPU, which is named by its index in Node.GPUs.
type BookedShare struct {
	GPU   int
	Milli int
}

// Choice is a place for a task.
type Choice struct {
	Node        int
	CPU, Memory int64
	// GPUs has a booking for each of the task's shares, in their order.
	GPUs []BookedShare
	// Cost is lower for a better place, and may be negative. Sums of costs compare two plans for
	// the same tasks. Book and Release ignore it.
	Cost float64
}

// Room is what is free on a node.
type Room struct {
	// CPU and Memory are negative on a node that is booked past its capacity.
	CPU, Memory int64
	// Milli is the sum over the usable GPUs, and Largest the most on one of them.
	Milli, Largest int
	// Untouched counts the usable GPUs that have no booking.
	Untouched int
}
