package life

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/booking"
	"caravan/internal/names"
)

// gpuEnv returns, by task, the GPU variables of the tasks under other drivers; our driver sets them by itself.
// Those tasks read them through a template, since nothing else overrides the device plugin's variables.
func (g *Gang) gpuEnv(group *jobspec.Group, alloc *nomad.Alloc) map[string]map[string]string {
	byTask, node := map[string]map[string]string{}, g.Nodes[alloc.NodeID]
	for _, task := range group.Source.Tasks {
		shares := group.SharesOf(task.Name)
		otherDevices := shares == 0 && task.Resources != nil && len(task.Resources.Devices) > 0
		if task.Driver == names.Driver || otherDevices || node == nil {
			continue
		}
		bookings, env := bookingsOf(task.Name, alloc, node), map[string]string{}
		// The device plugin's variables are right only for a task with exactly one share.
		if shares != 1 {
			env = booking.Env(bookings)
		}
		if shares != 1 && task.Driver == "podman" {
			for i, b := range bookings {
				env[names.EnvShareUUID(i)] = b.UUID
			}
		}
		if cmp.Or(g.Spec().Options.GPUIDs, node.Attributes[names.NodeAttrGPUIDs]) == names.GPUIDsOrdinals {
			maps.Copy(env, ordinalEnv(task, node, bookings))
		}
		// By default JAX takes most of the GPU's memory, and the driver's guard would kill it.
		if jobspec.IsContainer(task) && node.Attributes[names.NodeAttrContainers] == "true" {
			maps.Copy(env, containerPoolEnv(task, bookings, node.Attributes[names.NodeAttrHardLimit] == "ok"))
		}
		if len(env) > 0 {
			byTask[task.Name] = env
		}
	}
	return byTask
}

// containerPoolEnv is booking.PoolEnv, except that JAX takes no pool in advance where a hard limit is
// expected. A container gets its limit only after it has started, and without it JAX would take the GPU.
func containerPoolEnv(task *api.Task, bookings []booking.Booking, hardLimited bool) map[string]string {
	const fraction, preallocate = "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_PREALLOCATE"
	env := booking.PoolEnv(bookings, hardLimited, task.Env)
	if _, chosen := task.Env[preallocate]; hardLimited && env[fraction] != "" && !chosen {
		env[preallocate] = "false"
	}
	return env
}

func bookingsOf(task string, alloc *nomad.Alloc, node *nomad.Node) (bookings []booking.Booking) {
	for _, b := range alloc.Holdings.GPUs {
		if i := node.GPUIndex(b.UUID); b.Task == task && i >= 0 {
			gpu := node.GPUs[i]
			bookings = append(bookings, booking.Booking{
				UUID: b.UUID, Index: gpu.Index, Milli: b.Milli, GPUMemoryMiB: int64(gpu.MemoryMiB), ReservedMiB: int64(gpu.MemoryMiB - gpu.UsableMiB),
			})
		}
	}
	return bookings
}

// OrdinalsUnreliable reports whether CUDA's numbers may differ from the GPUs' indexes for a task under another
// driver. They may if the task can open all of a node's GPUs, and one of those is faulty or not on offer: CUDA
// skips a GPU that has left the bus or is in MIG mode.
func OrdinalsUnreliable(task *api.Task, node *nomad.Node) bool {
	odd := slices.ContainsFunc(node.GPUs, func(gpu nomad.GPU) bool { return gpu.Faulty || gpu.Index >= len(node.GPUs) })
	mig := slices.ContainsFunc(node.OtherDevices, func(name string) bool { return strings.Contains(name, "MIG") })
	return jobspec.GPUAccessOf(task) == jobspec.AllGPUs && (odd || mig)
}

// ordinalEnv names a task's GPUs by number. CUDA counts the GPUs that the task can open. Where those are
// unknown it returns nil, since a wrong number would be somebody else's GPU.
func ordinalEnv(task *api.Task, node *nomad.Node, bookings []booking.Booking) map[string]string {
	access := jobspec.GPUAccessOf(task)
	if access == jobspec.UnknownGPUs || len(bookings) == 0 || OrdinalsUnreliable(task, node) {
		return nil
	}
	var numbers []string
	for number, b := range booking.Merge(bookings) {
		if access == jobspec.AllGPUs {
			number = b.Index
		}
		numbers = append(numbers, strconv.Itoa(number))
	}
	return map[string]string{names.EnvCUDADevices: strings.Join(numbers, ","), names.EnvCUDAOrder: names.CUDAOrderByBus}
}
