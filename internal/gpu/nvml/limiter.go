package nvml

// MemoryLimiter is the part of Open's result that has NVIDIA's driver limit a cgroup's GPU memory.
type MemoryLimiter interface {
	// CanLimitMemory returns an error if NVIDIA's driver is too old for LimitMemory.
	CanLimitMemory() error
	// LimitMemory makes allocations fail that would take the processes of a v2 cgroup past the limit
	// on one GPU. It needs root, and lasts until the cgroup is removed.
	LimitMemory(uuid, cgroupDir string, limitMiB int64) error
}
