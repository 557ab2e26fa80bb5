package nomadtest

import (
	"slices"

	"github.com/hashicorp/nomad/api"
)

// alloc is an allocation. Its exported fields are what the servers know, and its JSON.
type alloc struct {
	api.AllocationListStub
	DesiredTransition  api.DesiredTransition
	PreviousAllocation string

	// job is the version that it runs.
	job  *api.Job
	node *node
	// replaces is the allocation that must end before this one starts, or nil.
	replaces *alloc
	runner
	history Member
}

// live reports whether the servers count its resources as taken.
func (a *alloc) live() bool {
	return a.ClientStatus == api.AllocClientStatusPending || a.ClientStatus == api.AllocClientStatusRunning ||
		a.ClientStatus == api.AllocClientStatusUnknown
}

func (a *alloc) dismissed() bool { return a.DesiredStatus != api.AllocDesiredStatusRun }

func (a *alloc) deleted() bool { return !a.history.Deleted.IsZero() }

// terminal is Nomad's word for an allocation that has ended, or is meant to.
func (a *alloc) terminal() bool { return !a.live() || a.dismissed() }

func (a *alloc) group() *api.TaskGroup { return a.job.LookupTaskGroup(a.TaskGroup) }

// changed publishes a write to an allocation, which may change its job's status too.
func (n *Nomad) changed(a *alloc) {
	a.ModifyIndex = n.next()
	n.publish("Allocation", "AllocationUpdated", a)
	n.setStatus(a.JobID, "AllocationUpdated")
	if !a.live() {
		n.released(a)
	}
}

// released wakes the jobs that wait for room.
func (n *Nomad) released(a *alloc) {
	if a.history.Released.IsZero() {
		note(&a.history.Released)
		n.unblock()
	}
}

func (n *Nomad) dismiss(a *alloc, why string) {
	a.DesiredStatus, a.DesiredDescription = api.AllocDesiredStatusStop, why
	note(&a.history.Dismissed)
	n.changed(a)
}

// migrate is how both "nomad alloc stop" and the drainer have an allocation stopped.
func (n *Nomad) migrate(a *alloc, trigger string) {
	a.DesiredTransition.Migrate = new(true)
	n.changed(a)
	n.evaluate(a.JobID, trigger)
}

// deleteAllocs sends no event, as Nomad has none for it. A client stops what it no longer finds.
func (n *Nomad) deleteAllocs(doomed func(*alloc) bool) {
	var deleted []*alloc
	n.allocs = slices.DeleteFunc(n.allocs, func(a *alloc) bool {
		if !doomed(a) {
			return false
		}
		deleted = append(deleted, a)
		return true
	})
	for _, a := range deleted {
		note(&a.history.Deleted)
		n.tables["Allocation"] = n.index
		n.released(a)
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
