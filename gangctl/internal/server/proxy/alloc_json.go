package proxy

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
)

// addedTasks are those that admission adds to a group.
var addedTasks = []string{names.GateTask, names.KeepTask}

// allocStub has the fields of an allocation that the proxy reads, both in a list and alone.
type allocStub struct {
	ID, Name, Namespace, JobID, TaskGroup string
	DesiredStatus, ClientStatus           string
	DesiredTransition                     api.DesiredTransition
	TaskStates                            map[string]*api.TaskState
	CreateIndex                           uint64
	CreateTime, ModifyTime                int64
	// Job is missing in a list.
	Job json.RawMessage
}

func (a *allocStub) job() jobspec.Key { return jobspec.Key{Namespace: a.Namespace, ID: a.JobID} }

// belongsTo reports whether the allocation is of a job, or of one that is derived from it.
func (a *allocStub) belongsTo(job jobspec.Key) bool {
	derived, isDerived := jobspec.ParseDerivedID(a.job())
	return a.job() == job || isDerived && derived.Parent == job
}

// index returns the number at the end of a name such as "train.worker[3]", or 0.
func (a *allocStub) index() int {
	number, _ := strconv.ParseUint(strings.TrimSuffix(a.Name[strings.LastIndex(a.Name, "[")+1:], "]"), 10, 16)
	return int(number)
}

// over reports whether the allocation has ended, or has been told to.
func (a *allocStub) over() bool {
	live := a.ClientStatus == api.AllocClientStatusPending || a.ClientStatus == api.AllocClientStatusRunning
	return !live || a.DesiredStatus != api.AllocDesiredStatusRun || a.DesiredTransition.ShouldMigrate()
}

// admitted returns the job that the allocation runs, or nil if that has never had the hold.
func (a *allocStub) admitted() *storedJob {
	if !jobspec.MayBeHeldOrAdmitted(a.Job) {
		return nil
	}
	job, _ := readStored(a.Job) // Nomad has stored it, so it can be read.
	if job.spec() == nil {
		return nil
	}
	return job
}

func (c *call) readAlloc(id string) (*allocStub, error) {
	var alloc allocStub
	return &alloc, c.get(endpoint{path: allocPrefix + url.PathEscape(id)}, &alloc)
}

// hideAddedTasks takes the gate and the like out of an allocation's JSON, so that clients see only the user's tasks.
func hideAddedTasks(alloc object) {
	field := func(of any, name string) any {
		fields, _ := of.(object)
		return fields[name]
	}
	for _, byTask := range []any{
		alloc["TaskStates"], alloc["TaskResources"], field(alloc["AllocatedResources"], "Tasks"), field(alloc["AllocatedResources"], "TaskLifecycles"),
	} {
		if tasks, isObject := byTask.(object); isObject {
			for _, name := range addedTasks {
				delete(tasks, name)
			}
		}
	}
	groups, _ := field(alloc["Job"], "TaskGroups").([]any)
	for _, group := range groups {
		if tasks, isList := field(group, "Tasks").([]any); isList {
			group.(object)["Tasks"] = slices.DeleteFunc(tasks, func(task any) bool {
				name, _ := field(task, "Name").(string)
				return slices.Contains(addedTasks, name)
			})
		}
	}
}

// editAllocations returns a list of allocations with only some of them, and without the added tasks.
func editAllocations(a *answer, keep func(*allocStub) bool) (*answer, error) {
	var stubs []allocStub
	if err := a.decode(&stubs); err != nil {
		return nil, err
	}
	return edit(a, func(list *[]object) error {
		kept := []object{}
		for i, alloc := range *list {
			if keep(&stubs[i]) {
				hideAddedTasks(alloc)
				kept = append(kept, alloc)
			}
		}
		*list = kept
		return nil
	})
}
