package nomadtest

import (
	"cmp"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// alloc is an allocation. Its exported fields are what the servers know, and its JSON.
type alloc struct {
	api.AllocationListStub
	DesiredTransition  api.DesiredTransition
	PreviousAllocation string

	// job is the version of the job that it runs.
	job  *api.Job
	node *node
	// replaces is the allocation that must end before this one starts, or nil.
	replaces *alloc
	clientState
	history Member
}

// live reports whether the servers count its resources as taken.
func (a *alloc) live() bool {
	return a.ClientStatus == api.AllocClientStatusPending || a.ClientStatus == api.AllocClientStatusRunning ||
		a.ClientStatus == api.AllocClientStatusUnknown
}

func (a *alloc) desiredToStop() bool { return a.DesiredStatus != api.AllocDesiredStatusRun }

func (a *alloc) deleted() bool { return !a.history.Deleted.IsZero() }

// terminal is Nomad's word for an allocation that has ended, or is meant to.
func (a *alloc) terminal() bool { return !a.live() || a.desiredToStop() }

func (a *alloc) group() *api.TaskGroup { return a.job.LookupTaskGroup(a.TaskGroup) }

// allocChanged publishes a write to an allocation, which may change its job's status too.
func (n *Nomad) allocChanged(a *alloc) {
	a.ModifyIndex, a.ModifyTime = n.nextIndex(), time.Now().UnixNano()
	a.CreateTime = cmp.Or(a.CreateTime, a.ModifyTime)
	n.publish("Allocation", "AllocationUpdated", a)
	n.setStatus(a.JobID, "AllocationUpdated")
	if !a.live() {
		n.releaseRoom(a)
	}
}

// releaseRoom records that an allocation holds no resources any more, and wakes the jobs that wait for room.
func (n *Nomad) releaseRoom(a *alloc) {
	if a.history.Released.IsZero() {
		recordNow(&a.history.Released)
		n.evaluateBlockedJobs()
	}
}

// desireStop is the servers' decision that an allocation should stop.
func (n *Nomad) desireStop(a *alloc, why string) {
	a.DesiredStatus, a.DesiredDescription = api.AllocDesiredStatusStop, why
	recordNow(&a.history.Dismissed)
	n.allocChanged(a)
}

// migrate is how both "nomad alloc stop" and the drainer have an allocation stopped.
func (n *Nomad) migrate(a *alloc, trigger string) {
	a.DesiredTransition.Migrate = new(true)
	n.allocChanged(a)
	n.evaluate(a.JobID, trigger)
}

// deleteAllocs sends no event, as Nomad has none for it. A client stops what it no longer finds.
func (n *Nomad) deleteAllocs(shouldDelete func(*alloc) bool) {
	var deleted []*alloc
	n.allocs = slices.DeleteFunc(n.allocs, func(a *alloc) bool {
		if !shouldDelete(a) {
			return false
		}
		deleted = append(deleted, a)
		return true
	})
	for _, a := range deleted {
		recordNow(&a.history.Deleted)
		n.topicIndexes["Allocation"] = n.index
		n.releaseRoom(a)
	}
}

func (n *Nomad) findAlloc(id string) *alloc {
	if i := slices.IndexFunc(n.allocs, func(a *alloc) bool { return a.ID == id }); i >= 0 {
		return n.allocs[i]
	}
	return nil
}

func (n *Nomad) allocsWhere(wanted func(*alloc) bool) []*alloc {
	found := []*alloc{}
	for _, a := range n.allocs {
		if wanted(a) {
			found = append(found, a)
		}
	}
	return found
}

func (n *Nomad) allocsOf(jobID string) []*alloc {
	return n.allocsWhere(func(a *alloc) bool { return a.JobID == jobID })
}
