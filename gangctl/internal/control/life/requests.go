package life

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// This file is about what users ask of a run: to pause, resume, requeue and cancel it.

// ParentRequests is what users have asked of a derived job's parent.
type ParentRequests struct {
	// Pause is the one in force, if any. Resume and Requeue are the last of their kind.
	Pause, Resume, Requeue record.Change
	// RequeueIndex is the Raft index of the requeue.
	RequeueIndex uint64
}

// requestsForDerived returns nil unless the record is a parent's.
func requestsForDerived(r *record.Record) *ParentRequests {
	if r == nil || r.DerivedJobs == nil {
		return nil
	}
	requests := &ParentRequests{Pause: r.Paused, RequeueIndex: r.DerivedJobs.RequeueIndex}
	for _, change := range r.Changes {
		switch change.Action {
		case record.ActionResume:
			requests.Resume = change
		case record.ActionRequeue:
			requests.Requeue = change
		}
	}
	return requests
}

// Paused reports whether the job, or its parent, is to stay out of line.
func (g *Gang) Paused() bool { return g.pause().Action != "" }

func (g *Gang) pause() record.Change {
	switch {
	case g.AskedOfParent != nil:
		return g.AskedOfParent.Pause
	case g.Record != nil:
		return g.Record.Paused
	}
	return g.firstPause()
}

// lagsParentPause reports whether a derived job's record has yet to show its parent's pause, or the end of that. A
// controller that can't read the parent's record would start a derived job whose own record let it.
func (g *Gang) lagsParentPause() bool {
	return g.AskedOfParent != nil && g.Phase() != record.Done && g.Paused() != g.Record.IsPaused()
}

// PauseReason says who has paused a job that is Paused.
func (g *Gang) PauseReason() string {
	if g.pause().Detail == jobspec.PausedKey {
		return "it was submitted paused"
	}
	return "it was paused" + g.pause().By()
}

// InAttempt reports whether the gang starts or runs.
func (g *Gang) InAttempt() bool { return g.Phase() == record.Starting || g.Phase() == record.Running }

// Pause returns the record of a job that stays out of line, and whose attempt is stopped.
func (g *Gang) Pause(change record.Change) *record.Record {
	r := g.EditRecord()
	if g.Phase() == record.Running {
		r = g.Stop(record.Paused, "it was paused"+change.By()).Save
	} else if note := "; meanwhile it was paused"; g.StopsForMove() && !strings.Contains(r.Reason, note) {
		r.Reason += note + change.By()
	}
	r.AddChange(change)
	r.Paused = change
	return r
}

// Resume returns the record of a job that is in line again, with all of its tasks.
func (g *Gang) Resume(change record.Change) *record.Record {
	r := g.EditRecord()
	r.AddChange(change)
	r.Paused, r.Tasks.Paused = record.Change{}, nil
	return r
}

// Requeue returns the record of a gang that is InAttempt, and goes back in line. For a parent, those of its derived
// jobs do that were placed until a Raft index.
func (g *Gang) Requeue(change record.Change, index uint64) *record.Record {
	r := g.EditRecord()
	if g.Phase() == record.Split {
		r.DerivedJobs.RequeueIndex = index
	} else {
		r = g.Stop(record.Requeued, "it was requeued"+change.By()).Save
	}
	r.AddChange(change)
	return r
}

// mustRunAgain reports whether a user has requeued the stopping attempt of a Slurm job. However that ends, it isn't the
// job's end: a script that has saved its work requeues itself, and then exits with 0 before any signal can reach it.
func (g *Gang) mustRunAgain() bool {
	r := g.Record
	if r == nil || r.Phase != record.Stopping || r.Current.Cause != record.Requeued || g.Spec().Slurm == nil {
		return false
	}
	// A reservation can requeue a job too.
	return slices.ContainsFunc(r.Changes, func(c record.Change) bool {
		return c.Action == record.ActionRequeue && !c.Time.Before(r.Current.Started)
	})
}

// stopIfAsked stops the attempt of a job that is paused, or whose parent was requeued.
func (g *Gang) stopIfAsked([]Member) *Action {
	if g.Paused() {
		return g.Stop(record.Paused, g.PauseReason())
	}
	if allocs := g.AttemptAllocs(); g.AskedOfParent != nil && len(allocs) > 0 && allocs[0].CreateIndex <= g.AskedOfParent.RequeueIndex {
		return g.Stop(record.Requeued, "it was requeued"+g.AskedOfParent.Requeue.By())
	}
	return nil
}

// Announce returns the record of a job that a user is about to stop or scale in Nomad, which won't say who did.
func (g *Gang) Announce(change record.Change) *record.Record {
	r := g.EditRecord()
	r.Announced = change
	return r
}

// announced returns the stop or the scaling that has happened to the job. Its user is known if it was announced.
func (g *Gang) announced(action string) record.Change {
	// An announcement that nothing has followed by then has come to nothing.
	const followsWithin = time.Minute
	unknown := record.Change{Time: g.Now, Action: action}
	if g.Record == nil || g.Record.Announced.Action != action {
		return unknown
	}
	// Both set the job's time of submission, which tells a controller that sees them late. A purge doesn't.
	announced, dated := g.Record.Announced, g.Job.Stop || action == record.ActionScale
	if g.Now.Sub(announced.Time) < followsWithin || dated && g.Job.Submitted.Sub(announced.Time).Abs() < followsWithin {
		return announced
	}
	return unknown
}

// canceller returns the stop of a job that was stopped or purged.
func (g *Gang) canceller() record.Change { return g.announced(record.ActionCancel) }

// CancelReason says who has stopped the job and why, as far as that is known.
func (g *Gang) CancelReason() string {
	change := g.canceller()
	return strings.TrimSuffix("the job was stopped"+change.By()+": "+change.Detail, ": ")
}

// nextForLauncher is all of the life of a periodic or parameterized job. That has a record only to say who has
// cancelled it, until it is submitted again.
func (g *Gang) nextForLauncher() *Action {
	switch r := g.Record; {
	case r == nil:
	case g.Job.Stop && r.Phase != record.Done:
		return g.endAsCancelled()
	case !g.Job.Stop && (r.Phase == record.Done || g.Job.Submitted.After(r.Announced.Time)):
		return &Action{DeleteRecord: true}
	}
	return nil
}

// recordCancel adds the job's stop to a record. A derived job is mostly stopped by its parent, which is no user's change.
func (g *Gang) recordCancel(r *record.Record) {
	if change := g.canceller(); change.User != "" || !r.Derived {
		r.AddChange(change)
	}
}

// RunTime returns the time for which the job's own attempts have run, together.
func (g *Gang) RunTime() time.Duration {
	r := g.Record
	if r == nil || r.DerivedJobs != nil {
		return 0
	}
	total, counted := r.RanEarlier, false
	for _, past := range r.PastAttempts {
		total += past.Ended.Sub(past.Started)
		counted = past.Started.Equal(r.Current.Started)
	}
	if !counted && !r.Current.Started.IsZero() && g.RanCommands() {
		total += max(0, cmp.Or(r.Ended, g.Now).Sub(r.Current.Started))
	}
	return total
}
