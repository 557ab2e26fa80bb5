package life

import (
	"time"

	"caravan/gangctl/internal/control/record"
)

// EventLag is how long to wait for the events about a job or a member that a read has found gone.
// They say how it ended, and can be seconds behind the read when many jobs end at once.
const EventLag = 10 * time.Second

// MissesJobOrMember reports whether Nomad no longer has the job of an attempt, or one of its members, and no
// event has said what became of it.
func (g *Gang) MissesJobOrMember() bool {
	switch r := g.Record; {
	case r == nil || r.Phase == record.Done || r.Phase == record.Split || r.Phase == record.Queued:
		return false
	case g.Job == nil || g.Job.CreateIndex != r.CreateIndex:
		return !g.sawRemoval()
	case g.Job.Spec == nil || r.Phase != record.Running:
		return false
	}
	stored := 0
	for _, group := range g.Record.Current.Groups {
		stored += len(group.Members)
	}
	return len(g.AttemptAllocs()) < stored
}

// sawRemoval reports whether an event has told of the removal of the record's job.
func (g *Gang) sawRemoval() bool {
	return g.Removal != nil && g.Removal.Job.CreateIndex == g.Record.CreateIndex && g.Removal.Job.Spec != nil
}

// awaitsEvents reports whether the events about what is missing may still arrive.
func (g *Gang) awaitsEvents() bool { return g.Now.Before(g.MissingSince.Add(EventLag)) }

// HasStoredEnding reports whether the endings have that of the record's job, or of a later job with its ID. The
// record has then been left behind by a write that arrived late.
func (g *Gang) HasStoredEnding() bool {
	return g.StoredEnding != nil && g.StoredEnding.CreateIndex > 0 && g.StoredEnding.CreateIndex >= g.Record.CreateIndex
}

// nextWithoutJob returns the next step for a record whose job is gone, or is no longer a held or admitted one.
func (g *Gang) nextWithoutJob() *Action {
	r := g.Record
	switch {
	case r.Recreating && g.Job != nil && g.Job.Spec != nil:
		r = g.EditRecord()
		r.Recreating, r.CreateIndex = false, g.Job.CreateIndex
		return &Action{Save: r}
	case g.HasStoredEnding():
		return &Action{CloseGates: g.gatedGroups(), DeleteRecord: true}
	case r.Phase == record.Done || r.Unheld || g.Job != nil && g.Job.CreateIndex == r.CreateIndex:
	case g.awaitsEvents():
		return nil
	case r.Derived && r.Phase == record.Queued:
		// A derived job that only waited is registered again by its parent.
	default:
		return g.continueRemovedJob()
	}
	if g.ParentAwaitsOutcome && r.Phase == record.Done {
		return nil
	}
	action := &Action{CloseGates: g.gatedGroups(), DeleteRecord: true}
	if r.Phase == record.Done && !r.Unheld && !r.Derived && (g.Job == nil || g.Job.CreateIndex != r.CreateIndex) {
		action.StoreEnding = r
	}
	return action
}

// continueRemovedJob moves on the run of a job that has left Nomad. Nomad may collect a job the moment that
// its last member has ended, so the run goes on by what the events have told.
func (g *Gang) continueRemovedJob() *Action {
	if !g.sawRemoval() {
		return g.endWithoutResult("Nomad no longer has the job: it was purged, or collected before its result was read")
	}
	last := g.asLastSeen()
	if g.Removal.Collected && last.Phase() == record.Starting && !g.Record.Current.Gated && last.IsCurrentAdmission(last.Job) && len(last.AttemptAllocs()) == 0 {
		// Nomad collects a job only once its members have ended, and nothing held this one back.
		return &Action{Save: last.End(record.Failed, "Nomad collected 1 of 1 members before their results were read").Save}
	}
	action := last.Next()
	if action != nil && action.Register != nil && last.Phase() == record.Stopping && last.Finished() && !last.HoldsResources() {
		// Nothing is left to stop, so the job needn't be held first.
		action = last.concludeAttempt()
	}
	switch {
	case action != nil && action.Save != nil && action.Register == nil && (g.Removal.Collected || last.Finished()):
		return &Action{CloseGates: action.CloseGates, Save: action.Save}
	case !g.Removal.Collected || g.Job != nil && (!g.Record.Derived || g.Job.Spec == nil) || last.Job.Stop || last.Job.Spec.Raw == nil:
		reason := "the job was purged" + last.canceller().By()
		if g.Removal.Collected && g.Job != nil {
			reason = "Nomad collected the job in mid-run, and another has been submitted with its ID"
		}
		purged := g.endWithoutResult(reason)
		last.recordCancel(purged.Save)
		return purged
	}
	// The job has attempts left, or its failure has yet to be judged, so it is registered anew.
	r := last.EditRecord()
	r.Recreating = true
	if g.Job != nil {
		// A registration of ours that arrived late has already created the derived job again.
		return &Action{Save: r}
	}
	return &Action{Save: r, Create: &JobVersion{Rewrite: Hold, From: last.Job}}
}

// asLastSeen returns the gang with the job that the event of its removal had.
func (g *Gang) asLastSeen() *Gang {
	last := *g
	last.Job, last.Settled, last.MissingSince = g.Removal.Job, true, time.Time{}
	return &last
}

// Finished reports whether the members that decide the job have all succeeded.
func (g *Gang) Finished() bool {
	if action := g.adoptSolo(); action != nil && g.Phase() == record.Starting {
		adopted := *g
		adopted.Record = action.Save
		return adopted.Finished()
	}
	complete, _ := g.succeededAsWhole(g.Members())
	return complete
}

// endWithoutResult cancels the run of a job that Nomad no longer has.
func (g *Gang) endWithoutResult(reason string) *Action {
	r := g.EditRecord()
	r.Phase, r.Outcome, r.Reason = record.Done, record.Cancelled, reason
	r.Ended, r.Move, r.Recreating = g.Now, nil, false
	r.Paused, r.Announced = record.Change{}, record.Change{}
	r.Current = record.Attempt{Started: r.Current.Started}
	return &Action{CloseGates: g.gatedGroups(), Save: r}
}
