// Package life is the life of one gang, from its admission to its end. It is pure: what is known
// of the gang goes in, and the one thing to do next comes out. The same facts give the same
// action whoever asks, so a controller can die between any two writes.
package life

import (
	"cmp"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Timing is the controller's settings that a life depends on.
type Timing struct {
	StartTimeout, DownloadTimeout time.Duration
	KeepRoom                      time.Duration
	RestartDelay, MaxRestartDelay time.Duration
	PreemptSignal                 string
	PreemptGrace, MaxGrace        time.Duration
}

// Gang is what is known of one job. Its methods only read: they change neither the Gang nor anything
// that it points to, so several goroutines may use it, or copies of it, at once. A copy that must stay
// as it is needs only a Memory.Clone, provided that the caller replaces the other facts whole.
type Gang struct {
	Now    time.Time
	Timing Timing
	// Levels has the Nomad target, such as "${meta.rack}", of each level of the topology above the
	// node, widest first.
	Levels []string
	// Job is nil if Nomad has no such job, and Record is nil if none is stored.
	Job    *jobspec.Job
	Record *record.Record
	// Allocs are the job's allocations, oldest first.
	Allocs []*nomad.Alloc
	// Nodes is by ID. Only the nodes of the allocations in Allocs and in Predecessors are read, whether
	// those have ended or not. It may hold others, and a change to one of those changes no answer.
	Nodes map[string]*nomad.Node

	// Removal, Resubmitted and Settled are as the mirror of Nomad has them.
	Removal     *nomad.Removal
	Resubmitted uint64
	Settled     bool
	// HistoryEntry is how a job with the same ID ended before Nomad collected it, or nil.
	HistoryEntry *record.Ending
	// ConfigProblem is what the controller's config has against a jobspec that the user has submitted
	// during the run.
	ConfigProblem error
	// MissingSince is since when MissesJobOrMember has been true, or zero.
	MissingSince time.Time

	// The facts from here to Predecessors are set only for a derived job.

	// ParentAwaitsOutcome says that the parent has yet to record how this job has ended.
	ParentAwaitsOutcome bool
	// AwaitsDrainTurn says that the job is among its parent's DrainWaiters.
	AwaitsDrainTurn bool
	// SiblingsFailedToStart says that the job is among those that its parent finds BarredBySiblings.
	SiblingsFailedToStart bool
	// ParentSubmitted is the parent's LastSubmitted.
	ParentSubmitted uint64
	// AwaitsPredecessorExit says that the job must not start yet, since one that it replaces is still
	// exiting. As under Nomad, the two never run side by side.
	AwaitsPredecessorExit bool
	// Predecessors are the allocations of the replicas that this one replaces, oldest first.
	Predecessors []*nomad.Alloc

	Memory
}

// Next returns nil when there is nothing to do until the facts change, or until Wake.
func (g *Gang) Next() *Action {
	switch {
	case g.Record != nil && !g.recordApplies():
		return g.removed()
	case g.Job == nil, g.Job.Form == jobspec.Plain, g.Job.Spec.Kind == jobspec.Launcher, jobspec.IDClashesWithRoute(g.Job.ID):
		return nil
	case g.owedRestart():
		r := g.EditRecord()
		r.Restarts, r.SuspectGPUs = r.Restarts-1, nil
		return &Action{Save: r}
	}
	switch g.Phase() {
	case record.Split:
		return g.split()
	case record.Queued:
		return g.queued()
	case record.Starting:
		return g.starting()
	case record.Running:
		return g.running()
	case record.Stopping:
		return g.stopping()
	default:
		return g.done()
	}
}

// Phase is the record's, except that an admission which never reached Nomad doesn't count.
// Its record stays as it is: the registration may yet arrive, and must then be recognised.
func (g *Gang) Phase() record.Phase {
	if g.Record == nil || g.Record.Phase == record.Starting && g.Job != nil && g.Job.Index == g.Record.Current.HeldIndex {
		return record.Queued
	}
	return g.Record.Phase
}

func (g *Gang) recordApplies() bool {
	if g.Job == nil || g.Job.CreateIndex != g.Record.CreateIndex || g.Record.Recreating {
		return false
	}
	if g.Record.Unheld {
		return g.Job.Stop
	}
	return g.Job.Form != jobspec.Plain
}

// IsCurrentAdmission reports whether a job is the admitted form of the current attempt.
func (g *Gang) IsCurrentAdmission(job *jobspec.Job) bool {
	return g.Record != nil && job != nil && job.Form == jobspec.Admitted && job.Spec.Raw != nil &&
		job.Mark.Token != "" && job.Mark.Token == g.Record.Current.Token
}

// Spec is what the current attempt was admitted as, or else what the job now asks for.
func (g *Gang) Spec() *jobspec.Spec {
	if phase := g.Phase(); g.Admitted != nil && phase != record.Queued && phase != record.Done {
		return g.Admitted.Spec
	}
	return g.Job.Spec
}

// EditRecord returns a copy of the record to change, or a new one.
func (g *Gang) EditRecord() *record.Record {
	if g.Record != nil {
		return g.Record.Clone()
	}
	return g.fresh()
}

// fresh returns the record of a new run.
func (g *Gang) fresh() *record.Record {
	r := &record.Record{
		Namespace: g.Job.Namespace, ID: g.Job.ID, CreateIndex: g.Job.CreateIndex,
		Submitted: g.Job.Submitted, Phase: record.Queued,
	}
	if g.Job.Spec != nil {
		r.Fingerprint, r.Derived = g.Job.Spec.Fingerprint, g.Job.Spec.Derived()
	}
	if g.Record != nil {
		r.Index = g.Record.Index
	}
	return r
}

// Problem is what makes the job, as it was last submitted, invalid.
func (g *Gang) Problem() error { return cmp.Or(g.Job.Spec.Problem, g.ConfigProblem) }

// changed reports whether the job is a valid jobspec other than the one that the run is of.
// An invalid one leaves a running gang alone: a slip of the keyboard shouldn't cost a run.
func (g *Gang) changed() bool {
	if g.Job.Form == jobspec.Admitted {
		return !g.IsCurrentAdmission(g.Job) || g.Job.Scaled
	}
	return g.Problem() == nil && g.Job.Spec.Fingerprint != g.Record.Fingerprint
}

// hold registers the job's held form, stopped or not. A job that Nomad launched can only be stopped.
func (g *Gang) hold(stop bool) *Action {
	switch {
	case g.Job.ParentID != "":
		return &Action{StopJob: true}
	case stop:
		return &Action{Register: &JobVersion{Rewrite: HoldAndStop, From: g.Job}}
	}
	return &Action{Register: &JobVersion{Rewrite: Hold, From: g.Job}}
}
