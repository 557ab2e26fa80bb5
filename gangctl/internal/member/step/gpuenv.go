package step

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"caravan/internal/booking"
	"caravan/internal/names"
)

// GPUEnv returns the variables that give a step milliPerGPU of each of the shares, and show it no
// other GPU. env is the member's environment.
func GPUEnv(shares []Share, milliPerGPU int, env Env) []string {
	var ids, uuids, milli, memory, limits, vars []string
	for position, share := range shares {
		ids, uuids, milli = append(ids, share.ID), append(uuids, cmp.Or(share.UUID, share.ID)), append(milli, strconv.Itoa(milliPerGPU))
		if mib := share.MemoryMiB * milliPerGPU / share.Milli; share.MemoryMiB > 0 {
			memory, limits = append(memory, strconv.Itoa(mib)), append(limits, fmt.Sprintf("%d=%dM", position, mib))
		}
	}
	set := func(key string, values ...string) { vars = append(vars, key+"="+strings.Join(values, ",")) }
	set(EnvHoldsGPUs, "1")
	set(names.EnvCUDADevices, ids...)
	set(names.EnvNvidiaDevices, uuids...)
	set(names.EnvGPUMilli, milli...)
	set(names.EnvGPUMemory, memory...)
	if share := shares[0]; milliPerGPU < share.Milli && share.MemoryMiB > 1 {
		vars = append(vars, poolEnv(poolFraction(share, milliPerGPU, env), env)...)
	}
	if env.Get("CUDA_MPS_PIPE_DIRECTORY") != "" {
		set("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", strconv.Itoa((milliPerGPU+9)/10))
		if len(limits) > 0 {
			set("CUDA_MPS_PINNED_DEVICE_MEM_LIMIT", limits...)
		}
	}
	return vars
}

// poolEnv returns the variables that size the frameworks' GPU memory pools for a step. It replaces the
// values that the driver set for the whole member, and keeps those that the job set.
func poolEnv(fraction float64, env Env) (vars []string) {
	own := env.Get(booking.EnvFraction)
	ownFraction, _ := strconv.ParseFloat(own, 64) // A member with whole GPUs has none.
	setByDriver, setByJob := booking.PoolEnvOf(ownFraction, nil), map[string]string{}
	for _, entry := range env {
		if key, value, _ := strings.Cut(entry, "="); key != booking.EnvFraction && value != setByDriver[key] {
			setByJob[key] = value
		}
	}
	stepVars := booking.PoolEnvOf(fraction, setByJob)
	for key, value := range stepVars {
		vars = append(vars, key+"="+value)
	}
	const setting = booking.PyTorchFraction + ":"
	for _, key := range booking.PyTorchVariables {
		if own != "" && strings.Contains(setByJob[key], setting+own) {
			vars = append(vars, key+"="+strings.Replace(setByJob[key], setting+own, setting+stepVars[booking.EnvFraction], 1))
		}
	}
	return vars
}

// poolFraction returns the value of booking.EnvFraction for a step that has milli of a share. The
// fraction is of the total memory that CUDA reports, which under a hard limit is only the share. That
// total is worked out from the member's own value.
func poolFraction(share Share, milli int, env Env) float64 {
	totalMiB := float64(share.MemoryMiB) * names.WholeGPU / float64(share.Milli)
	if own, err := strconv.ParseFloat(env.Get(booking.EnvFraction), 64); err == nil && own > 0 && share.Milli < names.WholeGPU {
		totalMiB = float64(booking.PoolMiB(int64(share.MemoryMiB))) / own
	}
	return float64(booking.PoolMiB(int64(share.MemoryMiB*milli/share.Milli))) / totalMiB
}
