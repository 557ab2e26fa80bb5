package life

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// nextWhileQueued clears away what an earlier attempt or version has left. Admitting the gang is up to the
// scheduler.
func (g *Gang) nextWhileQueued() *Action {
	spec := g.Job.Spec
	switch {
	case g.Job.Stop:
		return g.endAsCancelled()
	case g.Record == nil && spec.Problem == nil && g.StoredEnding != nil && refusesRerun(spec, g.StoredEnding.Spec, g.StoredEnding.Outcome):
		action := g.End(g.StoredEnding.Outcome, `it has run before, and gang_rerun is "never"`)
		action.Save.Ended, action.Save.Current.ExitCode = g.StoredEnding.Ended, g.StoredEnding.ExitCode
		if g.StoredEnding.Reason != "" {
			action.Save.Reason += "; " + g.StoredEnding.Reason
		}
		return action
	case g.Job.Form == jobspec.Admitted:
		// An old version was brought back, or a copy of one was submitted. Its pins are out of date.
		return g.hold(false)
	case g.Record == nil && spec.Problem != nil:
		return nil
	case g.Record != nil && g.Record.Fingerprint != spec.Fingerprint:
		return &Action{Save: g.recordForChangedJobspec(g.EditRecord())}
	}
	if complete, index := g.succeededAsWhole(g.Members()); complete {
		return g.endAsSucceeded(index)
	}
	if r := g.Record; r != nil && r.Phase == record.Starting && len(g.AttemptAllocs()) > 0 && !g.startTimedOut(r.Current.Admitted) {
		// The admission has reached Nomad after all, and the job's event is on its way.
		return nil
	}
	return g.stopAll()
}

// recordForChangedJobspec returns the record for a changed jobspec, which goes on counting attempts.
func (g *Gang) recordForChangedJobspec(old *record.Record) *record.Record {
	r := g.recordReplacing(old)
	r.Attempt, r.PastAttempts, r.RanEarlier, r.PreviousRoom = old.Attempt, old.PastAttempts, old.RanEarlier, old.PreviousRoom
	r.Current.Promise, r.Move, r.Moves = old.Current.Promise, old.Move, old.Moves
	return r
}

// recordReplacing returns a new record that keeps what users have done to the job, whose run has not ended.
func (g *Gang) recordReplacing(old *record.Record) *record.Record {
	r := g.newRecord()
	r.Run, r.Changes, r.Announced = old.RunID(), old.Changes, old.Announced
	// gang_paused pauses a run only once, even if it comes with a changed jobspec.
	if old.BeganPaused || old.IsPaused() {
		r.Paused, r.BeganPaused = old.Paused, old.BeganPaused || r.BeganPaused
	}
	return r
}

// refusesRerun reports whether gang_rerun = "never" keeps a jobspec from running, after a run with some
// fingerprint and outcome.
func refusesRerun(spec *jobspec.Spec, ran string, outcome record.Outcome) bool {
	return spec.Options.NeverRerun && spec.Fingerprint == ran && outcome != record.Cancelled
}

// Admissible reports whether the job waits, with nothing left of an earlier attempt.
func (g *Gang) Admissible() bool {
	return g.Phase() == record.Queued && g.Job.Form == jobspec.Held && !g.Job.Stop && !g.HoldsResources()
}

// HoldsResources reports whether an allocation of the job still holds its resources.
func (g *Gang) HoldsResources() bool {
	for _, alloc := range g.Allocs {
		if alloc.Live() && (!alloc.Lost() || g.awaitsNode(alloc)) && !g.HandsOverDisk(alloc) {
			return true
		}
	}
	return false
}

// NewPlan returns a plan without pins for the next attempt of an Admissible gang, or for growing a running
// one. The token depends only on the held job, so two controllers that both admit it agree on it.
func (g *Gang) NewPlan() jobspec.Plan {
	if g.Phase() == record.Running {
		return jobspec.Plan{Token: g.Record.Current.Token, Attempt: g.Record.Attempt, Secret: g.Record.Current.Secret}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", g.Job.Namespace, g.Job.ID, g.Job.Index, g.Job.Submitted.UnixNano()))
	r := g.EditRecord()
	plan := jobspec.Plan{Token: hex.EncodeToString(sum[:12]), Attempt: r.Attempt + 1, Previous: g.previousDiskOfSolo()}
	if r.Later != nil {
		plan.Task = &jobspec.LaterTask{Index: r.Later.Index, AllocIndex: r.Later.AllocIndex}
	}
	if !g.Job.Spec.Solo() {
		// An earlier admission of the same held job may yet arrive, and its gates know its secret.
		plan.Secret = g.SpareSecret
		if r.Current.Token == plan.Token {
			plan.Secret = cmp.Or(r.Current.Secret, plan.Secret)
		}
	}
	return plan
}

// Admit starts an attempt with the first of its plans. The caller puts the others into Memory.Stages.
func (g *Gang) Admit(plan jobspec.Plan, queue string) *Action {
	r, spec := g.EditRecord(), g.Job.Spec
	r.Phase = record.Starting
	r.Current = record.Attempt{
		Token: plan.Token, HeldIndex: g.Job.Index, LastAllocIndex: g.lastAllocIndex(), Queue: queue, Admitted: g.Now, Gated: !spec.Solo(),
		Secret: plan.Secret, HandOverUntil: r.Current.HandOverUntil,
	}
	return &Action{Save: r, Register: &JobVersion{Rewrite: Admit, From: g.Job, Plan: plan}}
}

// lastAllocIndex returns the Raft index of the newest allocation that doesn't belong to the coming attempt. It
// can be later than the held job's, since Nomad may finish placing an admitted version after the next version
// has arrived.
func (g *Gang) lastAllocIndex() uint64 {
	switch {
	case g.Record != nil && g.Record.Current.HeldIndex == g.Job.Index:
		// The same job was admitted before, and what has been placed since may be of that.
		return g.Record.Current.LastAllocIndex
	case len(g.Allocs) == 0:
		return 0
	}
	return g.Allocs[len(g.Allocs)-1].CreateIndex
}
