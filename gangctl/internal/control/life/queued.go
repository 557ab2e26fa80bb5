package life

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

func (g *Gang) queued() *Action {
	spec := g.Job.Spec
	switch {
	case g.Job.Stop:
		return g.cancelled()
	case g.Job.Form == jobspec.Admitted:
		// An old version was brought back, or a copy of one was submitted. Its pins are stale.
		return g.hold(false)
	case g.Record == nil && spec.Problem != nil:
		return nil
	case g.Record != nil && g.Record.Fingerprint != spec.Fingerprint:
		return &Action{Save: g.restarted(g.Record)}
	case g.Record == nil && g.HistoryEntry != nil && refusesRerun(spec, g.HistoryEntry.Spec, g.HistoryEntry.Outcome):
		action := g.End(g.HistoryEntry.Outcome, `it has run before, and gang_rerun is "never"`)
		action.Save.Ended, action.Save.Current.ExitCode = g.HistoryEntry.Ended, g.HistoryEntry.ExitCode
		if g.HistoryEntry.Reason != "" {
			action.Save.Reason += "; " + g.HistoryEntry.Reason
		}
		return action
	}
	if complete, _ := g.complete(g.Members()); complete {
		return g.succeed(g.LastSubmitted())
	}
	if r := g.Record; r != nil && r.Phase == record.Starting && len(g.AttemptAllocs()) > 0 && !g.late(r.Current.Admitted) {
		// The admission has reached Nomad after all, and the job's event is on its way.
		return nil
	}
	return g.stopAll()
}

// restarted returns the record for a changed jobspec, which goes on counting attempts.
func (g *Gang) restarted(old *record.Record) *record.Record {
	r := g.fresh()
	r.Attempt, r.PastAttempts, r.PreviousRoom = old.Attempt, old.PastAttempts, old.PreviousRoom
	return r
}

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

// NewPlan starts the plan for the next attempt of an Admissible gang, or for growing a running one.
// The token depends only on the held job, so that two controllers who both admit it agree.
func (g *Gang) NewPlan() jobspec.Plan {
	if g.Phase() == record.Running {
		return jobspec.Plan{Token: g.Record.Current.Token, Attempt: g.Record.Attempt, Secret: g.Record.Current.Secret}
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", g.Job.Namespace, g.Job.ID, g.Job.Index, g.Job.Submitted.UnixNano()))
	r := g.EditRecord()
	plan := jobspec.Plan{Token: hex.EncodeToString(sum[:12]), Attempt: r.Attempt + 1, Previous: g.previousOfSolo()}
	if !g.Job.Spec.Solo() {
		// An earlier admission of the same held job may yet arrive, and its gates know its secret.
		plan.Secret = g.SpareSecret
		if r.Current.Token == plan.Token {
			plan.Secret = cmp.Or(r.Current.Secret, plan.Secret)
		}
	}
	return plan
}

// Admit starts an attempt with the first of its plans. The others belong in Memory.Stages.
func (g *Gang) Admit(plan jobspec.Plan, queue string) *Action {
	r, spec := g.EditRecord(), g.Job.Spec
	r.Phase = record.Starting
	r.Current = record.Attempt{
		Token: plan.Token, HeldIndex: g.Job.Index, LastAllocIndex: g.lastAlloc(), Queue: queue, Admitted: g.Now, Gated: !spec.Solo(),
		Secret: plan.Secret, HandOverUntil: r.Current.HandOverUntil,
	}
	return &Action{Save: r, Register: &JobVersion{Rewrite: Admit, From: g.Job, Plan: plan}}
}

// lastAlloc is the index of the newest allocation that is not of the coming attempt. It can be
// later than the held job's: Nomad may finish placing an admitted version after the next has come.
func (g *Gang) lastAlloc() uint64 {
	switch {
	case g.Record != nil && g.Record.Current.HeldIndex == g.Job.Index:
		// The same job was admitted before, and what has been placed since may be of that.
		return g.Record.Current.LastAllocIndex
	case len(g.Allocs) == 0:
		return 0
	}
	return g.Allocs[len(g.Allocs)-1].CreateIndex
}

// Weights of an attempt that ran no command. A gang may preempt while they add up to less than ownFault.
const (
	// badLuck is a start that Nomad didn't place in time, as when another job took the room.
	badLuck  = 1
	ownFault = 2
)

// MayPreempt is false for a gang whose last starts came to nothing, until it has run or is submitted
// again: others would be stopped in vain.
func (g *Gang) MayPreempt() bool {
	return !g.SiblingsFailedToStart && !g.keepsFailingToStart(g.ParentSubmitted)
}

// keepsFailingToStart reports whether too many starts have come to nothing since the job, or its parent,
// was last submitted.
func (g *Gang) keepsFailingToStart(parentSubmitted uint64) bool {
	r := g.Record
	return r != nil && r.FailedStartScore >= ownFault && max(g.LastSubmitted(), parentSubmitted) <= r.FailedStartIndex
}

// BarredBySiblings returns the derived jobs that may not preempt because another of their group and
// version may not, while none of those has run. They would each stop somebody in vain.
func (g *Gang) BarredBySiblings(derived []DerivedJob) map[jobspec.Key]bool {
	type version struct{ group, tag string }
	failed, ran := map[version]bool{}, map[version]bool{}
	for _, d := range derived {
		if d.Job == nil {
			continue
		}
		v := version{d.Group, d.Tag}
		failed[v] = failed[v] || d.keepsFailingToStart(g.LastSubmitted())
		ran[v] = ran[v] || d.Outcome() == record.Succeeded || d.Phase() == record.Running && d.RanCommands()
	}
	barred := map[jobspec.Key]bool{}
	for _, d := range derived {
		if v := (version{d.Group, d.Tag}); failed[v] && !ran[v] {
			barred[d.Key()] = true
		}
	}
	return barred
}

// noteFalseStart keeps count of the attempts in a row that didn't get all their commands started.
func (g *Gang) noteFalseStart(r *record.Record, cause record.Cause, members []Member) {
	unstarted := len(members) == 0 || !g.RanCommands() || slices.ContainsFunc(members, func(m Member) bool {
		group := g.SpecGroup(m.SpecIndex)
		// An added member may fail to start in a gang that runs well.
		return m.Alloc != nil && (m.Alloc.Status == api.AllocClientStatusFailed || g.stageOf(m.Group) != "") && group != nil && group.Name == m.Group &&
			!slices.ContainsFunc(group.MainTasks(), func(task string) bool { return !m.Alloc.Tasks[task].Started.IsZero() })
	})
	switch {
	case cause == record.PlacementFailed:
		r.FailedStartScore += badLuck
	case cause == record.PreparationFailed, unstarted && (cause == record.MemberFailed || cause == record.RestartRequested):
		r.FailedStartScore += ownFault
	case !unstarted:
		r.FailedStartScore = 0
	}
	r.FailedStartIndex = g.LastSubmitted()
}
