package record

import (
	"slices"
	"strings"
	"time"

	"caravan/internal/gate"
)

// Attempt is the state of the latest admission.
type Attempt struct {
	Token string `json:"token,omitempty"`
	// HeldIndex is the Raft index of the held job that was admitted, and LastAllocIndex is that of the newest
	// allocation at that time. Allocations that are later than both belong to this attempt.
	HeldIndex      uint64    `json:"held_index,omitempty"`
	LastAllocIndex uint64    `json:"last_alloc,omitempty"`
	Queue          string    `json:"queue,omitempty"`
	Admitted       time.Time `json:"admitted,omitzero"`
	Started        time.Time `json:"started,omitzero"`
	// QueueWalltime is the default of that queue at the admission, if the job had no walltime of its own.
	QueueWalltime time.Duration `json:"queue_walltime_ns,omitempty"`
	// Secret is the one that the members get with their roster.
	Secret string `json:"secret,omitempty"`
	// Gated says that the members wait at a gate. Only a job with one member under our driver has none.
	Gated bool `json:"gated,omitempty"`
	// Groups has the members from the moment that the gate may open. Each group's are in rank order.
	Groups []Group `json:"groups,omitempty"`
	// Growing names added groups that wait for their members, since GrowingSince.
	Growing      []string    `json:"growing,omitempty"`
	GrowingSince time.Time   `json:"growing_since,omitzero"`
	Warned       bool        `json:"warned,omitempty"`
	IdleWarning  IdleWarning `json:"idle_warning,omitzero"`
	// LastTask says that the member has finished its task, and was told to run no other.
	LastTask bool `json:"last_task,omitempty"`
	// PreparingSince is when the groups that have a Stage last made progress. Downloading says that they wait
	// for a download or a prestart task, which have a longer timeout.
	PreparingSince time.Time `json:"preparing_since,omitzero"`
	Downloading    bool      `json:"downloading,omitempty"`
	// CommandsStarted says that a command has run, and that Started is final: when that was first seen, or when the gate
	// opened if the attempt was stopped in the same moment.
	CommandsStarted bool `json:"begun,omitempty"`
	// Shrinking says that members were dropped, and may not have left their work to the others yet.
	Shrinking bool `json:"shrinking,omitempty"`
	// Dropped has the short IDs of those members' allocations, while Shrinking is set.
	Dropped []string `json:"dropped,omitempty"`
	// ShrinkReason says why the gang was last shrunk.
	ShrinkReason string `json:"shrunk,omitempty"`
	// OwnHoldVersion is the version of the job in which the controller registers the held form during the attempt,
	// or 0. It would otherwise look like a user's submission.
	OwnHoldVersion uint64 `json:"own_hold_version,omitempty"`
	// HandOverUntil is set while the member of a drained node runs on, so that Nomad can move its
	// disk to the next attempt's.
	HandOverUntil time.Time `json:"hand_over_until,omitzero"`

	Cause    Cause `json:"cause,omitempty"`
	ExitCode int   `json:"exit_code,omitempty"`
	// Signal is the number of the signal that killed the command with that ExitCode, or 0.
	Signal   int      `json:"exit_signal,omitempty"`
	EndCause EndCause `json:"end_cause,omitempty"`
	// GPUFaultDeadline is until when a failure may still turn out to be the fault of a GPU.
	GPUFaultDeadline time.Time `json:"doubt_until,omitzero"`
	// GraceSignal goes to the members that are to stop, which then have until StopAt.
	GraceSignal string    `json:"signal,omitempty"`
	StopAt      time.Time `json:"stop_at,omitzero"`
	// Promise names the job that this one was last preempted or shrunk for.
	Promise Promise `json:"promise,omitzero"`
}

// Cause is why an attempt is stopping.
type Cause string

