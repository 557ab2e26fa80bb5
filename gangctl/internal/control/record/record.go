// Package record is what the controller stores in Nomad variables. Only the controller writes
// there, so a record can be trusted where a job's own meta can't.
package record

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/slurmjob"
)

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

// Record is one run of a job. A job that has only ever waited has none. A record that has been handed
// to anybody is never changed again: a change is made to a Clone.
type Record struct {
	Version   int    `json:"version"`
	Namespace string `json:"namespace"`
	ID        string `json:"id"`
	// Run tells this run from all others, and stays when the jobspec is changed. It is "" in the record of an older
	// release. See RunID.
	Run string `json:"run,omitempty"`
	// CreateIndex tells the job from an earlier or later one with the same ID.
	CreateIndex uint64 `json:"create_index"`
	// Recreating says that Nomad collected the job in mid-run, and that it is being registered anew.
	Recreating bool `json:"reviving,omitempty"`
	// Fingerprint is that of the jobspec which is being run.
	Fingerprint string `json:"spec"`
	// SpecSince is the job modify index with which that jobspec came, or 0. Nomad forgets old versions. It decides nothing.
	SpecSince uint64    `json:"spec_since,omitempty"`
	Submitted time.Time `json:"submitted"`
	Owner     Owner     `json:"owner,omitzero"`
	// Code is that of the jobspec which is being run.
	Code string `json:"code,omitempty"`
	// Submissions are the latest jobspecs that the job has had, oldest first. The controller's own versions of the
	// job don't show who submitted them.
	Submissions []Submission `json:"submissions,omitempty"`
	// Changes are the latest things that users did to the run, oldest first.
	Changes []Change `json:"changes,omitempty"`
	// Paused is the pause that keeps the job out of line. A derived job has a copy of its parent's.
	Paused Change `json:"paused,omitzero"`
	// BeganPaused says that gang_paused has had its effect on the run.
	BeganPaused bool `json:"began_paused,omitempty"`
	// Announced is the stop or the scaling that a user was last about to ask of Nomad, which won't say who did.
	Announced Change `json:"announced,omitzero"`
	Phase     Phase  `json:"phase"`
	// Reason says why the last attempt, or the run, has ended.
	Reason string `json:"reason,omitempty"`
	// Attempt counts the times that the gate has opened.
	Attempt  int `json:"attempt"`
	Restarts int `json:"restarts,omitempty"`
	// SuspectGPUs are GPUs of the member whose failure used up the last restart.
	SuspectGPUs []string `json:"suspects,omitempty"`
	// BackoffCount counts the failures and rollbacks in a row. Each doubles the delay until NotBefore.
	BackoffCount int           `json:"streak,omitempty"`
	NotBefore    time.Time     `json:"not_before,omitzero"`
	PastAttempts []PastAttempt `json:"past,omitempty"`
	// RanEarlier is the time of the attempts that PastAttempts no longer has.
	RanEarlier   time.Duration `json:"ran_earlier_ns,omitempty"`
	Overrides    Overrides     `json:"update,omitzero"`
	IdleRequeues IdleRequeues  `json:"idle_requeues,omitzero"`
	// FailedStartScore adds up penalties for the attempts in a row that ran no command. FailedStartIndex is
	// the Raft index of the job's latest registration at the last of them.
	FailedStartScore int           `json:"false_starts,omitempty"`
	FailedStartIndex uint64        `json:"false_start_index,omitempty"`
	PreviousRoom     *PreviousRoom `json:"former,omitempty"`
	// Move is set from the stop of a gang that is moved until it runs again. Moves counts the stops with the cause Moved.
	Move  *Move `json:"move,omitempty"`
	Moves int   `json:"moves,omitempty"`
	// WalltimeUsed is the part of the walltime that went on the latest attempts in a row which ended in moves or turns.
	WalltimeUsed time.Duration `json:"walltime_used_ns,omitempty"`
	// DependencyOutcomes has, by job ID, the outcomes of the jobs that this one waits for. They are kept here
	// because Nomad may collect those jobs.
	DependencyOutcomes map[string]Outcome `json:"after,omitempty"`
	// DependencyStarts is the same for the starts that gang_after_start waits for.
	DependencyStarts map[string]time.Time `json:"after_start,omitempty"`

	Current Attempt `json:"current,omitzero"`
	// DerivedJobs is set for a parent, from the phase Split on. Derived is set for each job that a parent runs
	// as.
	DerivedJobs *DerivedJobs `json:"family,omitempty"`
	Derived     bool         `json:"derived,omitempty"`
	// Tasks is for an array, and Later for a derived job of one that reuses its members.
	Tasks Tasks      `json:"tasks,omitzero"`
	Later *LaterTask `json:"later_task,omitempty"`
	// ParentRun is the RunID of a derived job's parent, or "" if that wasn't known when this record was made.
	ParentRun string `json:"parent_run,omitempty"`

	// Outcome, Ended and EndIndex are set in the phase Done. A registration after the Raft index
	// EndIndex asks for a new run.
	Outcome  Outcome   `json:"outcome,omitempty"`
	Ended    time.Time `json:"ended,omitzero"`
	EndIndex uint64    `json:"end_index,omitempty"`
	// Unheld marks the record of a job that was stopped for taking GPUs without the hold.
	Unheld bool `json:"unheld,omitempty"`

	// Index is the Raft index of the variable, against which the next write is checked. It is 0 if the record
	// isn't stored.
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
	// MaxParallel is for an array, and 0 for no limit.
	MaxParallel *int `json:"max_parallel,omitempty"`
	// Begin stands in for gang_begin.
	Begin *time.Time `json:"begin,omitempty"`
	// Slurm has what scontrol has changed of how the job is shown. An older controller only forgets it.
	Slurm *slurmjob.Labels `json:"slurm,omitempty"`
	// Grant is set if an operator has let the job pass its queue's max_walltime.
	Grant WalltimeGrant `json:"walltime_grant,omitzero"`
}

