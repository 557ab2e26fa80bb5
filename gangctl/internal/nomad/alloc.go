package nomad

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// Alloc is an allocation. It is immutable.
type Alloc struct {
	ID     string
	Job    jobspec.Key
	Group  string
	NodeID string
	// Number is the index in the allocation's name.
	Number                   int
	CreateIndex, ModifyIndex uint64
	// Modified is when the servers last changed it, or zero.
	Modified time.Time
	// EndIndex is the ModifyIndex at which it was first seen to have ended, or 0.
	EndIndex uint64
	// Status is the client status, except that an allocation in which only the gate runs is pending.
	Status string
	// Leaving says that Nomad is stopping it, or has, and LeavingReason is Nomad's reason.
	Leaving       bool
	Preempted     bool
	LeavingReason string
	// Preempts says that it can't start until others have made way for it.
	Preempts bool
	// Replaces is the ID of the allocation that Nomad made it in place of, or "".
	Replaces string
	// TimedOut says that Nomad ended it at its group's max_run_duration.
	TimedOut bool
	// Collected says that it has ended, and that a list has since shown that Nomad no longer has it.
	Collected bool
	// Healthy is nil until its client has judged it, which it does for services.
	Healthy  *bool
	Tasks    map[string]Task
	Holdings *Holdings
}

// Live reports whether the allocation holds its resources.
func (a *Alloc) Live() bool {
	return a.Status != api.AllocClientStatusComplete && a.Status != api.AllocClientStatusFailed &&
		a.Status != api.AllocClientStatusLost
}

// Lost reports whether Nomad has lost touch with the allocation's node.
func (a *Alloc) Lost() bool {
	return a.Status == api.AllocClientStatusLost || a.Status == api.AllocClientStatusUnknown
}

// Downloading reports whether one of its tasks waits for an artifact or an image. Nomad can't
// interrupt that, so the allocation keeps its resources until then, even if it is stopped.
func (a *Alloc) Downloading() bool {
	for _, task := range a.Tasks {
		if task.Downloading {
			return true
		}
	}
	return false
}

// PullsImage reports whether one of its tasks waits for an image.
func (a *Alloc) PullsImage() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(a.Tasks)), func(t Task) bool { return t.Awaits == awaitsImage })
}

// Holdings is what an allocation has of its node.
type Holdings struct {
	Resources sched.Resources
	// GPUs is ordered by task, and then by device block.
	GPUs  []TaskShare
	Ports []api.PortMapping
}

// TaskShare is the share of a GPU that Nomad has booked for a task.
type TaskShare struct {
	Task  string
	UUID  string
	Milli int
}

// wireAlloc is an allocation or its stub as Nomad sends it.
type wireAlloc struct {
	ID, Name, Namespace, JobID, TaskGroup, NodeID string
	DesiredStatus, DesiredDescription             string
	ClientStatus, PreemptedByAllocation           string
	ClientDescription, PreviousAllocation         string
	PreemptedAllocations                          []string
	DesiredTransition                             api.DesiredTransition
	CreateIndex, ModifyIndex                      uint64
	ModifyTime                                    int64
	TaskStates                                    map[string]*api.TaskState
	AllocatedResources                            *wireResources
	DeploymentStatus                              struct{ Healthy *bool }
}

type wireResources struct {
	Tasks map[string]struct {
		CPU      api.AllocatedCpuResources
		Memory   api.AllocatedMemoryResources
		Networks []*api.NetworkResource
		Devices  []struct {
			Vendor, Type, Name string
			DeviceIDs          sliceIDCount
		}
	}
	TaskLifecycles map[string]*api.TaskLifecycle
	Shared         api.AllocatedSharedResources
}

// sliceIDCount counts a list of slice IDs without keeping it: a GPU has a thousand.
type sliceIDCount int

func (n *sliceIDCount) UnmarshalJSON(data []byte) error {
	*n = sliceIDCount(bytes.Count(data, []byte(`"`)) / 2)
	return nil
}

func (w *wireAlloc) alloc() *Alloc {
	a := &Alloc{
		ID: w.ID, Job: jobspec.Key{Namespace: w.Namespace, ID: w.JobID}, Group: w.TaskGroup, NodeID: w.NodeID,
		CreateIndex: w.CreateIndex, ModifyIndex: w.ModifyIndex, Status: w.ClientStatus,
		Leaving:   w.DesiredStatus != api.AllocDesiredStatusRun || w.DesiredTransition.ShouldMigrate(),
		Preempted: w.PreemptedByAllocation != "", LeavingReason: w.DesiredDescription, Healthy: w.DeploymentStatus.Healthy,
		Replaces: w.PreviousAllocation, TimedOut: strings.Contains(w.ClientDescription, "max_run_duration"),
		Preempts: len(w.PreemptedAllocations) > 0, Tasks: make(map[string]Task, len(w.TaskStates)),
	}
	a.Number, _ = strconv.Atoi(strings.TrimSuffix(w.Name[strings.LastIndex(w.Name, "[")+1:], "]"))
	if w.ModifyTime != 0 {
		a.Modified = time.Unix(0, w.ModifyTime)
	}
	if !a.Live() {
		a.EndIndex = a.ModifyIndex
	}
	for name, state := range w.TaskStates {
		if state != nil {
			a.Tasks[name] = readTask(state)
		}
	}
	if a.Status == api.AllocClientStatusRunning && w.onlyGateRuns() {
		a.Status = api.AllocClientStatusPending
	}
	if w.AllocatedResources != nil {
		a.Holdings = w.AllocatedResources.holdings()
	}
	return a
}

func (w *wireAlloc) onlyGateRuns() bool {
	for name, state := range w.TaskStates {
		if runs := state != nil && state.State == "running"; runs != (name == names.GateTask) {
			return false
		}
	}
	return w.TaskStates[names.GateTask] != nil
}

func (w *wireResources) holdings() *Holdings {
	h := &Holdings{Ports: w.Shared.Ports}
	var peak jobspec.Peak
	for _, name := range slices.Sorted(maps.Keys(w.Tasks)) {
		task := w.Tasks[name]
		peak.Add(w.TaskLifecycles[name], task.CPU.CpuShares, int64(len(task.CPU.ReservedCores)), task.Memory.MemoryMB)
		for _, device := range task.Devices {
			if size := names.SliceMilli(device.Type); size > 0 && device.Vendor == names.Vendor {
				h.GPUs = append(h.GPUs, TaskShare{Task: name, UUID: device.Name, Milli: size * int(device.DeviceIDs)})
			}
		}
		for _, network := range task.Networks {
			for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
				h.Ports = append(h.Ports, api.PortMapping{Label: port.Label, Value: port.Value, HostIP: network.IP})
			}
		}
	}
	h.Resources = peak.Total(w.Shared.DiskMB)
	return h
}
