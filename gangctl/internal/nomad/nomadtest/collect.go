package nomadtest

import (
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Collect is "nomad system gc". Allocations and evaluations go first, with no event, and jobs a
// moment later.
func (n *Nomad) Collect() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	// collectableAt has the ModifyIndex at which each job was found to be collectable.
	collectableAt := map[string]uint64{}
	for id, job := range n.jobs {
		if n.jobIsCollectable(job) {
			collectableAt[id] = *job.ModifyIndex
		}
	}
	n.nextIndex()
	n.deleteAllocs(func(a *alloc) bool { return collectableAt[a.JobID] != 0 || n.allocIsCollectable(a) })
	n.evals = slices.DeleteFunc(n.evals, func(e *api.Evaluation) bool { return e.Status != api.EvalStatusPending })
	n.topicIndexes["Evaluation"] = n.index

	n.mutex.Unlock()
	time.Sleep(Tick / 5)
	n.mutex.Lock()
	for _, id := range slices.Sorted(maps.Keys(collectableAt)) {
		// A real Nomad doesn't check the index again, and so loses a job that is submitted at this very
		// moment. No controller could prevent that, so the model leaves it out.
		if job := n.jobs[id]; job != nil && *job.ModifyIndex == collectableAt[id] {
			n.nextIndex()
			n.purge(job, "JobBatchDeregistered")
		}
	}
}

// CollectJob collects one job, if it is collectable and has the given JobModifyIndex. It reports whether it did.
func (n *Nomad) CollectJob(id string, index uint64) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	job := n.jobs[id]
	if job == nil || *job.JobModifyIndex != index || !n.jobIsCollectable(job) {
		return false
	}
	n.nextIndex()
	n.purge(job, "JobBatchDeregistered")
	return true
}

// jobIsCollectable reports whether a job may be collected.
func (n *Nomad) jobIsCollectable(job *job) bool {
	running := slices.ContainsFunc(n.allocsOf(*job.ID), func(a *alloc) bool { return a.ClientStatus == api.AllocClientStatusRunning })
	return *job.Status == statusDead && (*job.Stop || job.batch()) && !running
}

// allocIsCollectable reports whether an allocation may be collected while its job stays. A batch job
// that has not been stopped keeps those of its latest version, and loses the others even if they have yet to exit.
func (n *Nomad) allocIsCollectable(a *alloc) bool {
	job := n.jobs[a.JobID]
	if stopped := *job.Status == statusDead && *job.Stop; job.batch() && !stopped {
		return a.terminal() && a.CreateIndex < *job.JobModifyIndex
	}
	return a.terminal() && a.ClientStatus != api.AllocClientStatusRunning
}
