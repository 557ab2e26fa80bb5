// Package report is the contract between the controller and its clients: the API's routes and types,
// and where to find the leader. The types are the JSON of the HTTP API and of the -json flags, so
// fields may be added but never changed.
package report

import (
	"time"

	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/sched"
)

// State is where a job stands.
type State string

// The states.
const (
	Queued    State = "queued"
	Starting  State = "starting"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	Invalid   State = "invalid"
)

// Ended reports whether the job will do nothing more unless it is submitted again.
func (s State) Ended() bool { return s != Queued && s != Starting && s != Running }

// Job is a Caravan job.
type Job struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Type      string `json:"type"`
	// Run names the run in the history. It is "" for a job that has only ever waited.
	Run string `json:"run,omitempty"`
	// User is the owner, or "" if that is unknown. UserUnverified says that it is only what the submitter claimed.
	User           string `json:"user"`
	UserUnverified bool   `json:"user_unverified,omitempty"`
	State          State  `json:"state"`
	// Paused says that the job is Queued, and stays so until it is resumed.
	Paused bool `json:"paused,omitempty"`
	// Stopping says that the members of its attempt have yet to exit. It is Queued meanwhile, or Running if no attempt will follow.
	Stopping bool `json:"stopping,omitempty"`
	// Launcher is Periodic or Parameterized for a job that only makes launches. Such a job is Running until it is
	// stopped, as in Nomad, but holds nothing: Size and GPUMilli are those of each launch.
	Launcher string `json:"launcher,omitempty"`
	// Launches has the newest MostLaunches that Nomad has, newest first. Lists of jobs leave them out.
	Launches []Launch `json:"launches,omitempty"`
	// Plain marks a job without the hold, on which RouteJob reports only if it is asked with plain=true. Its Size and
	// GPUMilli are what it has now.
	Plain bool `json:"plain,omitempty"`
	// Reason says why the job waits, is invalid or ended as it did.
	Reason   string   `json:"reason"`
	Warnings []string `json:"warnings,omitempty"`
	// WaitCause is the gist of the Reason of a job that is Queued. It is "" for one that is about to start.
	WaitCause WaitCause `json:"wait_cause,omitempty"`
	// Begin is the time before which the job may not start, if it has one.
	Begin time.Time `json:"begin,omitzero"`
	// Attempt counts the starts of this run, from 1. It is 0 before the first.
	Attempt  int    `json:"attempt"`
	Restarts int    `json:"restarts"`
	Queue    string `json:"queue"`
	Priority int    `json:"priority"`
	// Size and GPUMilli are what the whole job asks for.
	Size     int `json:"size"`
	GPUMilli int `json:"gpu_milli"`
	// WaitingMembers counts the independent members that wait for their turn, and WaitingGPUMilli is what those ask for
	// that the job's max_parallel would let start.
	WaitingMembers  int `json:"waiting_members,omitempty"`
	WaitingGPUMilli int `json:"waiting_gpu_milli,omitempty"`
	// Position is the place in line, from 1. The independent members of a job have one place together.
	Position      int       `json:"position,omitempty"`
	ExpectedStart time.Time `json:"expected_start,omitzero"`
	// MayStartLater says that ExpectedStart is only a lower bound: it leaves out most members of an array that is ahead.
	MayStartLater   bool         `json:"may_start_later,omitempty"`
	Lacks           []sched.Lack `json:"lacks,omitempty"`
	WalltimeSeconds float64      `json:"walltime_seconds,omitempty"`
	Submitted       time.Time    `json:"submitted"`
	Started         time.Time    `json:"started,omitzero"`
	Ended           time.Time    `json:"ended,omitzero"`
	// ExitCode is that of the task that failed the job, where one did.
	ExitCode int `json:"exit_code,omitempty"`
	// Signal is the number of the signal that killed that task, whose ExitCode is then 128 more.
	Signal   int      `json:"signal,omitempty"`
	EndCause EndCause `json:"end_cause,omitempty"`
	// Members are those of the current attempt, or of the last one once the job has ended. For a job
	// with Parts they are those of the derived jobs that Nomad still has.
	Members []Member `json:"members"`
	// Attempts are the latest attempts that have ended, oldest first.
	Attempts []Attempt `json:"attempts,omitempty"`
	// RunSeconds is the time for which its attempts have run, together. For an array or an independent service it is
	// the time from the start of its first member until its end, or until now.
	RunSeconds float64 `json:"run_seconds,omitempty"`
	// IdleSince is set while the job has been idle for longer than its queue allows, and IdleGPUMilli is what it holds
	// idle. For a job with Parts they are about those that are idle.
	IdleSince    time.Time `json:"idle_since,omitzero"`
	IdleGPUMilli int       `json:"idle_gpu_milli,omitempty"`
	// Movable says that the job may be moved, and Moves how often it or its members have been. MovingTo names the nodes
	// of a move that is under way.
	Movable  bool     `json:"movable,omitempty"`
	Moves    int      `json:"moves,omitempty"`
	MovingTo []string `json:"moving_to,omitempty"`
	// FormerReplicas has those that Nomad still has of a service's moved replicas, oldest first.
	FormerReplicas []FormerReplica `json:"former_replicas,omitempty"`
	// WalltimeUsedSeconds is the part of the walltime that was used before the job's last move or turn.
	WalltimeUsedSeconds float64 `json:"walltime_used_seconds,omitempty"`
	// Changes are the latest things that users did to the job, oldest first.
	Changes []Change `json:"changes,omitempty"`
	// FailedMembers has the members of an array that have failed, by their indexes.
	FailedMembers []FailedMember `json:"failed_members,omitempty"`
	// Array says that RouteTasks reports on the job.
	Array bool `json:"array,omitempty"`
	// Parts is set for a job that runs as derived jobs: independent members, or a launch.
	Parts *Parts `json:"parts,omitempty"`
	// ReusesMembers says that each of the array's Members may have run other tasks before that of its Rank.
	ReusesMembers bool `json:"reuses_members,omitempty"`
	// Parent is the job that this one was derived from. Lists of jobs leave derived jobs out.
	Parent string `json:"parent,omitempty"`
}

