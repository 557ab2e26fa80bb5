package life

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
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
	case g.Record != nil && g.Record.Spec != spec.Fingerprint:
		return &Action{Save: g.restarted(g.Record)}
	case g.Record == nil && g.Earlier != nil && refusesRerun(spec, g.Earlier.Spec, g.Earlier.Outcome):
		action := g.End(g.Earlier.Outcome, `it has run before, and gang_rerun is "never"`)
		action.Save.Ended, action.Save.Current.ExitCode = g.Earlier.Ended, g.Earlier.ExitCode
		if g.Earlier.Reason != "" {
			action.Save.Reason += "; " + g.Earlier.Reason
		}
		return action
	}
	if complete, _ := g.complete(g.Members()); complete {
		return g.succeed(g.lastSubmitted())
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
	r.Attempt, r.Past, r.Former = old.Attempt, old.Past, old.Former
	return r
}

func refusesRerun(spec *jobspec.Spec, ran string, outcome report.State) bool {
	return spec.Options.NeverRerun && spec.Fingerprint == ran && outcome != report.Cancelled
}

// Admissible reports whether the job waits, with nothing left of an earlier attempt.
func (g *Gang) Admissible() bool {
	return g.Phase() == record.Queued && g.Job.Form == jobspec.Held && !g.Job.Stop && !g.Lingers()
}

// Lingers reports whether an allocation of the job still holds its resources.
func (g *Gang) Lingers() bool {
	for _, alloc := range g.Allocs {
		if alloc.Live() && (!alloc.Lost() || g.awaitsNode(alloc)) && !g.HandsOver(alloc) {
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
	r := g.Edit()
	plan := jobspec.Plan{Token: hex.EncodeToString(sum[:12]), Attempt: r.Attempt + 1, Previous: g.previousOfSolo()}
	if !g.Job.Spec.Solo() {
		// An earlier admission of the same held job may yet arrive, and its gates know its secret.
		plan.Secret = rand.Text()
		if r.Current.Token == plan.Token {
			plan.Secret = cmp.Or(r.Current.Secret, plan.Secret)
		}
	}
	return plan
}

// Admit starts an attempt with the first of its plans. The others belong in Memory.Stages.
func (g *Gang) Admit(plan jobspec.Plan, queue string) *Action {
	r, spec := g.Edit(), g.Job.Spec
	r.Phase = record.Starting
	r.Current = record.Attempt{
		Token: plan.Token, HeldIndex: g.Job.Index, LastAlloc: g.lastAlloc(), Queue: queue, Admitted: g.Now, Gated: !spec.Solo(),
		Secret: plan.Secret, HandOverUntil: r.Current.HandOverUntil,
	}
	return &Action{Save: r, Register: func() ([]byte, error) { return spec.Admit(plan) }}
}

// lastAlloc is the index of the newest allocation that is not of the coming attempt. It can be
// later than the held job's: Nomad may finish placing an admitted version after the next has come.
func (g *Gang) lastAlloc() uint64 {
	switch {
	case g.Record != nil && g.Record.Current.HeldIndex == g.Job.Index:
		// The same job was admitted before, and what has been placed since may be of that.
		return g.Record.Current.LastAlloc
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
	return !g.SiblingsStall && (g.Record == nil || g.Record.FalseStarts < ownFault || max(g.lastSubmitted(), g.ParentSubmitted) > g.Record.FalseStartIndex)
}

// ShareFalseStarts keeps all of a group's parts from preempting once one of them may not, unless another
// has run. They would each stop somebody in vain.
func (g *Gang) ShareFalseStarts(parts []Part) {
	type version struct{ group, tag string }
	stalled, ran := map[version]bool{}, map[version]bool{}
	for _, p := range parts {
		p.SiblingsStall, p.ParentSubmitted = false, g.lastSubmitted()
		if p.Job == nil {
			continue
		}
		v := version{p.Group, p.Tag}
		stalled[v] = stalled[v] || !p.MayPreempt()
		ran[v] = ran[v] || p.Outcome() == report.Succeeded || p.Phase() == record.Running && p.RanCommands()
	}
	for _, p := range parts {
		p.SiblingsStall = stalled[version{p.Group, p.Tag}] && !ran[version{p.Group, p.Tag}]
	}
}

// noteFalseStart keeps count of the attempts in a row that didn't get all their commands started.
func (g *Gang) noteFalseStart(r *record.Record, cause record.Cause, members []Member) {
	unstarted := len(members) == 0 || !g.RanCommands() || slices.ContainsFunc(members, func(m Member) bool {
		group := g.SpecGroup(m.From)
		// An added member may fail to start in a gang that runs well.
		return m.Alloc != nil && (m.Alloc.Status == api.AllocClientStatusFailed || g.stageOf(m.Group) != "") && group != nil && group.Name == m.Group &&
			!slices.ContainsFunc(group.MainTasks(), func(task string) bool { return !m.Alloc.Tasks[task].Started.IsZero() })
	})
	switch {
	case cause == record.Setback:
		r.FalseStarts += badLuck
	case cause == record.Stalled, unstarted && (cause == record.Failure || cause == record.Restarted):
		r.FalseStarts += ownFault
	case !unstarted:
		r.FalseStarts = 0
	}
	r.FalseStartIndex = g.lastSubmitted()
}
