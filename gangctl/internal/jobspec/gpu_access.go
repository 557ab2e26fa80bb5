package jobspec

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// This file has what NVIDIA's libraries need of tasks under other drivers. Ours sees to that itself.

// GPUAccess is which of its node's GPUs a task can open.
type GPUAccess int

// The kinds of access.
const (
	// UnknownGPUs is for a driver that we don't know, and a container that is given devices by hand.
	UnknownGPUs GPUAccess = iota
	// OwnGPUs are those that were booked for the task.
	OwnGPUs
	AllGPUs
)

// IsContainer reports whether a task runs under docker or podman.
func IsContainer(task *api.Task) bool { return task.Driver == "docker" || task.Driver == "podman" }

// hostDevices finds a GPU's device, or all of /dev, in the JSON of a config.
var hostDevices = regexp.MustCompile(`/dev/nvidia[0-9]|"/dev/?[":]`)

// GPUAccessOf is for a task under another driver than ours.
func GPUAccessOf(task *api.Task) GPUAccess {
	switch {
	case task.Driver == "raw_exec", IsContainer(task) && task.Config["privileged"] == true:
		return AllGPUs
	case task.Driver == "exec":
		return OwnGPUs
	case !IsContainer(task), task.Config["privileged"] != nil && task.Config["privileged"] != false:
		return UnknownGPUs
	}
	given, _ := json.Marshal([]any{task.Config["devices"], task.Config["volumes"], task.Config["mount"], task.Config["mounts"]}) // They were decoded from JSON.
	if hostDevices.Match(given) {
		return UnknownGPUs
	}
	return OwnGPUs
}

// ncclHost is a name that no other task has. Nomad fills it in.
const ncclHost = "caravan-${NOMAD_ALLOC_ID}-${NOMAD_TASK_NAME}"

// needsNCCLHost reports whether NCCL must take a task for a machine of its own. Versions 2.18 to 2.21
// look up the GPU of each rank that has their host's name, and fail if it is hidden.
func (s *Spec) needsNCCLHost(group *Group, task *api.Task) bool {
	_, set := task.Env[names.EnvNCCLHost]
	hides := (IsContainer(task) || task.Driver == "exec") && GPUAccessOf(task) != AllGPUs
	hasPeers := s.Size() > 1 || slices.ContainsFunc(group.Shares, func(share Share) bool { return share.Task != task.Name })
	return hides && hasPeers && !set && group.SharesOf(task.Name) > 0
}

// GPUTask returns the group's first main task with GPUs, or nil.
func (g *Group) GPUTask() *api.Task {
	for _, task := range g.Source.Tasks {
		if task.Lifecycle.Empty() && g.SharesOf(task.Name) > 0 {
			return task
		}
	}
	return nil
}

// gpuKeyDifferences is for gang_gpu_ids, gang_ipc and gang_rank_order, where they can't do what they say.
func (s *Spec) gpuKeyDifferences(group *Group, found *differences) {
	if s.Options.RanksByTopology && s.Options.Independent {
		found.add("gang_rank_order does nothing for independent members, each of which has the rank 0: remove it")
	}
	if s.Options.SharedIPC {
		s.ipcDifferences(group, found)
	}
	for _, task := range group.Source.Tasks {
		if s.Options.GPUIDs == names.GPUIDsOrdinals && group.SharesOf(task.Name) > 0 {
			ordinalDifferences(task, found)
		}
	}
}

func (s *Spec) ipcDifferences(group *Group, found *differences) {
	const nothing = `gang_ipc = "shared" does nothing `
	task := group.GPUTask()
	switch {
	case s.Options.Independent:
		found.add(nothing + "for independent members, which don't start together: remove it")
	case !slices.ContainsFunc(s.Groups, func(g Group) bool { return g.GPUTask() != nil }):
		found.add(nothing + "in a job whose main tasks have no GPUs: remove it")
	case task == nil, !s.together(), task.Driver == "raw_exec":
		// It has nothing to share, nobody to share with, or shares everything anyway.
	case task.Driver != names.Driver:
		found.add(nothing+"for task %q, since only the %s driver can join tasks: use one member for each node, with all its GPUs", task.Name, names.Driver)
	case group.OwnNetwork():
		found.add(nothing + "for members with a network of their own: remove the network's mode")
	}
}

func ordinalDifferences(task *api.Task, found *differences) {
	const keeps = `task %q gets UUIDs despite gang_gpu_ids = "ordinals", since `
	order, ordered := task.Env[names.EnvCUDAOrder]
	switch ours := task.Driver == names.Driver; {
	case startsBesideGate(task):
		found.add(keeps+"it starts before the gate has its variables: run it under the %s driver", task.Name, names.Driver)
	case !ours && GPUAccessOf(task) == UnknownGPUs && IsContainer(task):
		found.add(keeps+"its config may show it other GPUs than its own: remove the host's devices from it", task.Name)
	case !ours && GPUAccessOf(task) == UnknownGPUs:
		found.add(keeps+"it is unknown which GPUs the %s driver shows it: use %s, docker, podman, exec or raw_exec", task.Name, task.Driver, names.Driver)
	case ordered && order != names.CUDAOrderByBus:
		found.add("task %q sets %s, which ordinals need to be %s, so Caravan replaces it: remove it", task.Name, names.EnvCUDAOrder, names.CUDAOrderByBus)
	}
}