// MakesLaunches reports whether the job is a launcher that hasn't been stopped.
func (j *Job) MakesLaunches() bool { return j.Launcher != "" && j.State == Running }

// RunsOn reports whether the job is Running, and its attempt is not being stopped.
func (j *Job) RunsOn() bool { return j.State == Running && !j.Stopping }

// The kinds of jobs that make launches.
const (
	Periodic      = "periodic"
	Parameterized = "parameterized"
)

// MostLaunches limits a job's Launches.
const MostLaunches = 100

// Launch is a job that Nomad has made from a periodic or parameterized one.
type Launch struct {
	ID        string    `json:"id"`
	State     State     `json:"state"`
	Submitted time.Time `json:"submitted"`
	Reason    string    `json:"reason,omitempty"`
}

// PlainJobText follows the ID in the answer of RouteJob about a job without the hold.
const PlainJobText = "is a plain job: it lacks the hold, so Nomad schedules it alone, and nomad job status shows it"

// A member that was told to stop is MemberStopped, or MemberKilled if it didn't exit in time.
const (
	MemberStopped = "stopped"
	MemberKilled  = "killed"
)

// Member is one allocation of a gang.
type Member struct {
	Group   string  `json:"group"`
	Rank    int     `json:"rank"`
	Node    string  `json:"node"`
	AllocID string  `json:"alloc_id"`
	GPUs    []Share `json:"gpus"`
	// Status is the allocation's client status in Nomad, except that it is MemberStopped or
	// MemberKilled where Nomad says "complete" of one that didn't come to its own end.
	Status string `json:"status"`
	// Job is the Nomad job that has the allocation.
	Job string `json:"job"`
	// Tasks are the main tasks, in jobspec order.
	Tasks []string `json:"tasks"`
	// ExitCode is nil until a main task has exited.
	ExitCode *int `json:"exit_code,omitempty"`
	// Ports has the "host:port" of each port that the jobspec asks for, by its label.
	Ports map[string]string `json:"ports,omitempty"`
}

// FailedMember is a member of an array that has failed.
type FailedMember struct {
	Index int `json:"index"`
	// ExitCode is 0 if no task's exit failed it, or if the code is no longer known.
	ExitCode int `json:"exit_code"`
}

// Share is a part of a GPU.
type Share struct {
	UUID  string `json:"uuid"`
	Milli int    `json:"milli"`
	// UsePercent is as in a Holder. It is absent where that is unknown, and once the member has ended.
	UsePercent *float64 `json:"use_percent,omitempty"`
}

// Attempt is a start of a gang that has ended.
type Attempt struct {
	Attempt int       `json:"attempt"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	Reason  string    `json:"reason"`
	// Cause and Members are set only by the history.
	Cause   string   `json:"cause,omitempty"`
	Members []Member `json:"members,omitempty"`
}

// Parts counts a job's derived jobs by state.
type Parts struct {
	Total     int `json:"total"`
	Queued    int `json:"queued"`
	Running   int `json:"running"`
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	// Cancelled counts the members that were cancelled by their indexes, or left unfinished when the job was.
	Cancelled int `json:"cancelled,omitempty"`
}

// Update changes a job without restarting it. Nil fields stay as they are.
type Update struct {
	Walltime *time.Duration `json:"walltime_ns,omitempty"`
	Priority *int           `json:"priority,omitempty"`
	Queue    *string        `json:"queue,omitempty"`
	// MaxParallel is for an array, and 0 for no limit.
	MaxParallel *int `json:"max_parallel,omitempty"`
	// Begin is for a job that waits, and no member of which has begun.
	Begin *time.Time `json:"begin,omitempty"`
	// Slurm is for a job of Slurm's commands.
	Slurm *slurmjob.Labels `json:"slurm,omitempty"`
}

// Plan is what would happen to a job if it were submitted now.
type Plan struct {
	ID string `json:"id"`
	// Verdict is "start", "preempt", "move", "wait" or "invalid". With "preempt" there may be moves too.
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
	// Warnings are those that the job's status would have.
	Warnings []string `json:"warnings,omitempty"`
	// Members says where the job would start. They have no allocations.
	Members []Member `json:"members"`
	// Preempts names the jobs that would have to make room.
	Preempts      []string     `json:"preempts"`
	Position      int          `json:"position,omitempty"`
	ExpectedStart time.Time    `json:"expected_start,omitzero"`
	Lacks         []sched.Lack `json:"lacks,omitempty"`
	// Passing says that only a reservation, or a limit on waiting jobs, would keep it from having a position.
	Passing bool `json:"passing,omitempty"`
	// Idle has those of Preempts that would be requeued or stopped as idle, whatever their priority.
	Idle []string `json:"idle,omitempty"`
	// Moves has the jobs that would be moved to make room.
	Moves []Move `json:"moves,omitempty"`
	// NodeShapes has the nodes that suit a job of one group with GPUs, those with the most GPUs first.
	NodeShapes []NodeShape `json:"node_shapes,omitempty"`
}
