// Package life decides the next step in the life of one gang, from its admission to its end. It is pure: the
// facts of a Gang go in, with the time and any random text among them, and an Action comes out as a plain
// value. The same facts give the same action whoever asks, so a controller can die between any two writes.
//
// Start at Gang.Next. Each phase of the record has a file of its own: queued.go, starting.go, running.go,
// stopping.go and done.go, and derived.go for the phase Split.
package life

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// Timing holds the controller's timeouts and delays, as its config names them.
type Timing struct {
	StartTimeout, DownloadTimeout time.Duration
	KeepRoom                      time.Duration
	RestartDelay, MaxRestartDelay time.Duration
	PreemptSignal                 string
	PreemptGrace, MaxGrace        time.Duration
	// Moves says how much of its walltime a gang is given back for each move.
	Moves sched.MoveConfig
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

	// Removal, Resubmitted, SpecSince and Settled are as the mirror of Nomad has them.
	Removal     *nomad.Removal
	Resubmitted uint64
	SpecSince   uint64
	Settled     bool
	// StoredEnding is how a job with the same ID ended before Nomad collected it, or nil.
	StoredEnding *record.Ending
	// ConfigProblem is what the controller's config has against a jobspec that the user has submitted
	// during the run.
	ConfigProblem error
	// Directory says whose tokens are whose.
	Directory record.Directory
	// MissingSince is since when MissesJobOrMember has been true, or zero.
	MissingSince time.Time
	// EarlierArrays has an entry for each job of gang_after_member.
	EarlierArrays []EarlierArray

	// The facts from here to Predecessors are set only for a derived job.

	// Inherited is the parent's owner, for the jobspec of this job that was found to come from the parent.
	Inherited record.Submission
	// AskedOfParent is nil while the parent has no record that can be read.
	AskedOfParent *ParentRequests
	// ParentRun is the RunID of the parent, or "" if the job is older than the parent's record.
	ParentRun string
	// ParentAwaitsOutcome says that the parent has yet to record how this job has ended.
	ParentAwaitsOutcome bool
	// ParentLacksSuccesses says that the parent has yet to record some tasks that the job's member has gone on from.
	ParentLacksSuccesses bool
	// Withheld is the job's entry in its parent's WithheldTasks, or "".
	Withheld string
	// AwaitsDrainTurn says that the job is among its parent's DrainWaiters.
	AwaitsDrainTurn bool
	// SiblingsFailedToStart says that the job is among those that its parent finds BarredBySiblings.
	SiblingsFailedToStart bool
	// ParentSubmitted is the parent's LastSubmitted.
	ParentSubmitted uint64
	// AwaitsPredecessorExit says that the job must not start yet, since one that it replaces is still
	// exiting. As under Nomad, the two never run side by side.
	AwaitsPredecessorExit bool
	// ReplacedByMove is the reason of the move in which another replica has taken over from this one, or "".
	ReplacedByMove string
	// Predecessors are the allocations of the replicas that this one replaces, oldest first.
	Predecessors []*nomad.Alloc

	Memory
}

// Next returns the one thing to do next. It returns nil when there is nothing to do until a fact changes, or
// until Wake.
func (g *Gang) Next() *Action {
	action := g.next()
	if action != nil && g.ParentLacksSuccesses && (action.DeleteRecord || action.Save != nil && action.Save.Later == nil) {
		// Those tasks would run again.
		return nil
	}
	// The controller's own version hides who submitted the one before, so the record must have that first.
	if action != nil && action.Register != nil && action.Save == nil && g.hasUnrecordedSubmission() {
		action.Save = g.EditRecord()
	}
	return action
}

func (g *Gang) next() *Action {
	switch {
	case g.Record != nil && !g.recordApplies():
		return g.nextWithoutJob()
	case g.Job == nil, g.Job.Form == jobspec.Plain, jobspec.IDClashesWithRoute(g.Job.ID):
		return nil
	case g.Job.Spec.Kind == jobspec.Launcher:
		return g.nextForLauncher()
	case g.owedRefund():
		r := g.EditRecord()
		r.Restarts, r.SuspectGPUs = r.Restarts-1, nil
		return &Action{Save: r}
	}
	action := g.nextInPhase()
	if action == nil && g.lagsParentPause() {
		return &Action{Save: g.EditRecord()}
	}
	return action
}

