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

// Topology knows the cluster's levels.
type Topology interface {
	// Domains returns a node's domain at each level above the node itself, widest first.
	Domains(*nomad.Node) []string
}

// Gang is what is known of a job.
type Gang struct {
	Now    time.Time
	Timing Timing
	// Topology may be nil if there are no levels.
	Topology Topology
	// Job is nil if Nomad has none, and Record is nil if none is stored.
	Job    *jobspec.Job
	Record *record.Record
	Allocs []*nomad.Alloc
	Nodes  map[string]*nomad.Node
	// Resubmitted, Settled and Removal are as the mirror has them.
	Removal     *nomad.Removal
	Resubmitted uint64
	Settled     bool
	// Earlier is how a job with the same ID ended before Nomad collected it, or nil.
	Earlier *record.Ending
	// Refused is what the config has against a jobspec that the user has submitted during the run.
	Refused error
	// Awaited says that the job is a part whose parent has yet to record its end.
	Awaited bool
	// AwaitsTurn says that the job is a replica which must stay on its draining node for now.
	AwaitsTurn bool
	// SiblingsStall says that the job is a part whose like have failed to start, and ParentSubmitted is
	// the index of its parent's latest registration.
	SiblingsStall   bool
	ParentSubmitted uint64
	// AwaitsExit says that the job is a part which must not start yet, since one that it replaces is
	// still exiting. As under Nomad, the two never run side by side.
	AwaitsExit bool
	// Predecessors are the allocations of the replicas that this one replaces, oldest first.
	Predecessors []*nomad.Alloc
	// Missed is since when the gang Misses something, or zero.
	Missed time.Time
	Memory
}

// Memory is what the controller remembers of an attempt without storing it. A new controller
// starts without it, which at worst repeats an action or rolls a start back.
type Memory struct {
	// Admitted is the attempt's latest admitted job. The user may since have replaced it.
	Admitted *jobspec.Job
	// Stages are the plans that are still to be registered.
	Stages []jobspec.Plan
	// Opened has the groups whose gates have been written.
	Opened map[string]bool
	// Present has the IDs of the allocations that their clients were found to have, and Stopped
	// of those that were sent a stop.
	Present, Stopped map[string]bool
	// Signalled has the signals that have arrived. After one that failed, none is due until Resend.
	Signalled map[Signal]bool
	Resend    time.Time
}

// NewMemory returns that of an attempt of which nothing is known.
func NewMemory() Memory {
	return Memory{Opened: map[string]bool{}, Present: map[string]bool{}, Stopped: map[string]bool{}, Signalled: map[Signal]bool{}}
}

// Action is what to do next. Its parts are done in the order of the fields.
type Action struct {
	// CloseGates names the groups whose gate variables are to be deleted.
	CloseGates []string
	// Remember goes to the history, and Forget deletes the record.
	Remember *record.Record
	Forget   bool
	Save     *record.Record
	// Register builds the job's next version.
	Register func() ([]byte, error)
	// Create builds a job that Nomad no longer has.
	Create func() ([]byte, error)
	// NextStage says that Register is the first of Memory.Stages.
	NextStage bool
	// Revert is a version to go back to, and StopJob stops a job that can't be registered again.
	Revert  *uint64
	StopJob bool
	// Open has an encoded roster for each group whose gate is to open.
	Open    map[string]string
	Signals []Signal
	Stop    []*nomad.Alloc
	// IfRefused, if set, is what must be done even if Nomad refuses to register the job.
	IfRefused *Action
}

// Next returns nil when there is nothing to do until the facts change, or until Wake.
func (g *Gang) Next() *Action {
	switch {
	case g.Record != nil && !g.recordApplies():
		return g.removed()
	case g.Job == nil, g.Job.Form == jobspec.Plain, g.Job.Spec.Kind == jobspec.Template, jobspec.Unreachable(g.Job.ID):
		return nil
	case g.owedRestart():
		r := g.Edit()
		r.Restarts, r.Suspects = r.Restarts-1, nil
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

// Wake is when Next may change its answer though the facts haven't, or zero.
func (g *Gang) Wake() time.Time {
	if g.Record == nil {
		return time.Time{}
	}
	current := &g.Record.Current
	times := []time.Time{current.StopAt, current.HandOverUntil, g.Missed.Add(eventLag)}
	switch phase := g.Phase(); {
	case g.Job == nil || g.Job.Spec == nil:
	case phase == record.Starting:
		times = append(times, g.placedBy())
	case phase == record.Stopping:
		times = append(times, current.DoubtUntil)
	case phase == record.Running && len(current.Growing) > 0:
		times = append(times, current.GrowingSince.Add(g.Timing.StartTimeout))
	case phase == record.Running && len(g.preparingGroups()) > 0:
		times = append(times, g.preparedBy())
	}
	var first time.Time
	for _, at := range times {
		if at.After(g.Now) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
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
	if g.Job == nil || g.Job.CreateIndex != g.Record.CreateIndex || g.Record.Reviving {
		return false
	}
	if g.Record.Unheld {
		return g.Job.Stop
	}
	return g.Job.Form != jobspec.Plain
}

// Ours reports whether a job is the admitted form of the current attempt.
func (g *Gang) Ours(job *jobspec.Job) bool {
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

// Edit returns a copy of the record to change, or a new one.
func (g *Gang) Edit() *record.Record {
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
		r.Spec, r.Derived = g.Job.Spec.Fingerprint, g.Job.Spec.Derived()
	}
	if g.Record != nil {
		r.Index = g.Record.Index
	}
	return r
}

// Problem is what makes the job, as it was last submitted, invalid.
func (g *Gang) Problem() error { return cmp.Or(g.Job.Spec.Problem, g.Refused) }

// changed reports whether the job is a valid jobspec other than the one that the run is of.
// An invalid one leaves a running gang alone: a slip of the keyboard shouldn't cost a run.
func (g *Gang) changed() bool {
	if g.Job.Form == jobspec.Admitted {
		return !g.Ours(g.Job) || g.Job.Scaled
	}
	return g.Problem() == nil && g.Job.Spec.Fingerprint != g.Record.Spec
}

func (g *Gang) hold(stop bool) *Action {
	job := g.Job
	if job.ParentID != "" {
		return &Action{StopJob: true}
	}
	return &Action{Register: func() ([]byte, error) { return job.Hold(stop) }}
}
