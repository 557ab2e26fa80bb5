package jobspec

import (
	"github.com/hashicorp/nomad/api"

	"caravan/internal/sched"
)

// The gate task asks for the least that Nomad accepts, in MHz and MiB.
const (
	GateCPU    = 1
	gateMemory = 10
)

// Peak adds up the resources of an allocation's tasks as Nomad does. The prestart, main and poststop tasks run
// one after another, so the largest of the three sums counts. Reserved cores are never reused.
type Peak struct {
	before, during, after sched.Resources
	cores                 int64
}

// Add adds a task. One that reserves cores adds no CPU besides.
func (p *Peak) Add(lifecycle *api.TaskLifecycle, cpu, cores, memory int64) {
	if cores > 0 {
		p.cores, cpu = p.cores+cores, 0
	}
	phases := []*sched.Resources{&p.during}
	switch {
	case lifecycle.Empty():
	case lifecycle.Hook == api.TaskLifecycleHookPoststop:
		phases[0] = &p.after
	case lifecycle.Hook == api.TaskLifecycleHookPrestart && lifecycle.Sidecar:
		phases = append(phases, &p.before)
	case lifecycle.Hook == api.TaskLifecycleHookPrestart:
		phases[0] = &p.before
	}
	for _, phase := range phases {
		phase.CPU += cpu
		phase.Memory += memory
	}
}

// Total returns what the allocation takes of its node, given its disk.
func (p *Peak) Total(disk int64) sched.Resources {
	return sched.Resources{
		CPU:    max(p.before.CPU, p.during.CPU, p.after.CPU),
		Memory: max(p.before.Memory, p.during.Memory, p.after.Memory),
		Cores:  p.cores,
		Disk:   disk,
	}
}

// Resources returns what a member of a group takes once the job is admitted.
func (s *Spec) Resources(group *Group) sched.Resources {
	var peak Peak
	for _, task := range group.Source.Tasks {
		asked := valueOr(task.Resources, api.Resources{})
		// The folder for secrets lies in memory, and Nomad books it on top of the task's.
		memory := int64(valueOr(asked.MemoryMB, 0)) + int64(valueOr(asked.SecretsMB, 0))
		peak.Add(task.Lifecycle, int64(valueOr(asked.CPU, 0)), int64(valueOr(asked.Cores, 0)), memory)
	}
	if !s.Solo() {
		peak.Add(&api.TaskLifecycle{Hook: api.TaskLifecycleHookPrestart}, GateCPU, 0, gateMemory)
	}
	disk := valueOr(group.Source.EphemeralDisk, api.EphemeralDisk{})
	return peak.Total(int64(valueOr(disk.SizeMB, 0)))
}
