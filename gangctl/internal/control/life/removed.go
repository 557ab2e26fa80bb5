package life

import (
	"time"

	"caravan/gangctl/internal/control/record"
)

// eventLag is how long to wait for the events about a job or a member that a read has found gone.
// They say how it ended, and can be seconds behind the read when many jobs end at once.
const eventLag = 10 * time.Second

// MissesJobOrMember reports whether Nomad no longer has the job of an attempt, or one of its members, and no
// event has said what became of that.
func (g *Gang) MissesJobOrMember() bool {
	switch r := g.Record; {
	case r == nil || r.Phase == record.Done || r.Phase == record.Split || r.Phase == record.Queued:
		return false
	case g.Job == nil || g.Job.CreateIndex != r.CreateIndex:
		return !g.toldOfRemoval()
	case g.Job.Spec == nil || r.Phase != record.Running:
		return false
	}
	stored := 0
	for _, group := range g.Record.Current.Groups {
		stored += len(group.Members)
	}
	return len(g.AttemptAllocs()) < stored
}

func (g *Gang) toldOfRemoval() bool {
	return g.Removal != nil && g.Removal.Job.CreateIndex == g.Record.CreateIndex && g.Removal.Job.Spec != nil
}

func (g *Gang) awaitsEvents() bool { return g.Now.Before(g.MissingSince.Add(eventLag)) }

// InHistory reports whether the history has the end of the record's job, or of a later one. A write that
// arrived late has then left the record behind.
func (g *Gang) InHistory() bool {
	return g.HistoryEntry != nil && g.HistoryEntry.CreateIndex > 0 && g.HistoryEntry.CreateIndex >= g.Record.CreateIndex
}

// removed is the life of a record whose job is gone, or is no longer ours.
func (g *Gang) removed() *Action {
	r := g.Record
	switch {
	case r.Recreating && g.Job != nil && g.Job.Spec != nil:
		r = g.EditRecord()
		r.Recreating, r.CreateIndex = false, g.Job.CreateIndex
		return &Action{Save: r}
	case g.InHistory():
		return &Action{CloseGates: g.gates(), DeleteRecord: true}
	case r.Phase == record.Done || r.Unheld || g.Job != nil && g.Job.CreateIndex == r.CreateIndex:
	case g.awaitsEvents():
		return nil
	case r.Derived && r.Phase == record.Queued:
		// Its parent makes it again.
	default:
		return g.lastStep()
	}
	if g.ParentAwaitsOutcome && r.Phase == record.Done {
		return nil
	}
	action := &Action{CloseGates: g.gates(), DeleteRecord: true}
	if r.Phase == record.Done && !r.Unheld && !r.Derived && (g.Job == nil || g.Job.CreateIndex != r.CreateIndex) {
		action.AddToHistory = r
	}
	return action
}

// lastStep moves on the run of a job that has left Nomad. Nomad may collect a job the moment that
// its last member has ended, so the run goes on by what the events have told.
func (g *Gang) lastStep() *Action {
	if !g.toldOfRemoval() {
		return g.endUnseen("Nomad no longer has the job: it was purged, or collected before its result was read")
	}
	last := g.asLastSeen()
	action := last.Next()
	switch {
	case action != nil && action.Save != nil && action.Register == nil && (g.Removal.Collected || last.Finished()):
		return &Action{CloseGates: action.CloseGates, Save: action.Save}
	case !g.Removal.Collected || g.Job != nil && (!g.Record.Derived || g.Job.Spec == nil) || last.Job.Stop || last.Job.Spec.Raw == nil:
		return g.endUnseen("the job was purged")
	}
	// It has attempts left, or has yet to be judged, so it must not be lost.
	r := g.EditRecord()
	r.Recreating = true
	if g.Job != nil {
		// A write of ours that arrived late has made the part again.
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
	complete, _ := g.complete(g.Members())
	return complete
}

// endUnseen ends the run of a job that isn't there to be asked.
func (g *Gang) endUnseen(reason string) *Action {
	r := g.EditRecord()
	r.Phase, r.Outcome, r.Ended, r.Reason, r.Recreating = record.Done, record.Cancelled, g.Now, reason, false
	r.Current = record.Attempt{Started: r.Current.Started}
	return &Action{CloseGates: g.gates(), Save: r}
}
