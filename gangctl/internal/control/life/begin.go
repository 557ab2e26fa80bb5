package life

import (
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// This file is about gang_begin and gang_paused, which keep a new run out of line.

// Begin returns the time before which a job that has a jobspec may not start, or zero. That is its gang_begin, unless
// a user has changed it.
func (g *Gang) Begin() time.Time {
	if g.Record != nil && g.Record.Overrides.Begin != nil {
		return *g.Record.Overrides.Begin
	}
	return g.Job.Spec.Options.Begin
}

// AwaitsBegin reports whether a job that has a jobspec waits for that time.
func (g *Gang) AwaitsBegin() bool {
	return g.Now.Before(g.Begin()) && g.Job.Spec.Kind != jobspec.Launcher && g.Phase() == record.Queued
}

// firstPause returns the pause with which a new run of the job begins, if any. It needs no record, so the job can't
// start before one is saved.
func (g *Gang) firstPause() record.Change {
	if g.Job == nil || g.Job.Spec == nil || !g.Job.Spec.Options.StartsPaused || g.Job.Spec.Kind == jobspec.Launcher {
		return record.Change{}
	}
	return record.Change{Time: g.Job.Submitted, Action: record.ActionPause, Detail: jobspec.PausedKey}
}

// CommandsFirstStarted returns when the first attempt of the job's own run began to run commands, or zero if none has.
func (g *Gang) CommandsFirstStarted() time.Time {
	switch r := g.Record; {
	case r == nil || r.Attempt == 0:
	case r.Later != nil:
		return r.Later.FirstStart
	case len(r.PastAttempts) > 0:
		return r.PastAttempts[0].Started
	case g.Job == nil || g.Job.Spec == nil || g.RanCommands():
		return r.Current.Started
	}
	return time.Time{}
}

// TaskStarted is CommandsFirstStarted for the task that a derived job has now.
func (d DerivedJob) TaskStarted() time.Time {
	if later := d.laterTask(); later != nil {
		return later.Since
	}
	return d.CommandsFirstStarted()
}
