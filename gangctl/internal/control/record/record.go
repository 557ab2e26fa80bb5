// Package record is what the controller stores in Nomad variables. Only the controller writes
// there, so a record can be trusted where a job's own meta can't.
package record

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/internal/gate"
)

// recordVersion is the newest version of a record. Version 2 only adds fields, and is written only
// while a controller that ignored them would go wrong.
const recordVersion = 2

// Phase is how far a job's run has come.
type Phase string

// The phases.
const (
	Queued Phase = "queued"
	// Starting is written before the admitted job is registered, and lasts until the gate opens.
	Starting Phase = "starting"
	Running  Phase = "running"
	// Stopping lasts until every member of the attempt has exited.
	Stopping Phase = "stopping"
	// Split is for a job that runs as derived jobs.
	Split Phase = "split"
	Done  Phase = "done"
)

// Outcome is how a run has ended.
type Outcome string

// The outcomes.
const (
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	Cancelled Outcome = "cancelled"
)

// Cause is why an attempt is stopping.
type Cause string

// The causes. Only Failure uses up a restart.
const (
	// PlacementFailed is a gang that didn't get as far as the gate opening.
	PlacementFailed Cause = "setback"
	// PreparationFailed is a gang of which a member got past the gate, and never as far as its command.
	PreparationFailed Cause = "stalled"
	MemberFailed      Cause = "failure"
	// RestartRequested is a main task that Nomad was asked to restart, as by a changed template.
	RestartRequested Cause = "restarted"
	// Displaced is a drain, a lost node, a GPU fault, or an allocation that somebody stopped.
	Displaced Cause = "displaced"
	Preempted Cause = "preempted"
	// JobspecChanged is a new jobspec.
	JobspecChanged Cause = "changed"
	// Resubmitted is a job that was submitted again after all its members had ended.
	Resubmitted Cause = "resubmitted"
)

// Record is one run of a job. A job that has only ever waited has none. A record that has been handed
// to anybody is never changed again: a change is made to a Clone.
type Record struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	// CreateIndex tells the job from an earlier or later one with the same ID.
	CreateIndex uint64 `json:"create_index"`
	// Recreating says that Nomad collected the job in mid-run, and that it is being registered anew.
	Recreating bool `json:"reviving,omitempty"`
	// Fingerprint is the fingerprint of the jobspec that the run is of.
	Fingerprint string    `json:"spec"`
	Submitted   time.Time `json:"submitted"`
	Phase       Phase     `json:"phase"`
	// Reason says why the last attempt, or the run, has ended.
	Reason string `json:"reason,omitempty"`
	// Attempt counts the times that the gate has opened.
	Attempt  int `json:"attempt"`
	Restarts int `json:"restarts,omitempty"`
	// SuspectGPUs are GPUs of the member whose failure used up the last restart.
	SuspectGPUs []string `json:"suspects,omitempty"`
	// BackoffCount counts failures and setbacks in a row, and so sets NotBefore.
	BackoffCount int           `json:"streak,omitempty"`
	NotBefore    time.Time     `json:"not_before,omitzero"`
	PastAttempts []PastAttempt `json:"past,omitempty"`
	Overrides    Overrides     `json:"update,omitzero"`
	// FailedStartScore weighs the attempts in a row that ran no command, and FalseStartIndex is the index
	// of the job's latest registration at the last of them.
	FailedStartScore int           `json:"false_starts,omitempty"`
	FailedStartIndex uint64        `json:"false_start_index,omitempty"`
	PreviousRoom     *PreviousRoom `json:"former,omitempty"`
	// DependencyOutcomes has the outcomes of the jobs that this one waits for, kept in case they are collected.
	DependencyOutcomes map[string]Outcome `json:"after,omitempty"`

	Current Attempt `json:"current,omitzero"`
	// DerivedJobs is set from the phase Split on, and Derived for the jobs that it is made of.
	DerivedJobs *DerivedJobs `json:"family,omitempty"`
	Derived     bool         `json:"derived,omitempty"`

	// Outcome, Ended and EndIndex are set in the phase Done. A registration after the Raft index
	// EndIndex asks for a new run.
	Outcome  Outcome   `json:"outcome,omitempty"`
	Ended    time.Time `json:"ended,omitzero"`
	EndIndex uint64    `json:"end_index,omitempty"`
	// Unheld marks the record of a job that was stopped for taking GPUs without the hold.
	Unheld bool `json:"unheld,omitempty"`

	// Index is the variable's, for checking the next write. It is 0 if the record isn't stored.
	Index uint64 `json:"-"`
}

