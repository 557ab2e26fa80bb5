// Package state is the result of one cycle of the control loop: what is known of every job and node,
// and what the scheduler has made of it. A State never changes once the loop has published it, and
// nor does anything that it points to, so any number of goroutines may read it.
package state

import (
	"time"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/fit"
	"caravan/gangctl/internal/control/gpuuse"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// State is the cluster as the controller saw it at one moment.
type State struct {
	Now time.Time
	// Offline says that the state was read from Nomad without a controller, whose config is unknown.
	Offline bool
	Config  *config.Config
	// QueueFor finds a job's queue under Config.
	QueueFor sched.QueueFinder
	// HasWalltimes says that some queue of Config has a default or a longest walltime.
	HasWalltimes bool

	// Nodes is by ID, and Cluster has the same nodes as the scheduler needs them.
	Nodes   map[string]*nomad.Node
	Cluster *fit.Cluster
	// Jobs has every job of which Nomad or the records know anything, with or without the hold.
	Jobs map[jobspec.Key]*Job
	// Derived has the derived jobs of each parent, in the order of their groups and numbers.
	Derived map[jobspec.Key][]jobspec.Key
	// Directory says whose tokens are whose.
	Directory record.Directory
	// UnreadableRecords has the path of each record that can't be decoded, with the cause.
	UnreadableRecords map[string]string
	// Endings has the outcomes of collected jobs, and UnsavedOutcomes those of jobs without the hold
	// that have yet to be written there.
	Endings         record.Endings
	UnsavedOutcomes map[jobspec.Key]record.Outcome
	// Reservations has the operators' advance reservations, some of which may have ended.
	Reservations *record.Reservations
	// NewlyWaiting counts the jobs that max_waiting applies to.
	NewlyWaiting int

	// Snapshot is what the scheduler was shown, and Claims the static ports that its gangs request.
	Snapshot *sched.Snapshot
	Claims   map[string]bool
	Decision sched.Decision
	// Promised names the gangs that go first in the next decision, since others were stopped for them.
	Promised []string
	// Scheduler is a copy of the loop's. Use only a Clone of it.
	Scheduler *sched.Scheduler
	// Usage is the GPU time that has been spent until Now.
	Usage []record.UsageTotal
	// GPUUse has the latest samples of the tasks' use of their GPUs.
	GPUUse gpuuse.Samples

	// Index is the Raft index up to which Nomad's changes have been seen. Lagging has the jobs whose records
	// have yet to follow such a change, each with the index of the change.
	Index   uint64
	Lagging map[jobspec.Key]uint64
}

// Shows reports whether the state has every change up to a Raft index, and the records have followed: that
// of one job, or those of all if only is nil.
func (s *State) Shows(index uint64, only *jobspec.Key) bool {
	for key, since := range s.Lagging {
		if since <= index && (only == nil || *only == key) {
			return false
		}
	}
	return s.Index >= index
}

// Parent returns nil unless a job is derived from one that runs as derived jobs.
func (s *State) Parent(j *Job) *Job {
	if !j.IsDerived() {
		return nil
	}
	if parent := s.Jobs[j.DerivedID.Parent]; parent != nil && parent.Record != nil && parent.Record.DerivedJobs != nil {
		return parent
	}
	return nil
}

// DerivedJobs returns the jobs that Derived names for a parent.
func (s *State) DerivedJobs(parent jobspec.Key) []*Job {
	jobs := make([]*Job, len(s.Derived[parent]))
	for i, key := range s.Derived[parent] {
		jobs[i] = s.Jobs[key]
	}
	return jobs
}

// UnreadableRecord says why a job's record can't be decoded, or returns "".
func (s *State) UnreadableRecord(key jobspec.Key) string {
	if len(s.UnreadableRecords) == 0 {
		return ""
	}
	return s.UnreadableRecords[record.Path(key)]
}

// DefaultQueue is the queue that a namespace's jobs without the hold count against, or "".
func (s *State) DefaultQueue(namespace string) string {
	queue, _ := s.QueueFor(namespace, "", 0) // A namespace may have none.
	return queue
}

// Levels returns the node attribute of each topology level above the node.
func (s *State) Levels() []string {
	var levels []string
	// The last level is the node itself.
	for _, level := range s.Config.Levels[:len(s.Config.Levels)-1] {
		levels = append(levels, level.Attribute)
	}
	return levels
}

// AsDerivedJobs returns jobs as life takes them. It leaves out a job that was purged before it was ever admitted,
// so that it can be made again.
func AsDerivedJobs(jobs []*Job) []life.DerivedJob {
	var derived []life.DerivedJob
	for _, j := range jobs {
		if j.HasSpec() || j.Job == nil && (j.Phase() != record.Queued || j.ParentLacksSuccesses) {
			derived = append(derived, j.AsDerived())
		}
	}
	return derived
}
