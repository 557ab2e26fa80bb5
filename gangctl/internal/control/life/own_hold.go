package life

import (
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// This file tells the held form that the controller registers during an attempt from a user's submission of the same
// jobspec. The two look alike in Nomad, but only the user's asks for a new run if it comes after the members have ended.

// expectOwnHold notes in a record that the job's next version may be the controller's held form.
func (g *Gang) expectOwnHold(r *record.Record) {
	if g.Job != nil && g.Job.Form == jobspec.Admitted {
		r.Current.OwnHoldVersion = g.Job.Version + 1
	}
}

// holdDuringAttempt registers the held form of an admitted job, once the record expects that.
func (g *Gang) holdDuringAttempt() *Action {
	action := g.hold(false)
	if g.Record.Current.OwnHoldVersion != g.Job.Version+1 {
		action.Save = g.EditRecord()
		g.expectOwnHold(action.Save)
	}
	return action
}

// submittedAfter reports whether a user has submitted the held job after a Raft index.
func (g *Gang) submittedAfter(index uint64) bool {
	// The same jobspec over the controller's version makes no new one.
	return g.LastSubmitted() > index && (!g.isOwnHold() || g.Resubmitted > g.Job.Index)
}

// isOwnHold reports whether the job's latest version may be the controller's held form. In doubt it is, since
// finished work must not run again unasked.
func (g *Gang) isOwnHold() bool {
	job, r := g.Job, g.Record
	ranSpec := job.Spec.Fingerprint == r.Fingerprint || g.Admitted != nil && job.Spec.Fingerprint == g.Admitted.Spec.Fingerprint
	byUser := g.Directory.IsUser(job.Accessor) && !g.mayBeByOlderController(job)
	if job.Form != jobspec.Held || !ranSpec || byUser {
		return false
	}
	switch {
	case job.Version == 0 && job.CreateIndex > r.Current.HeldIndex:
		// Nomad collected the job in mid-run, and the controller has registered it anew.
		return true
	case r.Run == "" && r.Phase != record.Running:
		// An older release has stopped the attempt, and didn't note its version.
		return true
	}
	return job.Version == r.Current.OwnHoldVersion
}
