package sched

// Decision is what to do about a snapshot. Gangs are named by ID.
type Decision struct {
	// Admissions are in queue order. All of them fit together, in room that is free now.
	Admissions []Admission
	Stops      []Stop
	// Warnings names the gangs that are due their walltime warning.
	Warnings []string
	// Idle has the gangs that have been idle for longer than their queues allow. It is nil if there are none.
	Idle map[string]IdleNotice
	// Wake is the next moment at which the same snapshot would be decided otherwise, or 0.
	Wake Seconds
	// Reservations is the room that is kept for waiting gangs, in queue order.
	Reservations []Reservation
	// Promised names the gangs for which others were stopped. They go first in the next decision,
	// if the caller hands the names back in Snapshot.Promised.
	Promised []string
	// Rounds is for the caller to hand back in Snapshot.Rounds.
	Rounds Rounds

	// waits is nil in the zero Decision.
	waits func() map[string]Wait
}

// Waits has an entry for every waiting gang that is neither admitted nor stopped. The first call
// works the reasons out, which takes longer than the decision did, and later calls return the same
// map. It may be called from any goroutine at any time, whatever the Scheduler has done since. The
// caller must change neither the map nor the Members of the decision.
func (d Decision) Waits() map[string]Wait {
	if d.waits == nil {
		return nil
	}
	return d.waits()
}

// Reservation is room that backfill keeps for a waiting gang: no later gang may take it past At. An operator's
// is an AdvanceReservation.
type Reservation struct {
	Gang    string
	Members []Member
	// At is when the walltimes of the gangs in that room end, or 0 if the room is kept as it frees.
	At Seconds
}

// Admission starts a waiting gang, or adds members to an Active one.
type Admission struct {
	Gang string
	// Members are the new members only, ordered by group.
	Members []Member
}

// StopKind is why a gang is stopped.
type StopKind int

// The kinds of stop. The zero StopKind is none of them.
const (
	// Preempt stops a whole gang, which then waits again.
	Preempt StopKind = iota + 1
	// Shrink stops the last members of elastic groups.
	Shrink
	// Timeout ends a gang at its walltime.
	Timeout
	// Cancel ends a waiting gang whose dependency can never be met.
	Cancel
	// Move stops a movable gang, which then starts in the place that is kept for it.
	Move
	// Turn stops a movable gang whose turn on a GPU model is over. It has a new place if its next
	// turn follows at once, and otherwise waits again.
	Turn
	// RequeueIdle stops a gang that doesn't use its GPUs. It then waits as if it had just been submitted, and
	// with NoPreempt. StopIdle ends such a gang. Either may be For another.
	RequeueIdle
	StopIdle
	// Vacate stops a gang that runs in an advance reservation for others, and it then waits again. Expel ends it.
	Vacate
	Expel
)

// Stop ends a gang, or a part of it.
type Stop struct {
	Gang   string
	Kind   StopKind
	Reason string
	// For is the gang that is to have the room, in a Preempt, a Shrink, or a Move or a Turn that makes room
	// for a waiting one.
	For string
	// To is the new place, in a Move or a Turn.
	To []Member
	// Keep is how many members of each group stay, in a Shrink.
	Keep []int
}

// Wait says why a gang doesn't start.
type Wait struct {
	// Reason is a sentence with numbers, such as "4 of 5 members fit: ...".
	Reason string
	Kind   WaitKind
	// Position is the gang's place in the order of admission, from 1, or 0 if it has none. Gangs with one
	// Parent share the place of the first of them.
	Position int
	// ExpectedStart is 0 where it can't be known.
	ExpectedStart Seconds
	// Lacks is the capacity that would let the gang start, if capacity is what it waits for.
	Lacks []Lack
	// Passing says that it has no position only because of an advance reservation, or of its owner's jobs in line.
	Passing bool
}

// Lack is capacity to add for one group.
type Lack struct {
	Group string `json:"group"`
	// Pool and Model are those of a node that would do, or "" where any will or none is known.
	Pool     string `json:"pool"`
	Model    string `json:"model"`
	Members  int    `json:"members"`
	GPUMilli int    `json:"gpu_milli"`
	Nodes    int    `json:"nodes"`
}
