package record

// EndCause is what has ended a run, where its outcome and its exit code don't tell. It decides nothing.
type EndCause string

// The causes. The API shows them as they are.
const (
	EndedByWalltime     EndCause = "walltime"
	EndedByMemory       EndCause = "out_of_memory"
	EndedByDependency   EndCause = "dependency"
	EndedByIdleness     EndCause = "idle"
	EndedByReservation  EndCause = "reservation"
	EndedByLostNode     EndCause = "node_lost"
	EndedByPreemption   EndCause = "preempted"
	EndedByDisplacement EndCause = "displaced"
)

// IsInterruption reports whether the run has ended by a stop that, for most jobs, only ends an attempt.
func (c EndCause) IsInterruption() bool {
	return c == EndedByLostNode || c == EndedByPreemption || c == EndedByDisplacement
}
