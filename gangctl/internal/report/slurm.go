package report

import "caravan/gangctl/internal/slurmjob"

// The paths that Slurm's commands use to submit a job, and that its members use to start.
const (
	// RouteSlurmCluster gives a SlurmCluster to whoever may read jobs in some namespace.
	RouteSlurmCluster = "/v1/slurm/cluster"
	// RouteSlurmTicket is POSTed to, with a namespace and a count of job IDs, and answers with a SlurmTicket.
	RouteSlurmTicket = "/v1/slurm/ticket"
	// RouteSlurmKey is POSTed to by a member, with its workload identity as the token. It answers with its job's SlurmTicket.
	RouteSlurmKey = "/v1/slurm/key"
)

// SlurmTicket has the number of a job, and the key that seals its script and its environment.
type SlurmTicket struct {
	// ID is the first of as many consecutive numbers as were asked for. None is ever given out again.
	ID  int64  `json:"id"`
	Key []byte `json:"key"`
	// Claim is set for a submitter who is a workload. The job must carry it, signed, to have an owner and so its key.
	Claim *slurmjob.Claim `json:"claim,omitempty"`
	// Controllers has the addresses of those that have run lately, with the leader's first. A member is not told them.
	Controllers []string `json:"controllers,omitempty"`
}

// SlurmCluster is what Slurm's options mean in this cluster.
type SlurmCluster struct {
	Name string `json:"name"`
	// Partitions has those of the config or, if it has none, one for each node pool that has nodes.
	Partitions []SlurmPartition `json:"partitions"`
	// Accounts has the queue of each account. A queue is also an account of its own name.
	Accounts map[string]string   `json:"accounts"`
	QOS      map[string]SlurmQOS `json:"qos"`
	// GPUTypes has the models that a type stands for. Any other type is itself a word of a model's name.
	GPUTypes map[string][]string `json:"gpu_types"`
	// DefaultMemoryPerCPUMiB is 0 where a job gets a node's memory in proportion to its CPUs.
	DefaultMemoryPerCPUMiB int `json:"default_memory_per_cpu_mib"`
	ShardsPerGPU           int `json:"shards_per_gpu"`
	// ReserveCores makes a job's CPUs reserved cores, and not a share of the node's MHz.
	ReserveCores bool `json:"reserve_cores"`
	// NodeKinds has all nodes that have our driver, whether or not they take work just now.
	NodeKinds []SlurmNodeKind `json:"node_kinds"`
}

// SlurmPartition is a node pool, and perhaps a queue. Exactly one of a cluster's is the Default.
type SlurmPartition struct {
	Name    string `json:"name"`
	Pool    string `json:"pool"`
	Queue   string `json:"queue,omitempty"`
	Default bool   `json:"default,omitempty"`
}

// SlurmQOS is what a QOS changes. Fields that are zero change nothing.
type SlurmQOS struct {
	Queue       string `json:"queue,omitempty"`
	Priority    int    `json:"priority,omitempty"`
	Preemptible *bool  `json:"preemptible,omitempty"`
}

// SlurmNodeKind stands for nodes that are alike.
type SlurmNodeKind struct {
	Pool  string `json:"pool"`
	Nodes int    `json:"nodes"`
	// CPUs, at MHzPerCPU each, and MemoryMiB are what one held job could have of such a node. They leave out what
	// Nomad reserves, and what system jobs hold.
	CPUs      int `json:"cpus"`
	MHzPerCPU int `json:"mhz_per_cpu"`
	MemoryMiB int `json:"memory_mib"`
	// GPUs counts those of each model.
	GPUs map[string]int `json:"gpus,omitempty"`
	// Features are the words of the node's meta key caravan_features.
	Features []string `json:"features,omitempty"`
}
