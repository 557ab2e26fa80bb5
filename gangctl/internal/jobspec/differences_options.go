package jobspec

import (
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/internal/names"
)

// gpuKeyDifferences warns where gang_gpu_ids, gang_ipc or gang_rank_order can't do what it says.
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
	case task == nil, !s.startsTogether(), task.Driver == "raw_exec":
		// The group has no GPU to share, has nobody to share it with, or shares everything anyway.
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
