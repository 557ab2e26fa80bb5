package history

import (
	"context"
	"strconv"
	"strings"
	"time"

	"caravan/gangctl/internal/slurmjob"
)

// Writer takes batches. Writing a batch again changes nothing, and neither does one that is older than
// what is stored, so a sender may repeat whatever it is unsure of.
type Writer interface {
	Write(ctx context.Context, batch Batch) error
}

// UnfinishedLister is a Writer that tells what it still waits to hear the end of.
type UnfinishedLister interface {
	// Unfinished returns the runs whose State is "running", and the attempts that have no Ended or have a member
	// without Released. Each attempt has only those members. Jobspecs and output are left out.
	Unfinished(ctx context.Context) (Batch, error)
}

// Batch is written whole or not at all. An attempt may come before its run. It may have several entries
// about one thing, which count in their order.
//
// A new leader may know less of a job than the last one did. So an entry leaves these stored fields as they are
// where it has the zero value: a run's Name, Type, ParentJob, ParentRun, ArrayIndex, User with Unverified, Queue,
// Command, Priority, Size, GPUMilli, WalltimeSeconds, NotifyUser, NotifyOn, Started, Slurm and Jobspec; an attempt's ParentJob, User and Queue;
// and a member's Utilisation, Stdout and Stderr. Of a run's Submitted and Started, the earliest is kept.
type Batch struct {
	Runs     []Run     `json:"runs,omitempty"`
	Attempts []Attempt `json:"attempts,omitempty"`
}

// Run is a job from its submission to its end. A job that is submitted again after its end has a new run.
type Run struct {
	// ID is never used for another run.
	ID string `json:"id"`
	// Revision orders the entries about one run. An entry replaces the stored one unless that has a higher revision.
	Revision  uint64 `json:"revision"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Name      string `json:"name,omitempty"`
	Type      string `json:"type,omitempty"`
	// ParentJob and ParentRun are set for a derived job, and ArrayIndex for one that is a member of an array.
	ParentJob  string `json:"parent_job,omitempty"`
	ParentRun  string `json:"parent_run,omitempty"`
	ArrayIndex *int   `json:"array_index,omitempty"`

	User       string `json:"user,omitempty"`
	Unverified bool   `json:"unverified,omitempty"`
	Queue      string `json:"queue,omitempty"`
	// Command is that of the first main task, with its arguments.
	Command  []string `json:"command,omitempty"`
	Priority int      `json:"priority,omitempty"`
	// NotifyUser and NotifyOn are the job's options for the job webhook.
	NotifyUser string `json:"notify_user,omitempty"`
	NotifyOn   string `json:"notify_on,omitempty"`
	// Size and GPUMilli are what the whole job asks for.
	Size            int     `json:"size,omitempty"`
	GPUMilli        int     `json:"gpu_milli,omitempty"`
	WalltimeSeconds float64 `json:"walltime_seconds,omitempty"`

	// State is "running" until the run has ended, and then "succeeded", "failed" or "cancelled".
	State     string    `json:"state"`
	Reason    string    `json:"reason,omitempty"`
	ExitCode  int       `json:"exit_code,omitempty"`
	Restarts  int       `json:"restarts,omitempty"`
	Submitted time.Time `json:"submitted"`
	Started   time.Time `json:"started,omitzero"`
	Ended     time.Time `json:"ended,omitzero"`
	Changes   []Change  `json:"changes,omitempty"`
	// Signal and EndCause are as in the API's jobs.
	Signal   int    `json:"signal,omitempty"`
	EndCause string `json:"end_cause,omitempty"`
	// FailedIndexes has the indexes of an array's members that failed, as in "4,17-19".
	FailedIndexes string `json:"failed_indexes,omitempty"`
	// CancelledIndexes has those that users have cancelled by their indexes.
	CancelledIndexes string `json:"cancelled_indexes,omitempty"`

	// Slurm is set for a job of Slurm's commands, but not for its derived jobs. Lists then need no jobspecs.
	Slurm *slurmjob.Job `json:"slurm,omitempty"`
	// Throttle is the most tasks of such a job's array that may run at once, or 0.
	Throttle int `json:"throttle,omitempty"`

	// Jobspec is the held job in Nomad's JSON. An entry without one leaves the stored one as it is.
	Jobspec []byte `json:"jobspec,omitempty"`
}

// Change is something that a user did to a run.
type Change struct {
	Time time.Time `json:"time"`
	User string    `json:"user,omitempty"`
	// Action is "cancel", "update", "pause", "resume", "requeue" or "submit".
	Action string `json:"action"`
	Detail string `json:"detail,omitempty"`
}

// Attempt is one admission of a run that Nomad placed members for.
type Attempt struct {
	Run string `json:"run"`
	// ID tells it from the run's other attempts, and Revision is as in Run.
	ID       string `json:"id"`
	Revision uint64 `json:"revision"`
	// Number is GANG_ATTEMPT, or 0 for a start that was rolled back before any command ran.
	Number int `json:"number"`
	// Namespace, Job, ParentJob, User and Queue say who pays. They are the run's, as they were during this attempt.
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	ParentJob string `json:"parent_job,omitempty"`
	User      string `json:"user,omitempty"`
	Queue     string `json:"queue,omitempty"`

	Started time.Time `json:"started,omitzero"`
	Ended   time.Time `json:"ended,omitzero"`
	// Cause is one word for why it ended, such as "succeeded", "failure" or "preempted", and Reason a sentence.
	Cause  string `json:"cause,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Members may be only some of them. Each replaces the stored member with its AllocID, and the others stay.
	Members []Member `json:"members,omitempty"`
}