// PastAttempt is an attempt that got past the gate, and has ended.
type PastAttempt struct {
	Attempt int       `json:"attempt"`
	Started time.Time `json:"started"`
	Ended   time.Time `json:"ended"`
	Reason  string    `json:"reason"`
}

// Overrides are the settings that "gangctl update" has changed for the rest of a run. Where a field
// is nil, the jobspec applies. The values that the fields point to never change.
type Overrides struct {
	Walltime *time.Duration `json:"walltime_ns,omitempty"`
	Priority *int           `json:"priority,omitempty"`
	Queue    *string        `json:"queue,omitempty"`
}

// PreviousRoom is the room of the last attempt that got past the gate. It is immutable.
type PreviousRoom struct {
	// The attempt's allocations were made after the Raft index Since. Counts has its members by group.
	Since  uint64         `json:"since"`
	Counts map[string]int `json:"counts"`
	// Indexes has those of the members' allocations, where ranks go by topology: a gang that has
	// shrunk then doesn't keep the lowest.
	Indexes map[string]BitSet `json:"indexes,omitempty"`
	// KeepUntil is how long the room is kept for the gang.
	KeepUntil time.Time `json:"keep_until,omitzero"`
}

// HadMember reports whether a group's allocation with an index was a member when the attempt ended.
func (f *PreviousRoom) HadMember(group string, index int) bool {
	if indexes, listed := f.Indexes[group]; listed {
		return indexes.Has(index)
	}
	return index < f.Counts[group]
}

// Attempt is the latest admission.
type Attempt struct {
	Token string `json:"token,omitempty"`
	// HeldIndex is the index of the held job that was admitted, and LastAlloc that of the newest
	// allocation at that time. Allocations later than both are this attempt's.
	HeldIndex      uint64    `json:"held_index,omitempty"`
	LastAllocIndex uint64    `json:"last_alloc,omitempty"`
	Queue          string    `json:"queue,omitempty"`
	Admitted       time.Time `json:"admitted,omitzero"`
	Started        time.Time `json:"started,omitzero"`
	// Secret is the roster's.
	Secret string `json:"secret,omitempty"`
	// Gated says that the groups have gate variables.
	Gated bool `json:"gated,omitempty"`
	// Groups has the members from the moment that the gate may open. Each group's are in rank order.
	Groups []Group `json:"groups,omitempty"`
	// Growing names added groups that wait for their members, since GrowingSince.
	Growing      []string  `json:"growing,omitempty"`
	GrowingSince time.Time `json:"growing_since,omitzero"`
	Warned       bool      `json:"warned,omitempty"`
	// PreparingSince is when the wait for the groups that have a Stage last made progress. Downloading
	// says that it is for a download or a prestart task.
	PreparingSince time.Time `json:"preparing_since,omitzero"`
	Downloading    bool      `json:"downloading,omitempty"`
	// CommandsStarted says that Started has been moved on to when the first command ran.
	CommandsStarted bool `json:"begun,omitempty"`
	// Shrinking says that members were let go, and may not have left their work to the others yet.
	Shrinking bool `json:"shrinking,omitempty"`
	// Dropped has the short IDs of the allocations that were let go, while Shrinking.
	Dropped []string `json:"dropped,omitempty"`
	// ShrinkReason says why the gang was last shrunk.
	ShrinkReason string `json:"shrunk,omitempty"`
	// HandOverUntil is set while the member of a drained node runs on, so that Nomad can move its
	// disk to the next attempt's.
	HandOverUntil time.Time `json:"hand_over_until,omitzero"`

	Cause    Cause `json:"cause,omitempty"`
	ExitCode int   `json:"exit_code,omitempty"`
	// GPUFaultDeadline is how long a failure may still turn out to be a GPU's.
	GPUFaultDeadline time.Time `json:"doubt_until,omitzero"`
	// GraceSignal goes to the members that are to stop, which then have until StopAt.
	GraceSignal string    `json:"signal,omitempty"`
	StopAt      time.Time `json:"stop_at,omitzero"`
	// Promise is to the job that this one was last preempted or shrunk for.
	Promise Promise `json:"promise,omitzero"`
}

