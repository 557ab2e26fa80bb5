package launch

import (
	"fmt"
	"math"
	"runtime"

	"caravan/driver/internal/cgroup"
	"caravan/driver/internal/config"
)

// Limit sets the task's CPU and memory limits. It returns the zero Group if it can't and the operator
// accepts that. It then calls warn, unless the node has neither isolation nor cgroups.
func (t Task) Limit(warn func(message string)) (cgroup.Group, error) {
	linux := t.Nomad.GetResources().GetLinuxResources()
	group, err := cgroup.Find(cgroup.Root, linux.GetCpusetCgroup(), t.Nomad.GetAllocId(), t.Nomad.GetName())
	found := err == nil
	if found {
		memory := t.Nomad.GetResources().GetAllocatedResources().GetMemory()
		err = group.Apply(cgroup.Limits{
			CPUMHz: linux.GetCpuShares(), Cores: linux.GetCpusetCpus(),
			MemoryMiB: memory.GetMemoryMb(), MemoryMaxMiB: memory.GetMemoryMaxMb(),
		})
	}
	switch {
	case err == nil:
		return group, nil
	case t.Plugin.Isolation == config.IsolationRequired:
		return cgroup.Group{}, fmt.Errorf("limit the task's CPU and memory: %w", err)
	case found || t.Plugin.Isolated():
		warn(fmt.Sprintf("Running without limits on CPU and memory: %v", err))
	}
	return cgroup.Group{}, nil
}

// nearCPUs is nil if the task has reserved cores, or asked for more than lie near its GPUs.
func (t Task) nearCPUs() []int {
	linux := t.Nomad.GetResources().GetLinuxResources()
	cpus := t.Shares.NearCPUs()
	if linux.GetCpusetCpus() != "" || float64(len(cpus)) < math.Ceil(linux.GetPercentTicks()*float64(runtime.NumCPU())) {
		return nil
	}
	return cpus
}
