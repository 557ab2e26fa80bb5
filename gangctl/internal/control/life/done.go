package life

import (
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// End ends the run. Whatever is still running is then stopped with the job.
func (g *Gang) End(outcome report.State, reason string) *Action {
	r := g.Edit()
	r.Reason = reason
	if r.Phase == record.Split && g.Job.Spec.Service() {
		r.Spec = g.Job.Spec.Fingerprint
	} else if r.Phase != record.Split {
		g.closeAttempt(r)
	}
	r.Phase, r.Outcome, r.Ended, r.EndIndex = record.Done, outcome, g.Now, g.lastSubmitted()
	r.Former, r.Reviving = nil, false
	r.Current.Token, r.Current.Secret, r.Current.Gated, r.Current.Growing = "", "", false, nil
	if outcome != report.Failed {
		r.Current.ExitCode = 0
	}
	return &Action{CloseGates: g.gates(), Save: r}
}

func (g *Gang) cancelled() *Action { return g.End(report.Cancelled, "the job was stopped") }

// succeed ends a run whose last member ended at an index.
func (g *Gang) succeed(index uint64) *Action {
	action := g.End(report.Succeeded, "")
	// A change in place that came just before the end asks for no new run.
	if submitted := g.Job.Spec; submitted.Fingerprint != g.Record.Spec && g.Job.Index <= index && g.Admitted != nil &&
		g.Admitted.Spec.DiffersInPlace(submitted) {
		action.Save.Spec = submitted.Fingerprint
	}
	if g.Ours(g.Job) && !g.Job.Stop {
		// The job stays as it is, and Nomad shows it as complete.
		action.Save.Current.Token = g.Record.Current.Token
	} else if index > 0 && !g.Job.Stop {
		// The user's last submission may have come after the end, and then asks for a new run.
		action.Save.EndIndex = index
	}
	return action
}

func (g *Gang) done() *Action {
	r := g.Record
	switch {
	case g.Job.Stop && r.Current.Token != "":
		// If the user starts the job again, that version must not be taken for ours.
		r = g.Edit()
		r.Current.Token = ""
		return &Action{Save: r}
	case g.Job.Stop, g.Ours(g.Job) && !g.Job.Mark.Closed && len(g.staying()) == 0:
		return nil
	case g.Ours(g.Job):
	case g.lastSubmitted() <= r.EndIndex && (g.Job.Form == jobspec.Admitted || !g.changed()):
	case !refusesRerun(g.Job.Spec, r.Spec, r.Outcome):
		return &Action{Save: g.fresh()}
	}
	// A held job would stay pending for ever, and never be collected.
	action := g.hold(true)
	action.IfRefused = &Action{StopJob: true}
	return action
}

// Evict records that a job is to be stopped for taking GPUs without the hold. The job must have
// been stopped by the time that Next is called again.
func (g *Gang) Evict() *Action {
	action := g.End(report.Cancelled, "it took GPUs without the hold, which this cluster doesn't allow: "+
		"add the hold, or submit it with gangctl run")
	action.Save.Unheld = true
	return action
}

// Foresee edits the record as a controller would for a run that has ended, or been asked for again.
// It is for showing a job while none leads.
func (g *Gang) Foresee() {
	if g.Record == nil || g.Job == nil {
		return
	}
	switch a := g.Next(); {
	case a == nil:
	case a.Forget, g.Job.CreateIndex != g.Record.CreateIndex:
		g.Record = nil
	case a.Save != nil && (a.Save.Phase == record.Done) != (g.Phase() == record.Done):
		g.Record = a.Save
	}
}
