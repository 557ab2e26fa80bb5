package booking

// EnvFraction is the variable with the part of the memory that CUDA reports which a framework's pool
// may take. Only a fraction of a GPU has it.
const EnvFraction = "CARAVAN_GPU_FRACTION"

// PoolMiB returns how much of a share a framework may take. The rest is for the CUDA context.
func PoolMiB(shareMiB int64) int64 {
	const contextMiB = 600
	return max(shareMiB-contextMiB, shareMiB/2)
}
