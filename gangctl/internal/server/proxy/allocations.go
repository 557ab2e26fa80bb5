package proxy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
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

// membersEndpoint lists at least the allocations of a job, and those of its derived jobs if it is a parent.
func membersEndpoint(job jobspec.Key, parent bool) endpoint {
	if !parent {
		return jobEndpoint(job, "/allocations")
	}
	// Each character is written as its number, so that no ID can mean anything to the filter or to the expression.
	var pattern strings.Builder
	for _, character := range job.ID {
		fmt.Fprintf(&pattern, `\x{%x}`, character)
	}
	return endpoint{"/v1/allocations", url.Values{"namespace": {job.Namespace}, "filter": {"JobID matches `^" + pattern.String() + "(/|$)`"}}}
}

// jobAllocations lists a job's members, also those that run as derived jobs.
func (c *call) jobAllocations(job *storedJob) (*answer, error) {
	if !job.runsAsDerivedJobs() {
		a, err := onlyOK(c.relay())
		if err != nil {
			return nil, err
		}
		return editAllocations(a, func(*allocStub) bool { return true })
	}
	at := membersEndpoint(job.Key, true)
	for _, name := range []string{"index", "wait"} {
		if c.query.Has(name) {
			at.query[name] = c.query[name]
		}
	}
	a, err := c.ask(http.MethodGet, at, nil)
	if err != nil {
		return nil, err
	}
	// Without "all", Nomad leaves out the allocations of an earlier job with the same ID.
	all := c.query.Get("all") == "true"
	return editAllocations(a, func(alloc *allocStub) bool {
		return alloc.belongsTo(job.Key) && (all || alloc.CreateIndex >= job.CreateIndex)
	})
}

// allocation shows a member without the added tasks, so that commands find its main task unnamed.
func (c *call) allocation(id string) (*answer, error) {
	// "nomad job restart -reschedule" watches a stopped allocation until it names a replacement that runs. Nomad
	// knows none, or one that never passes the gate, and so wouldn't wake the watcher either.
	var watched *allocStub
	if isBlocking(c.query) {
		if alloc, err := c.readAlloc(id); err == nil && alloc.over() && alloc.admitted() != nil {
			watched = alloc
			c.query.Set("wait", quietAtFirst.String())
			c.request.URL.RawQuery = c.query.Encode()
		}
	}
	a, err := onlyOK(c.relay())
	if err != nil || !bytes.Contains(a.body, []byte(jobspec.MarkPrefix)) {
		return a, err
	}
	return edit(a, func(alloc *object) error {
		hideAddedTasks(*alloc)
		if watched != nil {
			(*alloc)["NextAllocation"] = c.successor(watched)
		}
		return nil
	})
}

// successor returns the ID of the member that has taken an allocation's place in a later attempt, once that runs, or "".
func (c *call) successor(old *allocStub) string {
	progress, err := c.progress(old.job(), 0, briefPatience)
	if err != nil || !progress.Started || progress.State != report.Running {
		return ""
	}
	group := groupAsWritten(old.admitted().Spec, old.TaskGroup)
	members := slices.DeleteFunc(progress.Members, func(member report.Member) bool { return member.Group != group })
	if len(members) == 0 || slices.ContainsFunc(members, func(member report.Member) bool { return member.AllocID == old.ID }) {
		return ""
	}
	next, err := c.readAlloc(members[min(old.index(), len(members)-1)].AllocID)
	if err != nil || next.CreateIndex <= old.CreateIndex {
		return ""
	}
	return next.ID
}
