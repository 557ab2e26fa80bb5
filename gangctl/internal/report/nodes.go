package report

// These begin the warnings that members on one machine will talk by TCP. The first is for a gang that
// has been placed or planned, and replaces the second.
const (
	MembersShareNode    = "members share a node"
	MembersMayShareNode = "members may share a node"
)

// NodeShape stands for the nodes that suit a job and have the same number of GPUs for it.
type NodeShape struct {
	Nodes int `json:"nodes"`
	// GPUs counts those that the job accepts, healthy or not.
	GPUs int `json:"gpus"`
	// MemoryMiB is the least that one of the nodes has for jobs.
	MemoryMiB int `json:"memory_mib"`
	// MemberMilli is the least that a member takes of their GPUs.
	MemberMilli int `json:"member_milli"`
}
