package report

// RouteSlurmNodes gives SlurmNodes to whoever may read jobs in some namespace.
const RouteSlurmNodes = "/v1/slurm/nodes"

// SlurmNodes is what sinfo shows.
type SlurmNodes struct {
	// Nodes has all that have our driver.
	Nodes []SlurmNode `json:"nodes"`
	// Anonymous says that the caller may not read nodes, so that they lack their Name, Address, Arch and OS.
	Anonymous bool `json:"anonymous,omitempty"`
	// Walltimes has those of each queue that has any, and under "" those of the namespace's default queue.
	Walltimes map[string]SlurmWalltimes `json:"walltimes,omitempty"`
}

// SlurmWalltimes are in seconds, with 0 for none.
type SlurmWalltimes struct {
	Default int64 `json:"default,omitempty"`
	Max     int64 `json:"max,omitempty"`
}

// SlurmNode is a node, with all that any job holds of it. Its sizes are as in SlurmNodeKind.
type SlurmNode struct {
	Name     string   `json:"name,omitempty"`
	Address  string   `json:"address,omitempty"`
	Arch     string   `json:"arch,omitempty"`
	OS       string   `json:"os,omitempty"`
	Pool     string   `json:"pool"`
	Features []string `json:"features,omitempty"`
	// Unavailable is "" for a node that takes work. Otherwise it is "draining", "ineligible" or Nomad's status.
	Unavailable string `json:"unavailable,omitempty"`
	// Reserved says that an advance reservation has some of it now.
	Reserved bool `json:"reserved,omitempty"`

	CPUs          int `json:"cpus"`
	UsedCPUs      int `json:"used_cpus,omitempty"`
	MemoryMiB     int `json:"memory_mib"`
	UsedMemoryMiB int `json:"used_memory_mib,omitempty"`
	// GPUs is in the order of their indexes.
	GPUs []SlurmGPU `json:"gpus,omitempty"`
}

// SlurmGPU is a GPU of a SlurmNode.
type SlurmGPU struct {
	Model       string `json:"model"`
	BookedMilli int    `json:"booked_milli,omitempty"`
}
