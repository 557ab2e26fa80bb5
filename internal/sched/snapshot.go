package sched

import (
	"caravan/internal/names"
	"caravan/internal/placement"
)

// Seconds is a length of time, or a moment counted from an origin that the caller chooses.
type Seconds = float64

// Snapshot is everything that a decision depends on. Decide doesn't change it.
//
// A Scheduler keeps what it has worked out from one snapshot for the next, and knows what is
// unchanged by its address. So once they were in a snapshot:
//
//   - Nodes and all that it points to must never change. Pass the same slice while no node has
//     changed, and a new one when any has.
//   - What a gang asks for must never change: its Groups, Topology, Exclusive, Throughput, MixModels
//     and DistinctOptional, and all that they point to. Pass the same *Gang while it is unchanged,
//     and a new one when it has changed.
//   - If Decision.Waits is called, nothing else of a gang may change before that call has returned.
//
// A new slice or pointer for something unchanged only costs time.
type Snapshot struct {
	Now   Seconds
	Nodes []Node
	// Gangs has every gang that waits or holds resources, in any order.
	Gangs []*Gang
	// Others is what allocations outside any gang hold.
	Others []Other
	// Usage is the decayed GPU time of each queue, in GPU-seconds, as Config.AdvanceUsage returns it. That
	// includes the time of each user, in the queues with fair share between them.
	Usage map[string]float64
	// Promised is the Promised of the last decision. Losing it may cost one more preemption.
	Promised []string
	// Reservations is the Reservations of the last decision. With it a gang keeps its turn while the
	// fair shares of the queues change, and its nodes while backfilled gangs fill its queue's limit.
	Reservations []Reservation
	// Rounds is the Rounds of the last decision. Losing it forgets the turns that gangs are owed.
	Rounds Rounds
	// Advance has the operators' reservations. Like Nodes, it must never change, and it is for those Nodes only.
	Advance []AdvanceReservation
	// StopTime is the longest that a gang takes to exit once it is stopped. It matters only with Advance.
	StopTime Seconds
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
	// GPUs has an entry for each of the variant's shares, in their order.
	GPUs []BookedShare
	// Claims are as in Group.Claims.
	Claims []string
	// Leaving marks a member that was told to stop, and holds its resources until it has.
	Leaving bool
	// Downloading marks a member that can't be stopped until a download has ended, which may
	// take hours.
	Downloading bool
}

func (m *Member) milli() int64 {
	var sum int64
	for _, b := range m.GPUs {
		sum += int64(b.Milli)
	}
	return sum
}

func milliOf(members []Member) int64 {
	var sum int64
	for i := range members {
		sum += members[i].milli()
	}
	return sum
}

func toMilli(gpus float64) int64 { return int64(gpus*names.WholeGPU + 0.5) }

func toGPUs(milli int64) float64 { return float64(milli) / names.WholeGPU }

// Other is an allocation that the scheduler neither placed nor may evict. Its GPUs count
// against Queue. Group and Variant mean nothing.
type Other struct {
	Member
	Queue string
	// Ambient marks what runs on every node, such as a system job. It may share a node with an
	// Exclusive gang.
	Ambient bool
}
