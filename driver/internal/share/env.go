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
	maps.Copy(env, booking.PoolEnv(s.GPUs, showing.HardLimited, env))
	if showing.PyTorchFraction && len(s.Fractions()) > 0 {
		addPyTorchFraction(env, env[booking.EnvFraction])
	}
}

// addPyTorchFraction keeps the job's other settings.
func addPyTorchFraction(env map[string]string, fraction string) {
	const setting = booking.PyTorchFraction
	keys := slices.DeleteFunc(slices.Clone(booking.PyTorchVariables), func(key string) bool {
		_, set := env[key]
		return !set
	})
	if len(keys) == 0 {
		keys = booking.PyTorchVariables[:1]
	}
	for _, key := range keys {
		if !strings.Contains(env[key], setting) {
			env[key] = strings.TrimPrefix(strings.TrimRight(env[key], ", ")+","+setting+":"+fraction, ",")
		}
	}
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
