package jobspec

import (
	"github.com/hashicorp/nomad/api"

	"caravan/internal/booking"
	"caravan/internal/names"
)

// This file is about the GPUs of prestart tasks under other drivers. They start beside the gate,
// and so lack the variables that it gives to later tasks.

// startsBesideGate reports whether a task is a prestart task under another driver, which Nomad starts at the
// same time as the gate.
func startsBesideGate(task *api.Task) bool {
	return task.Driver != names.Driver && hasHook(task, api.TaskLifecycleHookPrestart)
}

// prestartGPUEnv hides every GPU from such a task if it has booked no device. NVIDIA's images ask
// for all GPUs, and get them wherever NVIDIA's runtime is Docker's default.
func prestartGPUEnv(group *Group, task *api.Task) map[string]string {
	hasDevices := group.SharesOf(task.Name) > 0 || task.Resources != nil && len(task.Resources.Devices) > 0
	if !startsBesideGate(task) || hasDevices {
		return nil
	}
	return booking.Env(nil)
}

// prestartDifferences warns of such a task with several shares, whose variables only the gate can merge.
func prestartDifferences(task *api.Task, shares int, found *differences) {
	if startsBesideGate(task) && shares > 1 {
		found.add("prestart task %q books %d GPUs, but under %s it is shown only one: make it a main or poststart task, or use the driver %s",
			task.Name, shares, task.Driver, names.Driver)
	}
}
