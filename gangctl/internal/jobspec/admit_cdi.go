package jobspec

import (
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// cdiPrefix starts the name of a GPU in the Container Device Interface.
const cdiPrefix = "nvidia.com/gpu="

// narrowCDI replaces the GPUs in a podman task's config by those of its shares, because that driver ignores
// what device plugins reserve. Nomad fills in the variables when it starts the task.
func narrowCDI(e editor, task *api.Task, shares int) {
	onlyOtherDevices := shares == 0 && task.Resources != nil && len(task.Resources.Devices) > 0
	if task.Driver != "podman" || onlyOtherDevices {
		return
	}
	config, _ := e.target["Config"].(object)
	listed := list(config["devices"])
	devices := slices.DeleteFunc(slices.Clone(listed), func(entry any) bool {
		name, _ := entry.(string)
		return strings.HasPrefix(name, cdiPrefix)
	})
	if len(devices) == len(listed) {
		return
	}
	for i := range shares {
		variable := names.EnvShareUUID(i)
		if shares == 1 {
			variable = names.EnvNvidiaDevices // The device plugin sets it, for prestart tasks too.
		}
		devices = append(devices, cdiPrefix+"${"+variable+"}")
	}
	e.child("Config").set("devices", devices)
}
