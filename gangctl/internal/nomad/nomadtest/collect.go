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
	over := map[string]uint64{}
	for id, job := range n.jobs {
		if n.over(job) {
			over[id] = *job.ModifyIndex
		}
	}
	n.next()
	n.deleteAllocs(func(a *alloc) bool { return over[a.JobID] != 0 || n.collectable(a) })
	n.evals = slices.DeleteFunc(n.evals, func(e *api.Evaluation) bool { return e.Status != api.EvalStatusPending })
	n.tables["Evaluation"] = n.index

	n.mutex.Unlock()
	time.Sleep(tick / 5)
	n.mutex.Lock()
	for _, id := range slices.Sorted(maps.Keys(over)) {
		// Nomad doesn't look again, and so loses a job that is submitted in this very moment.
		// Nobody could keep a promise against that.
		if job := n.jobs[id]; job != nil && *job.ModifyIndex == over[id] {
			n.next()
			n.purge(job, "JobBatchDeregistered")
		}
	}
}

// CollectJob collects one job, if that is over and its version has the index. It reports whether it did.
func (n *Nomad) CollectJob(id string, index uint64) bool {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	job := n.jobs[id]
	if job == nil || *job.JobModifyIndex != index || !n.over(job) {
		return false
	}
	n.next()
	n.purge(job, "JobBatchDeregistered")
	return true
}

// over reports whether a job may be collected.
func (n *Nomad) over(job *job) bool {
	running := slices.ContainsFunc(n.allocsOf(*job.ID), func(a *alloc) bool { return a.ClientStatus == api.AllocClientStatusRunning })
	return *job.Status == statusDead && (*job.Stop || job.batch()) && !running
}

// collectable is for an allocation whose job stays. A batch job that goes on keeps those that were
// placed for its latest version, and loses the others even if they have yet to exit.
func (n *Nomad) collectable(a *alloc) bool {
	job := n.jobs[a.JobID]
	if over := *job.Status == statusDead && *job.Stop; job.batch() && !over {
		return a.terminal() && a.CreateIndex < *job.JobModifyIndex
	}
	return a.terminal() && a.ClientStatus != api.AllocClientStatusRunning
}