// Member is one allocation of an attempt. An allocation is stored once: it stays with the attempt that it first
// came with, and keeps its first Node, GPUs and Cause, and its Booked as MergeBooked says.
type Member struct {
	// AllocID is a LaterTaskID where the allocation has run another task of an array before.
	AllocID string `json:"alloc_id"`
	// Revision is as in Run.
	Revision uint64 `json:"revision"`
	Group    string `json:"group,omitempty"`
	// Rank is an independent member's index. It is -1 for an allocation that the gate never let pass, and that leaves a stored rank as it is.
	Rank int    `json:"rank"`
	Node string `json:"node,omitempty"`
	// It held its GPUs from Booked until Released, which is zero while it still does. The bill counts that time.
	Booked   time.Time `json:"booked"`
	Released time.Time `json:"released,omitzero"`
	// Provisional says that Booked is the start of a task whose command may have waited for a signal after that.
	Provisional bool `json:"provisional,omitempty"`
	// Seen is the last time at which it was known to hold them. The latest one is kept.
	Seen time.Time `json:"seen,omitzero"`
	// Status is as in the API's members. ExitCode is that of the main tasks, or else of a task that has failed, or nil.
	Status   string  `json:"status,omitempty"`
	ExitCode *int    `json:"exit_code,omitempty"`
	GPUs     []Share `json:"gpus,omitempty"`
	// Cause is set if the attempt went on without it, so that the attempt's cause isn't its own.
	Cause string `json:"cause,omitempty"`
	// Utilisation is the mean part of its shares that it has used, from 0 to 1, or nil if there are none.
	Utilisation *float64 `json:"utilisation,omitempty"`
	// Stdout and Stderr are the ends of a failed member's output. They are stored whatever the entry's Revision.
	Stdout []byte `json:"stdout,omitempty"`
	Stderr []byte `json:"stderr,omitempty"`
}

// LaterTaskID returns the AllocID of the part of an allocation in which it ran an array's task, other than its first.
func LaterTaskID(allocID string, index int) string { return allocID + "#" + strconv.Itoa(index) }

// Allocation returns the ID that the member has in Nomad.
func (m *Member) Allocation() string {
	id, _, _ := strings.Cut(m.AllocID, "#")
	return id
}

// Share is a part of a GPU.
type Share struct {
	UUID  string `json:"uuid"`
	Model string `json:"model"`
	Milli int    `json:"milli"`
}
