package share

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"caravan/internal/booking"
	"caravan/internal/names"
)

// Showing is how a task's GPUs are shown to it.
type Showing struct {
	// Ordinals has CUDA's number of each of the GPUs, or is nil to name them by UUID.
	Ordinals []int
	// HardLimited says that CUDA reports each share as the GPU's total memory.
	HardLimited bool
	// PyTorchFraction asks for the setting that only PyTorch 2.10 and later accept.
	PyTorchFraction bool
}

// SetEnv writes the GPU variables over whatever the job set, and the frameworks' memory
// settings where it set none.
func (s Set) SetEnv(env map[string]string, showing Showing) {
	maps.DeleteFunc(env, func(key, _ string) bool { return strings.HasPrefix(key, booking.KeyPrefix) })
	maps.Copy(env, booking.Env(s.blocks))
	if showing.Ordinals != nil {
		var numbers []string
		for _, ordinal := range showing.Ordinals {
			numbers = append(numbers, strconv.Itoa(ordinal))
		}
		env[names.EnvCUDADevices], env[names.EnvCUDAOrder] = strings.Join(numbers, ","), names.CUDAOrderByBus
	}
	for _, uuid := range s.Foreign {
		for _, key := range []string{names.EnvCUDADevices, names.EnvNvidiaDevices} {
			env[key] = strings.TrimPrefix(env[key]+","+uuid, ",")
		}
	}
	if len(s.Fractions()) > 0 {
		s.sizePools(env, showing)
	}
}

func (s Set) sizePools(env map[string]string, showing Showing) {
	percent := s.poolPercent(showing.HardLimited)
	fraction := strconv.FormatFloat(percent/100, 'f', 4, 64)
	defaults := map[string]string{
		"CUPY_GPU_MEMORY_LIMIT":     strconv.FormatFloat(percent, 'f', -1, 64) + "%",
		"TF_FORCE_GPU_ALLOW_GROWTH": "true",
		booking.EnvFraction:         fraction,
	}
	// JAX refuses to start if both of its names for the setting are in use.
	if _, set := env["XLA_CLIENT_MEM_FRACTION"]; !set {
		defaults["XLA_PYTHON_CLIENT_MEM_FRACTION"] = fraction
	}
	for key, value := range defaults {
		if _, set := env[key]; !set {
			env[key] = value
		}
	}
	if showing.PyTorchFraction {
		addPyTorchFraction(env, fraction)
	}
}

// addPyTorchFraction keeps the job's other settings. PyTorch reads only one of its two variables.
func addPyTorchFraction(env map[string]string, fraction string) {
	const older, newer, setting = "PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF", "per_process_memory_fraction"
	keys := slices.DeleteFunc([]string{older, newer}, func(key string) bool {
		_, set := env[key]
		return !set
	})
	if len(keys) == 0 {
		keys = []string{older}
	}
	for _, key := range keys {
		if !strings.Contains(env[key], setting) {
			env[key] = strings.TrimPrefix(strings.TrimRight(env[key], ", ")+","+setting+":"+fraction, ",")
		}
	}
}

// poolPercent is how much a framework may take of the total that CUDA reports. Frameworks have one
// setting for all GPUs, so the smallest part decides.
func (s Set) poolPercent(hardLimited bool) float64 {
	var hundredths []int64
	for _, b := range s.Fractions() {
		pool, total := booking.PoolMiB(b.MemoryMiB()), b.GPUMemoryMiB-b.ReservedMiB
		if hardLimited {
			total = b.MemoryMiB()
		}
		hundredths = append(hundredths, max(pool*10_000/max(total, 1), 1))
	}
	return float64(slices.Min(hundredths)) / 100
}

// NearCPUs returns the CPUs near any of the GPUs, or nil unless that is known for all of them.
func (s Set) NearCPUs() []int {
	const mostCPUs = 1 << 16
	var cpus []int
	for _, b := range s.GPUs {
		for span := range strings.SplitSeq(b.NearCPUs, ",") {
			from, to, isRange := strings.Cut(span, "-")
			if !isRange {
				to = from
			}
			first, err1 := strconv.Atoi(from)
			last, err2 := strconv.Atoi(to)
			if err1 != nil || err2 != nil || last > mostCPUs {
				return nil
			}
			for cpu := first; cpu <= last; cpu++ {
				cpus = append(cpus, cpu)
			}
		}
	}
	slices.Sort(cpus)
	return slices.Compact(cpus)
}