// Promise tells a new controller that a job goes first, since another was stopped for it.
type Promise struct {
	// JobIndex is the index of that job's held version, so its admission ends the promise.
	JobIndex uint64    `json:"job_index"`
	Until    time.Time `json:"until"`
}

// Group is a group of the admitted job.
type Group struct {
	Name string `json:"name"`
	// SpecIndex is the group's index in the jobspec.
	SpecIndex int      `json:"from"`
	Members   []Member `json:"members"`
	Stage     Stage    `json:"stage,omitempty"`
	// Ranks has the rank of each member, followed by those that members have left. It is nil where ranks
	// go by index: they then count through the groups.
	Ranks []int `json:"ranks,omitempty"`
}

// RankOf returns the rank of the group's member i, which has a position among those of all groups.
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

// Key names the record's job.
func (r *Record) Key() jobspec.Key { return jobspec.Key{Namespace: r.Namespace, ID: r.ID} }

// oldestVersion is the first that says all that a controller must know of the run.
func (r *Record) oldestVersion() int {
	preparing := r.Phase == Running && slices.ContainsFunc(r.Current.Groups, func(g Group) bool { return g.Stage != "" })
	ranked := r.Phase == Running && slices.ContainsFunc(r.Current.Groups, func(g Group) bool { return g.Ranks != nil })
	if preparing || ranked || r.Current.Shrinking || r.Recreating {
		return recordVersion
	}
	return 1
}

// Clone returns a copy that can be changed freely. It shares only what is immutable: the PreviousRoom,
// and the values of the Overrides.
func (r *Record) Clone() *Record {
	c := *r
	c.PastAttempts, c.DependencyOutcomes = slices.Clone(r.PastAttempts), maps.Clone(r.DependencyOutcomes)
	c.SuspectGPUs, c.Current.Dropped = slices.Clone(r.SuspectGPUs), slices.Clone(r.Current.Dropped)
	c.Current.Growing, c.Current.Groups = slices.Clone(r.Current.Growing), slices.Clone(r.Current.Groups)
	for i := range c.Current.Groups {
		c.Current.Groups[i].Members = slices.Clone(c.Current.Groups[i].Members)
		c.Current.Groups[i].Ranks = slices.Clone(c.Current.Groups[i].Ranks)
	}
	if f := r.DerivedJobs; f != nil {
		c.DerivedJobs = new(*f)
		c.DerivedJobs.Succeeded, c.DerivedJobs.Failed = slices.Clone(f.Succeeded), slices.Clone(f.Failed)
		c.DerivedJobs.Revisions, c.DerivedJobs.FirstTags = maps.Clone(f.Revisions), maps.Clone(f.FirstTags)
		c.DerivedJobs.HealthyTags = slices.Clone(f.HealthyTags)
	}
	return &c
}

// ErrNewer is in the error about a variable that a later release has written.
var ErrNewer = errors.New("upgrade it")

// decode reads any of the stored formats, which all start with a version. newest is the latest
// version of this one.
func decode(text string, newest int, target any) error {
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal([]byte(text), &head); err != nil {
		return err
	}
	if head.Version < 1 {
		return errors.New("it has no version")
	}
	if head.Version > newest {
		return fmt.Errorf("format %d is unknown to this controller; %w", head.Version, ErrNewer)
	}
	return json.Unmarshal([]byte(text), target)
}

// Decode reads a stored record.
func Decode(text string) (*Record, error) {
	r := &Record{}
	if err := decode(text, recordVersion, r); err != nil {
		return nil, err
	}
	if !slices.Contains([]Phase{Queued, Starting, Running, Stopping, Split, Done}, r.Phase) || r.Phase == Split && r.DerivedJobs == nil {
		return nil, fmt.Errorf("the phase %.20q is unknown", r.Phase)
	}
	if slices.ContainsFunc(r.Current.Groups, func(g Group) bool { return g.SpecIndex < 0 }) {
		return nil, fmt.Errorf("job %s has a group that is from nowhere", r.Key())
	}
	if slices.ContainsFunc(r.Current.Groups, Group.hasBadRanks) {
		return nil, fmt.Errorf("job %s has a member without a possible rank", r.Key())
	}
	return r, nil
}
