package life

import (
	"cmp"
	"time"

	"caravan/gangctl/internal/control/record"
)

// This file is about what users ask of a run: to pause, resume, requeue and cancel it.

// Paused reports whether the job, or its parent, is to stay out of line.
func (g *Gang) Paused() bool { return g.pause().Action != "" }

func (g *Gang) pause() record.Change {
	if g.Record.IsPaused() {
		return g.Record.Paused
	}
	return g.ParentPause
}

// PauseReason says who has paused a job that is Paused.
func (g *Gang) PauseReason() string { return "it was paused" + g.pause().By() }

// InAttempt reports whether the gang starts or runs.
func (g *Gang) InAttempt() bool { return g.Phase() == record.Starting || g.Phase() == record.Running }

// Pause returns the record of a job that stays out of line, and whose attempt is stopped.
func (g *Gang) Pause(change record.Change) *record.Record {
	r := g.EditRecord()
	if g.Phase() == record.Running {
		r = g.Stop(record.Paused, "it was paused"+change.By()).Save
	}
	r.AddChange(change)
	r.Paused = change
	return r
}

// Resume returns the record of a job that is in line again.
func (g *Gang) Resume(change record.Change) *record.Record {
	r := g.EditRecord()
	r.AddChange(change)
	r.Paused = record.Change{}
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

// stopIfAsked stops the attempt of a job that is paused, or whose parent was requeued.
func (g *Gang) stopIfAsked([]Member) *Action {
	if g.Paused() {
		return g.Stop(record.Paused, g.PauseReason())
	}
	if allocs := g.AttemptAllocs(); len(allocs) > 0 && allocs[0].CreateIndex <= g.ParentRequeueIndex {
		return g.Stop(record.Requeued, "it was requeued"+g.ParentRequeue.By())
	}
	return nil
}

// AnnounceCancel returns the record of a job that a user is about to stop in Nomad, which won't say who did.
func (g *Gang) AnnounceCancel(change record.Change) *record.Record {
	r := g.EditRecord()
	r.Cancelling = change
	return r
}

// canceller returns the stop of a job that was stopped or purged. Its user is known if the stop was announced.
func (g *Gang) canceller() record.Change {
	// An announcement that no stop has followed by then has come to nothing.
	const stopFollowsWithin = time.Minute
	unknown := record.Change{Time: g.Now, Action: record.ActionCancel}
	if g.Record == nil || g.Record.Cancelling.Action == "" {
		return unknown
	}
	// A stop sets the job's time of submission, which tells a controller that sees it late.
	announced := g.Record.Cancelling
	if g.Now.Sub(announced.Time) < stopFollowsWithin || g.Job.Stop && g.Job.Submitted.Sub(announced.Time).Abs() < stopFollowsWithin {
		return announced
	}
	return unknown
}

// CancelReason says who has stopped the job, as far as that is known.
func (g *Gang) CancelReason() string { return "the job was stopped" + g.canceller().By() }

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