// The causes. Only MemberFailed uses up a restart.
const (
	// PlacementFailed is a start that was rolled back because Nomad didn't place or reach all members in time.
	PlacementFailed Cause = "setback"
	// PreparationFailed is a start that was rolled back because a member got past the gate, but never as far
	// as its command.
	PreparationFailed Cause = "stalled"
	MemberFailed      Cause = "failure"
	// RestartRequested is a main task that Nomad was asked to restart, as for a changed template.
	RestartRequested Cause = "restarted"
	// Displaced is a drain, a lost node, a GPU fault, or an allocation that somebody stopped.
	Displaced Cause = "displaced"
	Preempted Cause = "preempted"
	// Moved is a stop in order to start in another place, and TurnEnded the end of a turn in rounds.
	Moved     Cause = "moved"
	TurnEnded Cause = "turn"
	// Paused and Requeued are stops that a user has asked for, or an operator's reservation.
	Paused   Cause = "paused"
	Requeued Cause = "requeued"
	// Idle is a gang that didn't use its GPUs.
	Idle Cause = "idle"
	// JobspecChanged is a new jobspec that needs a restart.
	JobspecChanged Cause = "changed"
	// Resubmitted is a job that was submitted again after all its members had ended.
	Resubmitted Cause = "resubmitted"
)

// Voluntary reports whether an attempt that runs well is stopped, so that its members get time to save.
func (c Cause) Voluntary() bool {
	return c == Preempted || c == Paused || c == Requeued || c == Idle || c.IsMove()
}

// IsMove reports whether the attempt is stopped because its job is movable.
func (c Cause) IsMove() bool { return c == Moved || c == TurnEnded }

// Promise notes, in the record of a gang that was preempted or shrunk, which job that was done for. A new
// controller learns from it that the other job goes first.
type Promise struct {
	// JobIndex is the Raft index of that job's held version. Its admission changes the index, and so ends the
	// promise.
	JobIndex uint64    `json:"job_index"`
	Until    time.Time `json:"until"`
	// CreateIndex is that job's, or 0. It finds a job that its user has changed since.
	CreateIndex uint64 `json:"create_index,omitempty"`
}

// Group is a group of the admitted job.
type Group struct {
	Name string `json:"name"`
	// SpecIndex is the index in the jobspec of this group, or of the one that it was added to.
	SpecIndex int      `json:"from"`
	Members   []Member `json:"members"`
	Stage     Stage    `json:"stage,omitempty"`
	// Ranks has the rank of each member, followed by the ranks that members have left vacant. It is nil where
	// ranks go by index, and so simply count through the groups.
	Ranks []int `json:"ranks,omitempty"`
}

// RankOf returns the rank of the group's member i. position is that member's place among the members of all
// groups.
func (g Group) RankOf(i, position int) int {
	if i < len(g.Ranks) {
		return g.Ranks[i]
	}
	return position
}

func (g Group) hasBadRanks() bool {
	return g.Ranks != nil && len(g.Ranks) < len(g.Members) ||
		slices.ContainsFunc(g.Ranks, func(rank int) bool { return rank < 0 || rank >= gate.MaxMembers })
}

// Stage is how far a group's members have come between the gate and their commands. It is "" once
// those run, and for a gang with nothing to prepare.
type Stage string

// The stages.
const (
	// Preparing lasts until the main tasks of all members could start.
	Preparing Stage = "preparing"
	// Releasing is written before the first command is let run.
	Releasing Stage = "releasing"
)

// Member is an allocation that the gate lets pass. It is stored as one short string, so that the
// largest gang fits a variable.
type Member struct {
	// Alloc is a gate.ShortID.
	Alloc     string
	Succeeded bool
}

// MarshalText implements encoding.TextMarshaler.
func (m Member) MarshalText() ([]byte, error) {
	if m.Succeeded {
		return []byte(m.Alloc + "+"), nil
	}
	return []byte(m.Alloc), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Member) UnmarshalText(text []byte) error {
	m.Alloc, m.Succeeded = strings.CutSuffix(string(text), "+")
	return nil
}
