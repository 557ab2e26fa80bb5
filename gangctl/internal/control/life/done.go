package life

import (
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// End ends the run with an outcome. Whatever still runs is then stopped with the job.
func (g *Gang) End(outcome record.Outcome, reason string) *Action {
	r := g.EditRecord()
	r.Reason = reason
	if r.Phase == record.Split && g.Job.Spec.Service() {
		g.adoptJobspec(r)
	} else if r.Phase != record.Split {
		g.notePastAttempt(r)
	}
	if r.Phase == record.Split && outcome != record.Succeeded {
		r.DerivedJobs.SucceededIndexes = g.succeededIndexes(r)
	}
	r.Phase, r.Outcome = record.Done, outcome
	r.Ended, r.EndIndex = g.Now, g.LastSubmitted()
	r.PreviousRoom, r.Move, r.Recreating = nil, nil, false
	r.Paused, r.Announced = record.Change{}, record.Change{}
	r.Current.Token, r.Current.Secret = "", ""
	r.Current.Gated, r.Current.Growing = false, nil
	if outcome != record.Failed {
		r.Current.ExitCode, r.Current.Signal, r.Current.EndCause = 0, 0, ""
	}
	return &Action{CloseGates: g.gatedGroups(), Save: r}
}

// EndBy is End for a run that something other than its own exit or a user has ended.
func (g *Gang) EndBy(cause record.EndCause, outcome record.Outcome, reason string) *Action {
	action := g.End(outcome, reason)
	action.Save.Current.EndCause = cause
	return action
}

func (g *Gang) endAsCancelled() *Action {
	action := g.End(record.Cancelled, g.CancelReason())
	g.recordCancel(action.Save)
	return action
}

// endAsSucceeded ends a run whose last member ended at a Raft index.
func (g *Gang) endAsSucceeded(index uint64) *Action {
	action := g.End(record.Succeeded, "")
	// A change in place that came just before the end asks for no new run. A scaled job passes for the admitted one, but never ran.
	// The controller's own version with the change may come after the end.
	inTime := g.Job.Index <= index || g.IsCurrentAdmission(g.Job) || g.isOwnHold()
	if submitted := g.Job.Spec; submitted.Fingerprint != g.Record.Fingerprint && inTime && g.Admitted != nil &&
		!g.Admitted.Scaled && g.Admitted.Spec.CanUpdateInPlaceTo(submitted) && !g.bringsOthersCode(g.Job) {
		g.adoptJobspec(action.Save)
	}
	if g.IsCurrentAdmission(g.Job) && !g.Job.Stop {
		// The job stays as it is, and Nomad shows it as complete.
		action.Save.Current.Token = g.Record.Current.Token
	} else if index > 0 && !g.Job.Stop {
		// The user's last submission may have come after the end, and then asks for a new run.
		action.Save.EndIndex = index
		if g.isOwnHold() {
			action.Save.EndIndex = max(index, g.Job.Index)
		}
	}
	return action
}

// nextWhenDone stops a job whose run has ended, or begins a new run if the job has been submitted again.
func (g *Gang) nextWhenDone() *Action {
	r := g.Record
	switch {
	case g.Job.Stop && r.Current.Token != "":
		// If the user starts the job again, that version must not be taken for ours.
		r = g.EditRecord()
		r.Current.Token = ""
		return &Action{Save: r}
	case g.Job.Stop, g.IsCurrentAdmission(g.Job) && !g.Job.Mark.PlacementBlocked && len(g.stayingAllocs()) == 0:
		return nil
	case g.IsCurrentAdmission(g.Job):
	case g.LastSubmitted() <= r.EndIndex && (g.Job.Form == jobspec.Admitted || !g.jobspecChanged()):
	case !refusesRerun(g.Job.Spec, r.Fingerprint, r.Outcome):
		return &Action{Save: g.newRecord()}
	}
	// A held job would stay pending for ever, and never be collected.
	action := g.hold(true)
	action.IfRefused = &Action{StopJob: true}
	return action
}

// StopUnheld records that a job is to be stopped for taking GPUs without the hold. The caller must stop the
// job before it calls Next again.
func (g *Gang) StopUnheld() *Action {
	action := g.End(record.Cancelled, "it took GPUs without the hold, which this cluster doesn't allow: "+
		"add the hold, or submit it through the proxy or with gangctl run")
	action.Save.Unheld = true
	return action
}

// ExpectedRecord returns the record as a controller would leave it for a run that has ended, or has been
// asked for again, and otherwise the record as it is. It is for showing a job while no controller leads.
func (g *Gang) ExpectedRecord() *record.Record {
	if g.Record == nil || g.Job == nil {
		return g.Record
	}
	switch a := g.Next(); {
	case a == nil:
	case a.DeleteRecord, g.Job.CreateIndex != g.Record.CreateIndex:
		return nil
	case a.Save != nil && (a.Save.Phase == record.Done) != (g.Phase() == record.Done):
		return a.Save
	}
	return g.Record
}
