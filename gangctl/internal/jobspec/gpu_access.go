package jobspec

import (
	"encoding/json"
	"regexp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// This file has what NVIDIA's libraries need of tasks under other drivers. Our driver sees to that by itself.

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

// GPUAccessOf returns which GPUs a task under another driver than ours can open.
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

// needsNCCLHost reports whether NCCL must be told that a task has a machine of its own. Versions 2.18 to 2.21
// look up the GPU of each rank that has their host's name, and fail if that GPU is hidden.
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
