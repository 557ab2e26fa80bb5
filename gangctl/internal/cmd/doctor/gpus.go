package doctor

import (
	"fmt"
	"slices"

	"caravan/internal/names"
	"caravan/internal/version"
)

// checkVersions compares everything with the controller or, if none leads, with this program.
func (e *checker) checkVersions(nodes []node, controller string) {
	const check, fix = "versions", "Install one release everywhere. Running tasks survive a restart of their client and of the controller."
	whose, want := "the controller", controller
	if controller == "" {
		whose, want = "this gangctl", version.Number
	}
	compare := func(what, has string, nodes ...string) {
		if has != "" && has != want {
			e.add(levelWarning, check, fmt.Sprintf("%s has version %s, and %s %s.", what, has, whose, want), fix, nodes...)
		}
	}
	compare("This gangctl", version.Number)
	for _, n := range nodes {
		compare("The driver", n.attributes[names.NodeAttrVersion], n.name)
		if n.driver != nil && n.attributes[names.NodeAttrSignals] != "true" {
			e.add(levelWarning, check, "The driver is too old to hold commands back until all members can start, or to send a checkpoint signal past a wrapper.", fix, n.name)
		}
		if n.driver != nil && n.attributes[names.NodeAttrSignals] == "true" && n.attributes[names.NodeAttrGPUIDs] == "" {
			e.add(levelWarning, check, "The driver is too old for gang_ipc and gang_gpu_ids, and NCCL before 2.22 fails in isolated members that share its node.", fix, n.name)
		}
		for _, g := range n.gpus {
			compare("The device plugin", g.version, n.name)
		}
	}
	e.passUnlessFound(check, "All that runs has version %s.", want)
}

func (e *checker) checkGPUs(nodes []node) {
	const check = "gpus"
	// owners has the index of the node that offers each UUID. Names won't do, since two clients on
	// one machine have the same by default.
	owners := map[string]int{}
	for i, n := range nodes {
		for _, uuid := range n.nvidiaPluginGPUs {
			owners[uuid] = i
		}
	}
	total := 0
	for i, n := range nodes {
		for _, g := range n.gpus {
			total++
			switch owner, taken := owners[g.uuid]; {
			case slices.Contains(n.nvidiaPluginGPUs, g.uuid):
				e.add(levelError, check, "GPUs are offered twice, by NVIDIA's plugin and by ours, so two jobs can get the same one.",
					"Drain the node, then remove nomad-device-nvidia, or give each plugin the other's GPUs in ignored_gpu_ids.", n.name)
			case taken && owner != i:
				e.add(levelError, check, fmt.Sprintf("GPUs are offered twice, by the clients %s and %s, so two jobs can get the same one.", nodes[owner].name, n.name),
					"Run one Nomad client on each machine, or give each the other's GPUs in ignored_gpu_ids.", nodes[owner].name, n.name)
			default:
				owners[g.uuid] = i
			}
			e.checkHealth(n, g)
		}
	}
	if total > 0 {
		e.passUnlessFound(check, "GPUs: %d, each healthy and offered once.", total)
	}
}

func (e *checker) checkHealth(n node, g gpu) {
	if g.simulated {
		e.add(levelNote, "gpus", "The GPUs are simulated.", "For real ones, remove the simulate block from the device plugin's config.", n.name)
	}
	if g.fault == "" {
		return
	}
	fix := "None: it gets work again when that is over."
	if names.IsFault(g.fault) {
		fix = fmt.Sprintf(`Reset or repair it, then run "%s clear -dir DATA_DIR %s" on the node.`, names.DevicePlugin, g.uuid)
	}
	e.add(levelWarning, "gpus", fmt.Sprintf("%s gets no new work: %s.", g.uuid, g.fault), fix, n.name)
}

func (e *checker) checkLimits(nodes []node) {
	const check = "limits"
	checked := 0
	for _, n := range nodes {
		if n.driver == nil || len(n.gpus) == 0 {
			continue
		}
		checked++
		hardLimit := n.attributes[names.NodeAttrHardLimit]
		switch guard := n.attributes[names.NodeAttrGuard]; {
		case hardLimit == "ok":
		case guard == "kill" && hardLimit != "":
			e.add(levelNote, check, "A task that passes its share of GPU memory is killed, and not refused the memory. There is no hard limit: "+hardLimit+".", "", n.name)
		case guard == "warn":
			e.add(levelWarning, check, "GPU memory limits are not enforced: a task past its share is only reported.",
				`Set memory_guard = "kill" in the driver's config.`, n.name)
		case guard == "off":
			e.add(levelWarning, check, "GPU memory limits are not enforced: the memory guard is off, or has no NVML to watch.",
				`Set memory_guard = "kill" in the driver's config. It needs real GPUs, and NVML on the library path or in nvml_library.`, n.name)
		}
		runsContainers := n.attributes["driver.docker"] != "" || n.attributes["driver.podman"] != ""
		if runsContainers && n.hasRealGPUs() && n.attributes[names.NodeAttrContainers] != "true" {
			e.add(levelWarning, check, "GPU memory limits are not enforced for containers.",
				"Run the client as root with a current driver, and leave limit_containers and the memory guard on.", n.name)
		}
		switch n.attributes[names.NodeAttrIsolation] {
		case "none":
			e.add(levelWarning, check, "Tasks are not isolated: they can open GPUs that they have not booked.",
				`Run the client as root, with isolation = "required" in the driver's config.`, n.name)
		case "partial":
			e.add(levelWarning, check, "CPU and memory limits are not enforced: the driver has no writable cgroups.",
				`Mount the cgroup file system writable for the client, and set isolation = "required".`, n.name)
		}
		if n.attributes[names.NodeAttrMPS] != "true" {
			e.add(levelNote, check, "Compute is not capped: tasks on one GPU take turns, whatever their shares.",
				"To cap it, set mps { enabled = true } in the driver's config.", n.name)
		}
	}
	if checked > 0 {
		e.passUnlessFound(check, "The driver isolates tasks and keeps them to their GPU memory.")
	}
}
