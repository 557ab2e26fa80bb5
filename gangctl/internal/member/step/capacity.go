package step

import (
	"context"
	"fmt"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"caravan/internal/names"
)

// Share is a part of one GPU.
type Share struct {
	// ID is the GPU's name for CUDA. If that is a number, UUID is set where it is known.
	ID    string `json:"id"`
	UUID  string `json:"uuid,omitempty"`
	Milli int    `json:"milli"`
	// MemoryMiB is 0 if unknown.
	MemoryMiB int `json:"memory_mib"`
}

// Capacity is what a member, or a machine outside a gang, has for steps.
type Capacity struct {
	CPUs int     `json:"cpus"`
	GPUs []Share `json:"gpus"`
}

// Fits returns how many steps with need n can run at once, up to limit.
func (c Capacity) Fits(n Need, limit int) int {
	if n.CPUs > 0 {
		limit = min(limit, c.CPUs/n.CPUs)
	}
	if gpus, milliPerGPU := n.split(); gpus > 0 {
		places := 0
		for _, share := range c.GPUs {
			places += share.Milli / milliPerGPU
		}
		limit = min(limit, places/gpus)
	}
	return limit
}

func (c Capacity) String() string {
	if len(c.GPUs) == 0 {
		return fmt.Sprintf("%d cores and no GPU", c.CPUs)
	}
	milli := make([]string, len(c.GPUs))
	for i, share := range c.GPUs {
		milli[i] = strconv.Itoa(share.Milli)
	}
	return fmt.Sprintf("%d cores and GPU shares of %s milli", c.CPUs, strings.Join(milli, ", "))
}

// CapacityOf reads what an environment grants. A GPU without a stated share is whole.
func CapacityOf(env Env) (Capacity, error) {
	cpus, err := cores(env)
	if err != nil {
		return Capacity{}, err
	}
	c := Capacity{CPUs: cpus}
	ids := env.Get(names.EnvCUDADevices)
	if ids == "" || ids == "-1" || ids == "NoDevFiles" {
		return c, nil
	}
	for id := range strings.SplitSeq(ids, ",") {
		c.GPUs = append(c.GPUs, Share{ID: strings.TrimSpace(id)})
	}
	milli, err := perGPU(env, names.EnvGPUMilli, len(c.GPUs), names.WholeGPU)
	if err != nil {
		return c, err
	}
	memory, err := perGPU(env, names.EnvGPUMemory, len(c.GPUs), 0)
	if err != nil {
		return c, err
	}
	uuids := strings.Split(env.Get(names.EnvNvidiaDevices), ",")
	for i := range c.GPUs {
		c.GPUs[i].Milli, c.GPUs[i].MemoryMiB = milli[i], memory[i]
		if _, err := strconv.Atoi(c.GPUs[i].ID); err == nil && len(uuids) == len(c.GPUs) && strings.HasPrefix(uuids[i], "GPU-") {
			c.GPUs[i].UUID = uuids[i]
		}
	}
	return c, nil
}

func perGPU(env Env, key string, gpus, fallback int) ([]int, error) {
	text := env.Get(key)
	if text == "" {
		text = strings.Repeat(","+strconv.Itoa(fallback), gpus)[1:]
	}
	var values []int
	for field := range strings.SplitSeq(text, ",") {
		if n, err := strconv.ParseUint(field, 10, 31); err == nil {
			values = append(values, int(n))
		}
	}
	if len(values) != gpus || strings.Count(text, ",") != gpus-1 {
		return nil, fmt.Errorf("%s is %q, but must have one number for each of the %d GPUs in %s",
			key, text, gpus, names.EnvCUDADevices)
	}
	return values, nil
}

func cores(env Env) (int, error) {
	if text := env.Get(EnvCPUs); text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return 0, fmt.Errorf("%s is %q, but must be a whole number from 1", EnvCPUs, text)
		}
		return n, nil
	}
	count := 0
	for span := range strings.SplitSeq(env.Get("NOMAD_CPU_CORES"), ",") {
		var first, last int
		switch n, _ := fmt.Sscanf(span, "%d-%d", &first, &last); n {
		case 1:
			count++
		case 2:
			count += last - first + 1
		}
	}
	if count > 0 {
		return count, nil
	}
	return runtime.NumCPU(), nil
}

// MachineGPUs asks nvidia-smi for the machine's GPUs.
func MachineGPUs(ctx context.Context) ([]Share, error) {
	out, err := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits").Output()
	if err != nil {
		return nil, fmt.Errorf("find GPUs: %s is not set, and nvidia-smi failed: %w", names.EnvCUDADevices, err)
	}
	var shares []Share
	for line := range strings.Lines(string(out)) {
		id, memory, _ := strings.Cut(line, ",")
		mib, _ := strconv.Atoi(strings.TrimSpace(memory)) // Some GPUs answer [N/A].
		shares = append(shares, Share{ID: strings.TrimSpace(id), Milli: names.WholeGPU, MemoryMiB: mib})
	}
	return shares, nil
}
