package report

// GPUUse is how busy a GPU was when it was last sampled. What the GPU doesn't measure is nil.
type GPUUse struct {
	UUID string `json:"uuid"`
	// Percent is the part of the time in which it ran a kernel, from 0 to 100.
	Percent       *float64 `json:"percent,omitempty"`
	MemoryUsedMiB *float64 `json:"memory_used_mib,omitempty"`
}
