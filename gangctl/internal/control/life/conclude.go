package life

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// concludeAttempt decides what follows an attempt whose members have all exited.
func (g *Gang) concludeAttempt() *Action {
	r, members := g.EditRecord(), g.Members()
	if complete, index := g.succeededAsWhole(members); complete && r.Current.Cause != record.JobspecChanged {
		return g.endAsSucceeded(index)
	}
	if crash := g.crashDuringRollback(members); crash != nil {
		return g.stopFor(crash)
	}
	cause, reason := g.finalCause(members)
	switch {
	case g.ReplacedByMove != "":
		return g.End(record.Cancelled, reason+g.killSummary(members))
	case cause != record.MemberFailed:
	case g.AwaitsGPUFault():
		return nil
	case g.failureIsFinal():
		return g.End(record.Failed, fmt.Sprintf("%s; %d of %d restarts were used", reason, r.Restarts, g.Spec().Options.MaxRestarts))
	}
	if action := g.endInPlaceOfRequeue(cause, reason, members); action != nil {
		return action
	}
	r.Reason = reason + g.killSummary(members)
	r.PreviousRoom, r.SuspectGPUs = g.roomToKeep(cause), nil
	if len(members) > 0 && !g.RanCommands() && cause != record.MemberFailed {
		// GANG_ATTEMPT and the list of attempts are about those that ran.
		r.Attempt, r.Current.Started = r.Attempt-1, time.Time{}
	}
	g.notePastAttempt(r)
	g.scoreFailedStart(r, cause, members)
	g.concludeMove(r, cause)
	last := r.Current
	switch {
	case cause == record.Resubmitted:
		r = g.newRecord()
		r.Paused = cmp.Or(g.Record.Paused, r.Paused)
	case g.jobspecChanged():
		r, last = g.recordForChangedJobspec(r), record.Attempt{Promise: last.Promise}
	case cause == record.MemberFailed:
		r.Restarts, r.SuspectGPUs = r.Restarts+1, suspectGPUs(members)
		g.backOff(r)
	case cause == record.PlacementFailed, cause == record.PreparationFailed:
		g.backOff(r)
	case cause == record.RestartRequested:
		g.backOffIfRepeated(r)
	}
	r.Phase, r.Current = record.Queued, record.Attempt{Cause: cause, Promise: last.Promise}
	if cause == record.Displaced && !last.Shrinking {
		// The members stay on record, since a lost node may yet return and report that they had finished.
		r.Current.HeldIndex, r.Current.LastAllocIndex, r.Current.Groups = last.HeldIndex, last.LastAllocIndex, last.Groups
		r.Current.HandOverUntil, r.Current.OwnHoldVersion = last.HandOverUntil, last.OwnHoldVersion
	}
	return &Action{CloseGates: g.gatedGroups(), Save: r}
}

// IsLastAttempt reports whether the run of a gang that is stopping will end with this attempt, as things stand. A lost
// node or a faulty GPU may yet come to light, and earn it another.
func (g *Gang) IsLastAttempt() bool {
	members := g.Members()
	cause, reason := g.finalCause(members)
	failsForGood := cause == record.MemberFailed && g.failureIsFinal()
	return g.Job.Stop || failsForGood || g.endInPlaceOfRequeue(cause, reason, members) != nil
}

// failureIsFinal reports whether a member's failure ends the run: no restart is left, and no changed jobspec is waiting to run.
func (g *Gang) failureIsFinal() bool { return g.outOfRestarts() && !g.jobspecChanged() }

func (g *Gang) outOfRestarts() bool {
	most := g.Spec().Options.MaxRestarts
	return most != jobspec.Unlimited && g.Record.Restarts >= most
}

// finalCause judges a failure again once all members have exited. A node is known to be lost, or a GPU to be
// faulty, only some time after the crash.
func (g *Gang) finalCause(members []Member) (record.Cause, string) {
	r, cause := g.Record, g.Record.Current.Cause
	// A resubmitted job is a new run, unless it says that it never runs twice.
	if cause == record.Resubmitted && refusesRerun(g.Job.Spec, r.Fingerprint, record.Failed) {
		cause = record.MemberFailed
	}
	for _, m := range members {
		if m.Alloc != nil && !m.Succeeded && cause == record.MemberFailed {
			if t := g.externalCause(m.Alloc); t != nil {
				return t.cause, t.text
			}
		}
	}
	return cause, r.Reason
}

// crashDuringRollback returns the failure of a command that began after its start had been given up, if
// the job may not be restarted. The rollback alone would run that command a second time.
func (g *Gang) crashDuringRollback(members []Member) *stopReason {
	cause := g.Record.Current.Cause
	if cause != record.PlacementFailed && cause != record.PreparationFailed || g.Spec().Options.MaxRestarts != 0 {
		return nil
	}
	for _, m := range members {
		if g.runsWithoutRelease(m) && m.Alloc.Status == api.AllocClientStatusFailed {
			if t := g.ownFailure(m.Alloc); t != nil && t.cause == record.MemberFailed {
				return t
			}
		}
	}
	return nil
}

// backOff delays the next start. The delay doubles with each failure or rollback in a row.
func (g *Gang) backOff(r *record.Record) {
	wait := g.Timing.RestartDelay
	for range min(r.BackoffCount, 30) {
		wait = min(2*wait, g.Timing.MaxRestartDelay)
	}
	r.BackoffCount++
	r.NotBefore = g.Now.Add(wait)
}

// backOffIfRepeated delays all but the first of the restarts that Nomad is asked for soon after a start. They
// might never end, since a template that lists the gang's own services changes with every attempt.
func (g *Gang) backOffIfRepeated(r *record.Record) {
	if r.BackoffCount == 0 || g.Now.Sub(g.Record.Current.Started) > g.Timing.StartTimeout {
		r.BackoffCount = 1
		return
	}
	g.backOff(r)
	r.Reason += `; if each start of the gang changes a template, give that change_mode = "noop" or "signal"`
}

// attemptEnd returns when an attempt has ended. That is now, unless its members exited long ago, as while no controller led.
func (g *Gang) attemptEnd(started time.Time) time.Time {
	end, members := started, g.Members()
	for _, m := range members {
		if m.Alloc == nil || m.Alloc.Live() || m.Alloc.Lost() {
			return g.Now
		}
		for _, name := range OwnTasks(m.Alloc) {
			task := m.Alloc.Tasks[name]
			finished := task.Finished
			if g.laterTask() == nil && !task.Started.IsZero() && task.Started.Before(started) {
				// The node's clock may be behind.
				finished = started.Add(finished.Sub(task.Started))
			}
			if finished.After(end) {
				end = finished
			}
		}
	}
	if end.Equal(started) || g.Now.Sub(end) < EventLag {
		return g.Now
	}
	return end
}

// notePastAttempt adds the current attempt to the record's PastAttempts, if it got past the gate.
func (g *Gang) notePastAttempt(r *record.Record) {
	const remembered = 10
	started := r.Current.Started
	if started.IsZero() {
		return
	}
	if g.Now.Sub(started) > 2*g.Timing.MaxRestartDelay {
		r.BackoffCount = 0
	}
	past := record.PastAttempt{Attempt: r.Attempt, Started: started, Ended: g.attemptEnd(started), Reason: fmt.Sprintf("%.500s", r.Reason)}
	r.PastAttempts = append(r.PastAttempts, past)
	for ; len(r.PastAttempts) > remembered; r.PastAttempts = r.PastAttempts[1:] {
		r.RanEarlier += r.PastAttempts[0].Ended.Sub(r.PastAttempts[0].Started)
	}
}