// WalltimeGrant is the longest walltime that a job may have in one queue, with 0 for none. It must name both, since
// an independent service keeps its Overrides when a changed jobspec brings another queue or walltime.
type WalltimeGrant struct {
	Queue    string        `json:"queue"`
	Walltime time.Duration `json:"walltime_ns"`
}

// Covers reports whether the grant allows a walltime, or with 0 none, in a queue.
func (g WalltimeGrant) Covers(queue string, walltime time.Duration) bool {
	return g.Queue != "" && g.Queue == queue && (g.Walltime == 0 || walltime > 0 && walltime <= g.Walltime)
}

// PreviousRoom is the room of the last attempt that got past the gate. It is never changed once it is made.
type PreviousRoom struct {
	// The attempt's allocations were made after the Raft index Since. Counts has the number of its members by
	// group.
	Since  uint64         `json:"since"`
	Counts map[string]int `json:"counts"`
	// Indexes has the indexes of the members' allocations by group. It is set only where ranks go by topology,
	// because a gang that has shrunk then doesn't keep the lowest indexes.
	Indexes map[string]BitSet `json:"indexes,omitempty"`
	// KeepUntil is how long the room is kept for the gang.
	KeepUntil time.Time `json:"keep_until,omitzero"`
}

// HadMember reports whether a group's allocation with an index was a member when the attempt ended.
func (p *PreviousRoom) HadMember(group string, index int) bool {
	if indexes, listed := p.Indexes[group]; listed {
		return indexes.Has(index)
	}
	return index < p.Counts[group]
}

// Key returns the key of the record's job.
func (r *Record) Key() jobspec.Key { return jobspec.Key{Namespace: r.Namespace, ID: r.ID} }

// RunID returns the ID by which the history knows the run.
func (r *Record) RunID() string {
	if r.Run != "" {
		return r.Run
	}
	return fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %d", r.Namespace, r.ID, r.Submitted.UnixNano())))
}

// Clone returns a copy that can be changed freely. It shares only what is immutable: the PreviousRoom,
// the LaterTask, and the values of the Overrides.
func (r *Record) Clone() *Record {
	c := *r
	c.PastAttempts, c.DependencyOutcomes = slices.Clone(r.PastAttempts), maps.Clone(r.DependencyOutcomes)
	c.Changes, c.Submissions = slices.Clone(r.Changes), slices.Clone(r.Submissions)
	c.SuspectGPUs, c.Current.Dropped = slices.Clone(r.SuspectGPUs), slices.Clone(r.Current.Dropped)
	c.Current.Growing, c.Current.Groups = slices.Clone(r.Current.Growing), slices.Clone(r.Current.Groups)
	for i := range c.Current.Groups {
		c.Current.Groups[i].Members = slices.Clone(c.Current.Groups[i].Members)
		c.Current.Groups[i].Ranks = slices.Clone(c.Current.Groups[i].Ranks)
	}
	c.Move, c.Tasks, c.DependencyStarts = r.Move.clone(), r.Tasks.clone(), maps.Clone(r.DependencyStarts)
	if progress := r.DerivedJobs; progress != nil {
		c.DerivedJobs = new(*progress)
		c.DerivedJobs.Moved = cloneMovedReplicas(progress.Moved)
		c.DerivedJobs.Succeeded, c.DerivedJobs.Failed = slices.Clone(progress.Succeeded), slices.Clone(progress.Failed)
		c.DerivedJobs.Revisions, c.DerivedJobs.FirstTags = maps.Clone(progress.Revisions), maps.Clone(progress.FirstTags)
		c.DerivedJobs.HealthyTags, c.DerivedJobs.SettledArrays = slices.Clone(progress.HealthyTags), slices.Clone(progress.SettledArrays)
		c.DerivedJobs.ExitCodes = progress.ExitCodes.clone()
	}
	return &c
}

// WorkEnded returns when a run that is Done has stopped running. That is before Ended if no controller led at the time.
func (r *Record) WorkEnded() time.Time {
	if last := len(r.PastAttempts) - 1; last >= 0 && r.Outcome != Cancelled && r.PastAttempts[last].Started.Equal(r.Current.Started) {
		return r.PastAttempts[last].Ended
	}
	return r.Ended
}
