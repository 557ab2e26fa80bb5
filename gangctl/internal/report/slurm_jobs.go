package report

import (
	"reflect"
	"time"

	"caravan/gangctl/internal/slurmjob"
)

const (
	// RouteSlurmJobs is POSTed a SlurmQuery, and answers with the SlurmJobs that the caller may read. It changes nothing.
	RouteSlurmJobs = "/v1/slurm/jobs"
	// RouteSlurmHold is RoutePause, but refuses a job that starts or runs.
	RouteSlurmHold = "/v1/slurm/hold"
)

// SlurmScope says which of the jobs that have ended a SlurmQuery is about.
type SlurmScope string

// The scopes.
const (
	// SlurmActive has none of them.
	SlurmActive SlurmScope = "active"
	// SlurmRecent has those that ended within SlurmRecentFor, or whenever if they are asked for by number and Nomad
	// still has them.
	SlurmRecent SlurmScope = "recent"
	// SlurmAccounted has all, also from the history.
	SlurmAccounted SlurmScope = "accounted"
)

// SlurmRecentFor is for how long squeue can list a job after its end.
const SlurmRecentFor = 5 * time.Minute

// SlurmQuery chooses jobs. Empty fields rule nothing out.
type SlurmQuery struct {
	Scope SlurmScope `json:"scope"`
	// Numbers has those of jobs, of whole arrays, and of single tasks.
	Numbers []int64 `json:"numbers,omitempty"`
	// Users has owners, and Mine adds the caller to them.
	Users []string `json:"users,omitempty"`
	Mine  bool     `json:"mine,omitempty"`
	Names []string `json:"names,omitempty"`
	// Others adds the held jobs that weren't submitted with Slurm's commands, as long as Nomad has them.
	Others bool `json:"others,omitempty"`
	// The rest is for SlurmAccounted. A job is in the period if any time from its submission to its end is.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// Requeued adds an entry for each earlier attempt that the history has.
	Requeued bool `json:"requeued,omitempty"`
}

// SlurmJobs is the answer to a SlurmQuery.
type SlurmJobs struct {
	// Now is the controller's time, in seconds since 1970.
	Now  int64      `json:"now"`
	Jobs []SlurmJob `json:"jobs"`
	// Found has those of the query's Numbers that are known, whether or not the query leaves them out.
	Found []int64 `json:"found,omitempty"`
	// Warnings say what the answer may lack.
	Warnings []string `json:"warnings,omitempty"`
}

// SlurmState is Slurm's name for where a job stands.
type SlurmState string

// The states that a job can have here.
const (
	SlurmPending     SlurmState = "PENDING"
	SlurmRunning     SlurmState = "RUNNING"
	SlurmCompleting  SlurmState = "COMPLETING"
	SlurmCompleted   SlurmState = "COMPLETED"
	SlurmFailed      SlurmState = "FAILED"
	SlurmCancelled   SlurmState = "CANCELLED"
	SlurmTimeout     SlurmState = "TIMEOUT"
	SlurmNodeFail    SlurmState = "NODE_FAIL"
	SlurmPreempted   SlurmState = "PREEMPTED"
	SlurmOutOfMemory SlurmState = "OUT_OF_MEMORY"
	// SlurmRequeued is that of an earlier attempt.
	SlurmRequeued SlurmState = "REQUEUED"
)

// Ended reports whether the job, or the attempt, is over.
func (s SlurmState) Ended() bool {
	return s != SlurmPending && s != SlurmRunning && s != SlurmCompleting
}

// SlurmHeld is the Reason of a job that is paused.
const SlurmHeld = "JobHeldUser"

// SlurmJob is a job, a task of an array, or those tasks of an array that have never started and stand alike. Its times
// are seconds since 1970, or 0, since long lists of them must be quick to read.
type SlurmJob struct {
	// Namespace and ID are those of the job in Nomad, or of the whole array.
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	// Number is SLURM_JOB_ID, which for Folded tasks is that of the array. It is 0 for a job that isn't Slurm's.
	Number int64 `json:"number,omitempty"`
	// Indexes is a list for jobspec.ParseIndexes, or "" outside an array. It has one index unless Folded is set.
	Indexes  string `json:"indexes,omitempty"`
	Folded   bool   `json:"folded,omitempty"`
	Throttle int    `json:"throttle,omitempty"`

	Name  string     `json:"name"`
	User  string     `json:"user,omitempty"`
	State SlurmState `json:"state"`
	// Reason is Slurm's word for why the job waits, or "".
	Reason string `json:"reason,omitempty"`
	// Exiting says that the job has ended, and that its processes have yet to.
	Exiting bool `json:"exiting,omitempty"`
	// Dependency has what the job still waits for, as in "afterok:12(unfulfilled)".
	Dependency string `json:"dependency,omitempty"`
	Priority   int    `json:"priority,omitempty"`
	// Position is the place in line, from 1.
	Position     int   `json:"position,omitempty"`
	LimitSeconds int64 `json:"limit_seconds,omitempty"`
	Restarts     int   `json:"restarts,omitempty"`

	Submitted int64 `json:"submitted,omitempty"`
	// Begin is the time of --begin. Expected is when a pending job may start.
	Begin    int64 `json:"begin,omitempty"`
	Expected int64 `json:"expected,omitempty"`
	Started  int64 `json:"started,omitempty"`
	Ended    int64 `json:"ended,omitempty"`
	// Nodes has the names of the nodes, by rank.
	Nodes []string `json:"nodes,omitempty"`
	// Signal is the one that ended the script, and ExitCode is then 0.
	ExitCode    int    `json:"exit_code,omitempty"`
	Signal      int    `json:"signal,omitempty"`
	CancelledBy string `json:"cancelled_by,omitempty"`

	// Request is what was submitted, with the changes of scontrol. Its ID means nothing. Entries may share it, so
	// nobody may change it. See Pack.
	Request *slurmjob.Job `json:"request,omitempty"`
}

// Pack leaves out each Request that is like the one before it. The jobs of a sweep, and the tasks of an array, then
// take a fraction of the bytes.
func (a *SlurmJobs) Pack() {
	var last *slurmjob.Job
	for i := range a.Jobs {
		request := a.Jobs[i].Request
		if last != nil && isSameRequest(last, request) {
			a.Jobs[i].Request = nil
		}
		last = request
	}
}

func isSameRequest(a, b *slurmjob.Job) bool {
	if a == b {
		return true
	}
	other := *b
	other.ID = a.ID
	return reflect.DeepEqual(a, &other)
}

// Unpack is the inverse of Pack.
func (a *SlurmJobs) Unpack() {
	last := &slurmjob.Job{}
	for i := range a.Jobs {
		if a.Jobs[i].Request == nil {
			a.Jobs[i].Request = last
		}
		last = a.Jobs[i].Request
	}
}
