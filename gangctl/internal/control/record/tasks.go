package record

import (
	"iter"
	"slices"
	"time"
)

// Tasks is what users have asked of single tasks of an array, by their ranks.
type Tasks struct {
	// Cancelled has the tasks that are to be stopped, or were. Once such a task has ended it is also in DerivedJobs.Failed.
	Cancelled BitSet `json:"cancelled,omitempty"`
	// Paused has the tasks that stay out of line, and Pause is the last request for that.
	Paused BitSet `json:"paused,omitempty"`
	Pause  Change `json:"pause,omitzero"`
}

// Any reports whether some task is cancelled or paused.
func (t *Tasks) Any() bool { return len(t.Cancelled)+len(t.Paused) > 0 }

func (t *Tasks) clone() Tasks {
	return Tasks{Cancelled: slices.Clone(t.Cancelled), Paused: slices.Clone(t.Paused), Pause: t.Pause}
}

// FailedTasks returns the ranks of a parent's derived jobs that have failed, without the cancelled ones.
func (r *Record) FailedTasks() iter.Seq[int] {
	return r.DerivedJobs.Failed.Without(r.Tasks.Cancelled).All()
}

// CountFailedTasks counts the FailedTasks.
func (r *Record) CountFailedTasks() int {
	return r.DerivedJobs.Failed.Without(r.Tasks.Cancelled).Count()
}

// HasRoomForTasks reports whether the record of an array of some size fits a variable with both sets of Tasks,
// however the array goes on. From then on its exit codes must be added with a size of ExitCodesSize.
func (r *Record) HasRoomForTasks(size int) bool {
	return r.DerivedJobs == nil || len(r.DerivedJobs.ExitCodes.Bits)*2*size <= exitCodeBits
}

// ExitCodesSize returns the size for ExitCodes.Add. The sets of Tasks take half of the exit codes' room.
func (r *Record) ExitCodesSize(size int) int {
	if r.Tasks.Any() {
		return 2 * size
	}
	return size
}

// LaterTask is the task of a derived job whose member has gone on from the task that it began with. The job's record
// is then that task's run, as if the job had been made for it. A LaterTask never changes once it is made.
type LaterTask struct {
	Rank  int `json:"rank"`
	Index int `json:"index"`
	// AllocIndex is its NOMAD_ALLOC_INDEX.
	AllocIndex int `json:"alloc_index"`
	// Alloc is the gate.ShortID of the member that was given the task, and Since is when.
	Alloc string    `json:"alloc"`
	Since time.Time `json:"since"`
	// Number counts the later tasks of that member, from 1.
	Number int `json:"number"`
	// Succeeded has the ranks of the job's earlier tasks that its parent's record lacked then.
	Succeeded []int `json:"succeeded"`
	// FirstStart is when the job's first task started.
	FirstStart time.Time `json:"first_start"`
	// Before is the task that ended at Since.
	Before FinishedTask `json:"before"`
}

// FinishedTask is what the history and the job webhook must still be told of a task that a member has gone on from.
type FinishedTask struct {
	Run      string `json:"run"`
	Index    int    `json:"index"`
	Attempt  int    `json:"attempt"`
	Restarts int    `json:"restarts,omitempty"`
	// Started is when its attempt started, and Took is how long its command ran.
	Started time.Time     `json:"started"`
	Took    time.Duration `json:"took_ns"`
	// Crowded says that processes waited for a CPU on its machine.
	Crowded bool `json:"crowded,omitempty"`
	// Later says that the member had run another task before it.
	Later bool `json:"later,omitempty"`
}

// dependsOnTasks reports whether a controller that knew nothing of single tasks would run the wrong ones.
func (r *Record) dependsOnTasks() bool {
	return r.Later != nil || r.Phase != Done && (r.Tasks.Any() || r.Overrides.MaxParallel != nil)
}
