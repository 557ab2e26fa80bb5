package life

import (
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Stop ends the attempt. What comes of that is decided once every member has exited.
func (g *Gang) Stop(cause record.Cause, reason string) *Action {
	r := g.EditRecord()
	r.Phase, r.Reason, r.Current.Cause, r.Current.Growing = record.Stopping, reason, cause, nil
	r.Current.StopAt, r.Current.HandOverUntil = time.Time{}, time.Time{}
	if !r.Current.Shrinking {
		r.Current.GraceSignal = ""
	}
	if cause == record.Preempted && g.Record.Phase == record.Running && g.RanCommands() {
		g.grantGrace(r)
	}
	return &Action{Save: r}
}

func (g *Gang) stopFor(t *trouble) *Action {
	action := g.Stop(t.cause, t.reason)
	action.Save.Current.ExitCode = t.exitCode
	if t.cause == record.MemberFailed {
		action.Save.Current.GPUFaultDeadline = g.Now.Add(faultReportedWithin)
	}
	return action
}

// stopping holds the job before it stops the members. The job itself is never stopped on the way
// back to the queue, so no crash can lose it.
func (g *Gang) stopping() *Action {
	// Nomad may place the only member just as its start is given up, and it may then finish.
	if action := g.adoptSolo(); action != nil {
		action.Save.Phase, action.Save.Reason = record.Stopping, g.Record.Reason
		return action
	}
	if g.Job.Stop {
		return g.cancelled()
	}
	if g.Job.Form == jobspec.Admitted {
		// The held form lacks added groups, so Nomad would stop their members before they have saved.
		if slices.ContainsFunc(g.Job.Mark.Groups, func(group jobspec.MarkedGroup) bool { return group.Added && group.Count > 0 }) {
			if action, wait := g.grace(g.staying()); wait {
				return action
			}
		}
		action := g.hold(false)
		if g.Record.Current.Cause != record.Preempted {
			// The survivors of a broken gang must not run on. Nomad's replacements don't pass the gate.
			action.IfRefused = g.stop(g.stayingMembers())
		}
		return action
	}
	if action, wait := g.grace(g.staying()); wait {
		return action
	}
	if action := g.stopAll(); action != nil || g.HoldsResources() || !g.Settled {
		return action
	}
	return g.conclude()
}

// staying returns the live allocations that Nomad isn't stopping.
func (g *Gang) staying() []*nomad.Alloc {
	var staying []*nomad.Alloc
	for _, alloc := range g.Allocs {
		if alloc.Live() && !alloc.Leaving && !g.HandsOverDisk(alloc) {
			staying = append(staying, alloc)
		}
	}
	return staying
}

func (g *Gang) stayingMembers() []*nomad.Alloc {
	members := g.Members()
	return slices.DeleteFunc(g.staying(), func(a *nomad.Alloc) bool {
		return !slices.ContainsFunc(members, func(m Member) bool { return m.Alloc == a })
	})
}

func (g *Gang) stopAll() *Action { return g.stop(g.staying()) }

// stop returns nil if each of the allocations has been sent its stop.
func (g *Gang) stop(allocs []*nomad.Alloc) *Action {
	if due := slices.DeleteFunc(allocs, func(a *nomad.Alloc) bool { return g.StopSent[a.ID] }); len(due) > 0 {
		return &Action{StopAllocs: due}
	}
	return nil
}

func (g *Gang) outOfRestarts() bool {
	most := g.Spec().Options.MaxRestarts
	return most != jobspec.Unlimited && g.Record.Restarts >= most
}

// finalCause looks at a failure again: a node is known to be lost, or a GPU to be faulty, only some
// time after the crash.
func (g *Gang) finalCause(members []Member) (record.Cause, string) {
	r := g.Record
	// A resubmitted job is a new run, unless it says that it never runs twice.
	if r.Current.Cause == record.Resubmitted && refusesRerun(g.Job.Spec, r.Fingerprint, record.Failed) {
		return record.MemberFailed, r.Reason
	}
	for _, m := range members {
		if m.Alloc != nil && !m.Succeeded && r.Current.Cause == record.MemberFailed {
			if t := g.misfortune(m.Alloc); t != nil {
				return t.cause, t.reason
			}
		}
	}
	return r.Current.Cause, r.Reason
}

// crashDuringRollback returns the failure of a command that began after its start had been given up, if
// the job may not be restarted. The rollback alone would run that command a second time.
func (g *Gang) crashDuringRollback(members []Member) *trouble {
	cause := g.Record.Current.Cause
	if cause != record.PlacementFailed && cause != record.PreparationFailed || g.Spec().Options.MaxRestarts != 0 {
		return nil
	}
	for _, m := range members {
		if g.runsUnreleased(m) && m.Alloc.Status == api.AllocClientStatusFailed {
			if t := g.failure(m.Alloc); t != nil && t.cause == record.MemberFailed {
				return t
			}
		}
	}
	return nil
}

// conclude decides what follows an attempt whose members have all exited.
func (g *Gang) conclude() *Action {
	r, members := g.EditRecord(), g.Members()
	if complete, _ := g.complete(members); complete && r.Current.Cause != record.JobspecChanged {
		return g.succeed(g.LastSubmitted())
	}
	if crash := g.crashDuringRollback(members); crash != nil {
		return g.stopFor(crash)
	}
	cause, reason := g.finalCause(members)
	switch {
	case cause != record.MemberFailed:
	case g.AwaitsGPUFault():
		return nil
	case g.outOfRestarts() && !g.changed():
		return g.End(record.Failed, fmt.Sprintf("%s; %d of %d restarts were used", reason, r.Restarts, g.Spec().Options.MaxRestarts))
	}
	r.Reason, r.PreviousRoom, r.SuspectGPUs = reason+g.killings(members), g.former(cause), nil
	if len(members) > 0 && !g.RanCommands() && cause != record.MemberFailed {
		// GANG_ATTEMPT and the list of attempts are about those that ran.
		r.Attempt, r.Current.Started = r.Attempt-1, time.Time{}
	}
	g.closeAttempt(r)
	g.noteFalseStart(r, cause, members)
	last := r.Current
	switch {
	case cause == record.Resubmitted:
		r = g.fresh()
	case g.changed():
		r, last = g.restarted(r), record.Attempt{}
	case cause == record.MemberFailed:
		r.Restarts, r.SuspectGPUs = r.Restarts+1, suspects(members)
		g.backOff(r)
	case cause == record.PlacementFailed, cause == record.PreparationFailed:
		g.backOff(r)
	case cause == record.RestartRequested:
		g.backOffIfRepeated(r)
	}
	r.Phase, r.Current = record.Queued, record.Attempt{Cause: cause, Promise: last.Promise}
	if cause == record.Displaced && !last.Shrinking {
		// A lost node may yet return with word that its members had finished.
		r.Current.HeldIndex, r.Current.LastAllocIndex, r.Current.Groups = last.HeldIndex, last.LastAllocIndex, last.Groups
		r.Current.HandOverUntil = last.HandOverUntil
	}
	return &Action{CloseGates: g.gates(), Save: r}
}

// backOff delays the next start, twice as long with each mishap in a row.
func (g *Gang) backOff(r *record.Record) {
	wait := g.Timing.RestartDelay
	for range min(r.BackoffCount, 30) {
		wait = min(2*wait, g.Timing.MaxRestartDelay)
	}
	r.BackoffCount, r.NotBefore = r.BackoffCount+1, g.Now.Add(wait)
}

// backOffIfRepeated delays all but the first of the restarts that Nomad is asked for soon after a start.
// A template that lists the gang's own services changes with every attempt.
func (g *Gang) backOffIfRepeated(r *record.Record) {
	if r.BackoffCount == 0 || g.Now.Sub(g.Record.Current.Started) > g.Timing.StartTimeout {
		r.BackoffCount = 1
		return
	}
	g.backOff(r)
	r.Reason += `; if each start of the gang changes a template, give that change_mode = "noop" or "signal"`
}

// closeAttempt notes an attempt that got past the gate.
func (g *Gang) closeAttempt(r *record.Record) {
	const remembered = 10
	started := r.Current.Started
	if started.IsZero() {
		return
	}
	if g.Now.Sub(started) > 2*g.Timing.MaxRestartDelay {
		r.BackoffCount = 0
	}
	r.PastAttempts = append(r.PastAttempts, record.PastAttempt{Attempt: r.Attempt, Started: started, Ended: g.Now, Reason: fmt.Sprintf("%.500s", r.Reason)})
	r.PastAttempts = r.PastAttempts[max(0, len(r.PastAttempts)-remembered):]
}

// gates names the groups that may have a gate variable.
func (g *Gang) gates() []string {
	if g.Record == nil || !g.Record.Current.Gated {
		return nil
	}
	var groups []string
	for _, group := range g.Record.Current.Groups {
		groups = append(groups, group.Name)
	}
	return groups
}
