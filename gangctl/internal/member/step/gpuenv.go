package step

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"caravan/internal/booking"
	"caravan/internal/names"
)

// gpuEnv returns the variables that show a step so many milli of each of the shares, and no other
// GPU. env is that of the member, which has all of the shares.
func gpuEnv(shares []Share, each int, env Env) []string {
	var ids, uuids, milli, memory, limits, vars []string
	for position, share := range shares {
		ids, uuids, milli = append(ids, share.ID), append(uuids, cmp.Or(share.UUID, share.ID)), append(milli, strconv.Itoa(each))
		if mib := share.MemoryMiB * each / share.Milli; share.MemoryMiB > 0 {
			memory, limits = append(memory, strconv.Itoa(mib)), append(limits, fmt.Sprintf("%d=%dM", position, mib))
		}
	}
	set := func(key string, values ...string) { vars = append(vars, key+"="+strings.Join(values, ",")) }
	set(EnvHoldsGPUs, "1")
	set(names.EnvCUDADevices, ids...)
	set(names.EnvNvidiaDevices, uuids...)
	set(names.EnvGPUMilli, milli...)
	set(names.EnvGPUMemory, memory...)
	if share := shares[0]; each < share.Milli && share.MemoryMiB > 1 {
		vars = append(vars, poolEnv(poolFraction(share, each, env), env)...)
	}
	if env.Get("CUDA_MPS_PIPE_DIRECTORY") != "" {
		set("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", strconv.Itoa((each+9)/10))
		if len(limits) > 0 {
			set("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", limits...)
		}
	}
	return vars
}

// poolEnv sizes the frameworks' pools for a step. It replaces what the driver set for the whole member,
// and keeps what the job chose.
func poolEnv(fraction float64, env Env) (vars []string) {
	own := env.Get(booking.EnvFraction)
	ownFraction, _ := strconv.ParseFloat(own, 64) // A member with whole GPUs has none.
	drivers, chosen := booking.PoolEnvOf(ownFraction, nil), map[string]string{}
	for _, entry := range env {
		if key, value, _ := strings.Cut(entry, "="); key != booking.EnvFraction && value != drivers[key] {
			chosen[key] = value
		}
	}
	steps := booking.PoolEnvOf(fraction, chosen)
	for key, value := range steps {
		vars = append(vars, key+"="+value)
	}
	const setting = booking.PyTorchFraction + ":"
	for _, key := range booking.PyTorchVariables {
		if own != "" && strings.Contains(chosen[key], setting+own) {
			vars = append(vars, key+"="+strings.Replace(chosen[key], setting+own, setting+steps[booking.EnvFraction], 1))
		}
	}
	return vars
}

// poolFraction is booking.EnvFraction for a part of a share. The member's own value tells what CUDA
// reports as the total, which under a hard limit is only the share.
func poolFraction(share Share, milli int, env Env) float64 {
	totalMiB := float64(share.MemoryMiB) * names.WholeGPU / float64(share.Milli)
	if own, err := strconv.ParseFloat(env.Get(booking.EnvFraction), 64); err == nil && own > 0 && share.Milli < names.WholeGPU {
		totalMiB = float64(booking.PoolMiB(int64(share.MemoryMiB))) / own
	}
	return float64(booking.PoolMiB(int64(share.MemoryMiB*milli/share.Milli))) / totalMiB
}
