// Package sched decides which gangs start, where, and which must make room. It is pure: a
// snapshot and the time go in, and decisions with their reasons come out.
package sched

import "caravan/internal/placement"

// Seconds is a length of time, or a moment counted from an origin that the caller chooses.
type Seconds = float64

// Snapshot is everything that a decision depends on. Decide doesn't change it.
//
// Decision.Waits reads the nodes and the gangs later on. A caller that uses it must never change a
// Node, a Gang, or anything that they point to, once it was in a snapshot.
type Snapshot struct {
	Now   Seconds
	Nodes []Node
	// Gangs has every gang that waits or holds resources.
	Gangs []*Gang
	// Others is what allocations outside any gang hold.
	Others []Other
	// Usage is the decayed GPU time of each queue, in GPU-seconds.
	Usage map[string]float64
	// Promised is the Promised of the last decision. Losing it may cost one more preemption.
	Promised []string
	// Reservations is the Reservations of the last decision. It lets a gang keep its place while the
	// fair shares of the queues change, and its room while those that were let pass fill its limit.
	Reservations []Reservation
}

// Resources are the amounts of a node that simply add up.
type Resources struct {
	CPU    int64 // MHz in a cluster, thousandths of a core in a trace
	Memory int64 // MiB
	Disk   int64 // MiB
	Cores  int64 // reserved cores; each also takes Node.CoreCPU of the CPU
}

// Node is a machine. Everything else refers to it by its index in Snapshot.Nodes.
type Node struct {
	ID   string
	Name string
	Pool string
	// Capacity is what Nomad may allocate: the total less what the operator reserved.
	Capacity Resources
	CoreCPU  int64
	GPUs     []GPU
	// Domains has the node's domain at each of Config.Levels, or "" where it has none.
	Domains []string
}

// GPU is a physical GPU of 1000 milli. Everything else refers to it by its index in Node.GPUs.
type GPU struct {
	UUID  string
	Model string
	// Unusable keeps new bookings off the GPU.
	Unusable bool
	// Links has the closeness to each GPU of the node, higher being closer. It may be nil.
	Links []int
}

// BookedShare is some milli of one GPU of a node.
type BookedShare = placement.BookedShare

// Member is what one member holds, or is to hold, on one node.
type Member struct {
	// Group is an index into Gang.Groups.
	Group int
	// Variant is an index into Group.Variants.
	Variant   int
	Node      int
	Resources Resources
	// GPUs has one booking for each of the variant's shares, in their order.
	GPUs []BookedShare
	// Claims are as in Group.Claims.
	Claims []string
	// Leaving marks a member that was told to stop, and holds its resources until it has.
	Leaving bool
	// Downloading marks a member that can't be stopped until a download has ended, which may
	// take hours.
	Downloading bool
}

// Other is an allocation that the scheduler neither placed nor may evict. Its GPUs count
// against Queue. Group and Variant mean nothing.
type Other struct {
	Member
	Queue string
	// Ambient marks what runs on every node, such as a system job. It may share a node with an
	// Exclusive gang.
	Ambient bool
}
