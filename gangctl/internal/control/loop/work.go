package loop

import (
	"context"
	"errors"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/act"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// This file starts the work on one job, and takes its result in. A job has one piece of work at a time.

// beginWork marks a job as being worked on, and returns a copy of it for the worker.
func (c *core) beginWork(key jobspec.Key, work state.Work) *state.Job {
	j := c.jobs.edit(key)
	work.Since, j.Now = time.Now(), c.jobs.Now
	j.Work, j.Managed = &work, true
	return new(*j)
}

// startWork makes calls for a job, which must have no other work.
func (c *core) startWork(key jobspec.Key, work state.Work, calls func(context.Context, *state.Job) act.Result) {
	awaitJournal := journal.NoWait
	if work.Saves != nil {
		awaitJournal = c.journalAhead(key, work.Saves)
	}
	before := c.beginWork(key, work)
	c.workers.start(func(ctx context.Context) func() {
		awaitJournal(ctx)
		result := calls(ctx, before)
		return func() { c.finishWork(before, result) }
	})
}

// startAction carries out an action of a job's life.
func (c *core) startAction(key jobspec.Key, action *life.Action) {
	awaitJournal := journal.NoWait
	if action.DeleteRecord {
		awaitJournal = c.journalAhead(key, nil)
	}
	c.startWork(key, state.Work{Saves: action.Save}, func(ctx context.Context, j *state.Job) act.Result {
		awaitJournal(ctx)
		return c.actor.Do(ctx, j, action)
	})
}

// finishWork takes in what came of the work that began with a copy of the job, and returns the job to edit further.
func (c *core) finishWork(before *state.Job, result act.Result) *state.Job {
	for _, read := range result.Reads {
		c.jobs.mirror.ApplyRead(read)
	}
	j := c.jobs.edit(before.Key)
	rereading, searching := j.Work.Rereads, j.Work.FindsAdmitted
	if result.HasRecord {
		if !rereading && result.Record != nil {
			c.reportPhaseChange(j.Record, result.Record)
		}
		j.Record = result.Record
	}
	c.hooks.Wrote(time.Since(j.Work.Since))
	j.Work = nil
	switch {
	case result.Err != nil:
		c.noteFailure(j, before, result)
	case rereading:
		j.Failure = nil
	case !searching:
		j.Backoff = 0
	}
	// This starts a new memory if the record is of another attempt.
	c.jobs.refresh(j, time.Now())
	c.remember(j, result)
	return j
}

// noteFailure sets when to try again. A first conflict waits for nothing: somebody else was just quicker.
func (c *core) noteFailure(j, before *state.Job, result act.Result) {
	wait := j.Backoff
	j.Backoff = backoff.Longer(j.Backoff, minRetry, 2*maxRetry)
	if !errors.Is(result.Err, nomad.ErrConflict) && !errors.Is(result.Err, context.Canceled) {
		wait = j.Backoff
		c.log.Error("could not move a job along", "namespace", j.Key.Namespace, "job", j.Key.ID, "error", result.Err, "retry_in", wait)
	}
	j.Failure = &state.Failure{Err: result.Err, RetryAt: time.Now().Add(wait), Tried: before.Job, SaveInDoubt: result.SaveInDoubt}
	j.SearchedForAdmitted = false
}

// failNow notes an error that the loop has found itself, as if work had ended with it.
func (c *core) failNow(j *state.Job, err error) {
	c.noteFailure(j, j, act.Result{Err: err})
	c.jobs.wakeJobAt(j.Key, j.Failure.RetryAt)
}

// remember adds what was done to the memory of the job's attempt.
func (c *core) remember(j *state.Job, result act.Result) {
	for _, version := range result.Versions {
		if j.IsCurrentAdmission(version) && (j.Admitted == nil || version.Index > j.Admitted.Index) {
			j.Admitted = version
		}
	}
	if result.StageRegistered {
		j.Stages = j.Stages[1:]
	}
	if len(result.OpenedGates)+len(result.StopSent)+len(result.Signals) == 0 || !j.Managed {
		return
	}
	j.Memory = j.Clone()
	for _, group := range result.OpenedGates {
		j.OpenedGates[group] = true
	}
	for _, id := range result.StopSent {
		j.StopSent[id] = time.Now()
	}
	for signal, err := range result.Signals {
		j.Signalled[signal] = err == nil
		if err != nil {
			j.ResendAt = time.Now().Add(act.SignalPatience)
			c.log.Warn("could not signal a member", "namespace", j.Key.Namespace, "job", j.Key.ID, "error", err, "retry_in", act.SignalPatience)
		}
	}
}

// reportPhaseChange logs and counts a change of phase.
func (c *core) reportPhaseChange(old, r *record.Record) {
	if old != nil && old.Phase == r.Phase {
		return
	}
	word := string(r.Phase)
	switch r.Phase {
	case record.Running:
		since := r.Submitted
		if len(r.PastAttempts) > 0 {
			since = r.PastAttempts[len(r.PastAttempts)-1].Ended
		}
		c.hooks.Started(r.Current.Queue, r.Current.Started.Sub(since))
	case record.Stopping:
		c.hooks.Stopped(r.Current.Cause)
	case record.Done:
		word = string(r.Outcome)
		if old != nil && old.Phase == record.Running && r.Current.Cause == record.Idle {
			c.hooks.Stopped(record.Idle)
		}
	}
	c.log.Info("job is "+word, "namespace", r.Namespace, "job", r.ID, "attempt", r.Attempt, "reason", r.Reason)
}
