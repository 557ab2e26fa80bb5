package report

import "caravan/internal/sched"

// WaitCause is a word for why a job is Queued, for programs. Later releases may add more.
type WaitCause string

// The causes of waiting. The scheduler finds the first eight.
const (
	WaitsForDependency  = WaitCause(sched.ForDependency)
	WaitsForDelay       = WaitCause(sched.ForDelay)
	WaitsForLimit       = WaitCause(sched.ForLimit)
	WaitsForPriority    = WaitCause(sched.ForPriority)
	WaitsForResources   = WaitCause(sched.ForResources)
	WaitsForReservation = WaitCause(sched.ForReservation)
	WaitsForNodes       = WaitCause(sched.ForNodes)
	WaitsForEver        = WaitCause(sched.ForEver)

	WaitsForBegin  WaitCause = "begin"
	WaitsForResume WaitCause = "paused"
	// WaitsForSiblings is a task of an array of which as many run as may.
	WaitsForSiblings WaitCause = "max_parallel"
	// WaitsForExit is a job whose last attempt is still stopping.
	WaitsForExit WaitCause = "stopping"
)

// EndCause is a word for what has ended a job, other than its own exit and a user's cancel. Later releases may add more.
type EndCause string

// The causes of an end. They are those of record.EndCause.
const (
	EndedByWalltime EndCause = "walltime"
	EndedByMemory   EndCause = "out_of_memory"
	// EndedByDependency is a dependency that can never be met.
	EndedByDependency  EndCause = "dependency"
	EndedByIdleness    EndCause = "idle"
	EndedByReservation EndCause = "reservation"
	// The last three end only a job with gang_requeue = "false". EndedByDisplacement is a drain, a faulty GPU, or any
	// other stop after which the job would have run again.
	EndedByLostNode     EndCause = "node_lost"
	EndedByPreemption   EndCause = "preempted"
	EndedByDisplacement EndCause = "displaced"
)
