package booking

import (
	"math"
	"slices"
	"strconv"

	"caravan/internal/names"
)

// EnvFraction is the variable with the part of the memory that CUDA reports which a framework's pool
// may take. Only a fraction of a GPU has it.
const EnvFraction = "CARAVAN_GPU_FRACTION"

// PoolMiB returns how much of a share a framework may take. The rest is for the CUDA context and the kernels
// of CUDA's libraries. docs/gpu-sharing.md has what those were seen to take.
func PoolMiB(shareMiB int64) int64 {
	const contextMiB = 1024
	return max(shareMiB-contextMiB, shareMiB/2)
}

// PoolEnv returns the variables that keep frameworks to a task's fractions, without those that the
// job has set in jobEnv. Under a hard limit, CUDA reports each share as the GPU's total memory.
func PoolEnv(bookings []Booking, hardLimited bool, jobEnv map[string]string) map[string]string {
	var hundredths []int64
	for _, b := range Merge(bookings) {
		total := b.GPUMemoryMiB - b.ReservedMiB
		if hardLimited {
			total = b.MemoryMiB()
		}
		if b.Milli < names.WholeGPU {
			hundredths = append(hundredths, max(PoolMiB(b.MemoryMiB())*10_000/max(total, 1), 1))
		}
	}
	if len(hundredths) == 0 {
		return nil
	}
	// Frameworks have one setting for all GPUs, so the smallest part decides.
	return PoolEnvOf(float64(slices.Min(hundredths))/10_000, jobEnv)
}

// PoolEnvOf is PoolEnv for a pool that is a fraction of the memory that CUDA reports.
func PoolEnvOf(fraction float64, jobEnv map[string]string) map[string]string {
	text := strconv.FormatFloat(fraction, 'f', 4, 64)
	env := map[string]string{
		EnvFraction:                 text,
		"CUPY_GPU_MEMORY_LIMIT":     strconv.FormatFloat(math.Round(fraction*10_000)/100, 'f', -1, 64) + "%",
		"TF_FORCE_GPU_ALLOW_GROWTH": "true",
	}
	// JAX refuses to start if both of its names for the setting are in use.
	if _, set := jobEnv["XLA_CLIENT_MEM_FRACTION"]; !set {
		env["XLA_PYTHON_CLIENT_MEM_FRACTION"] = text
	}
	for key := range jobEnv {
		delete(env, key)
	}
	return env
}

// PyTorchFraction is the setting of PyTorch's allocator that takes the value of EnvFraction.
const PyTorchFraction = "per_process_memory_fraction"

// PyTorchVariables hold those settings. PyTorch reads only the first of them that is set.
var PyTorchVariables = []string{"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}