func (g *Gang) nextInPhase() *Action {
	switch g.Phase() {
	case record.Split:
		return g.nextWhileSplit()
	case record.Queued:
		return g.nextWhileQueued()
	case record.Starting:
		return g.nextWhileStarting()
	case record.Running:
		return g.nextWhileRunning()
	case record.Stopping:
		return g.nextWhileStopping()
	default:
		return g.nextWhenDone()
	}
}

// Phase returns the record's phase, except that an admission which never reached Nomad counts as Queued. The
// record itself stays as it is, because the registration may yet arrive, and must then be recognised.
func (g *Gang) Phase() record.Phase {
	if g.Record == nil || g.Record.Phase == record.Starting && g.Job != nil && g.Job.Index == g.Record.Current.HeldIndex {
		return record.Queued
	}
	return g.Record.Phase
}

// recordApplies reports whether the record is about the job that Nomad has now.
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
		job.Mark.Token != "" && job.Mark.Token == g.Record.Current.Token && !g.isImitation(job)
}

// Spec returns the jobspec that the current attempt was admitted with. Outside an attempt it returns the one
// that was submitted last.
func (g *Gang) Spec() *jobspec.Spec {
	if phase := g.Phase(); g.Admitted != nil && phase != record.Queued && phase != record.Done {
		return g.Admitted.Spec
	}
	return g.Job.Spec
}

// EditRecord returns a copy of the record that the caller may change, or a new record if there is none. It has
// the job's latest submission, and its parent's pause.
func (g *Gang) EditRecord() *record.Record {
	var r *record.Record
	if g.Record == nil {
		r = g.newRecord()
	} else if r = g.Record.Clone(); g.hasUnrecordedSubmission() {
		g.recordSubmission(r)
	}
	if g.awaitsNewOwner(r) {
		r.Owner, r.Code = r.LatestSubmission().Owner, r.LatestSubmission().Code
	}
	if g.lagsParentPause() {
		r.Paused = g.AskedOfParent.Pause
	}
	if g.Paused() {
		r.Move = nil
	}
	return r
}

// newRecord returns the record of a new run.
func (g *Gang) newRecord() *record.Record {
	r := &record.Record{
		Namespace: g.Job.Namespace, ID: g.Job.ID, CreateIndex: g.Job.CreateIndex,
		Submitted: g.Job.Submitted, Phase: record.Queued,
	}
	if g.Job.Spec != nil {
		g.adoptJobspec(r)
		r.Derived = g.Job.Spec.Derived()
		r.AddSubmission(g.submission())
	}
	r.Paused = g.firstPause()
	r.BeganPaused, r.ParentRun = r.IsPaused(), g.ParentRun
	r.Owner = g.submitterOf(g.Job)
	if g.Record != nil {
		r.Index = g.Record.Index
	}
	r.Run = fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d %d", r.Namespace, r.ID, r.CreateIndex, r.Submitted.UnixNano(), r.Index)))
	return r
}

// adoptJobspec makes the jobspec that was submitted last the one that a record is of.
func (g *Gang) adoptJobspec(r *record.Record) {
	r.Fingerprint, r.Code, r.SpecSince = g.Job.Spec.Fingerprint, g.Job.Spec.Code, g.SpecSince
}

// Problem returns what makes the jobspec that was submitted last invalid, or nil.
func (g *Gang) Problem() error { return cmp.Or(g.Job.Spec.Problem, g.ConfigProblem) }

// jobspecChanged reports whether the job is now a valid jobspec other than the one that the run began with. An
// invalid one doesn't count, so that a typing error doesn't end a run.
func (g *Gang) jobspecChanged() bool {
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

// startTimedOut reports whether the start timeout has passed since a moment.
func (g *Gang) startTimedOut(since time.Time) bool {
	return !g.Now.Before(since.Add(g.Timing.StartTimeout))
}

// SpecIndex returns the index of the version in which the user submitted the job as it is now, as far as that is known.
func (g *Gang) SpecIndex() uint64 {
	if r := g.Record; g.Job.Spec != nil && r != nil && r.SpecSince != 0 && r.CreateIndex == g.Job.CreateIndex && r.Fingerprint == g.Job.Spec.Fingerprint {
		// Nomad may have collected the job in mid-run.
		return max(r.SpecSince, g.Job.CreateIndex)
	}
	return g.SpecSince
}

// LastSubmitted returns the Raft index of the job's latest registration, even of one that changed nothing.
func (g *Gang) LastSubmitted() uint64 { return max(g.Job.Index, g.Resubmitted) }
