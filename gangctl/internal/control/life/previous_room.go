package life

import (
	"cmp"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// This file is about the room that is kept for a gang between two attempts.

// roomToKeep describes the room of the attempt that is ending. If that never got past the gate, it returns the
// room of the attempt before.
func (g *Gang) roomToKeep(cause record.Cause) *record.PreviousRoom {
	current := &g.Record.Current
	if len(current.Groups) == 0 {
		return g.Record.PreviousRoom
	}
	previous := &record.PreviousRoom{Since: max(current.HeldIndex, current.LastAllocIndex), Counts: map[string]int{}}
	for _, group := range current.Groups {
		previous.Counts[group.Name] = len(group.Members)
	}
	previous.Indexes = g.memberIndexes()
	if !cause.Voluntary() && cause != record.PreparationFailed && cause != record.PlacementFailed {
		previous.KeepUntil = g.Now.Add(g.Timing.KeepRoom)
	}
	return previous
}

// PreviousRoom returns the allocations whose places a stopping or waiting gang should get again. keepUntil is
// how long those are kept free for it, or zero if it only prefers them for its disks.
func (g *Gang) PreviousRoom() (allocs []*nomad.Alloc, keepUntil time.Time) {
	r := cmp.Or(g.Record, &record.Record{Submitted: g.Job.Submitted})
	previous := r.PreviousRoom
	if g.Phase() == record.Stopping {
		previous = g.roomToKeep(r.Current.Cause)
	}
	switch {
	case g.Phase() == record.Done || g.Job.Stop:
		return nil, time.Time{}
	case previous != nil:
		taken := map[string]int{}
		for _, alloc := range g.Allocs {
			if alloc.CreateIndex > previous.Since && taken[alloc.Group] < previous.Counts[alloc.Group] && previous.HadMember(alloc.Group, alloc.Number) {
				allocs = append(allocs, alloc)
				taken[alloc.Group]++
			}
		}
		keepUntil = previous.KeepUntil
	case len(g.Predecessors) > 0:
		allocs, keepUntil = g.Predecessors[len(g.Predecessors)-1:], r.Submitted.Add(g.Timing.KeepRoom)
	}
	if g.Paused() || !keepUntil.After(g.Now) || keepUntil.Before(r.NotBefore) {
		keepUntil = time.Time{}
		if !g.keepsDisks() {
			return nil, keepUntil
		}
	}
	return allocs, keepUntil
}

// StandIn returns a gang in the phase Stopping that keeps the room of one which can't yet do so itself,
// or nil. That is a gang which Nomad has collected in mid-run, or, if unsaved is set, one whose next action
// is a stop, which must wait for a write that is under way or has failed.
func (g *Gang) StandIn(unsaved bool) *Gang {
	if g.Job != nil && unsaved {
		return g.unsavedStandIn()
	}
	return g.collectedStandIn()
}

func (g *Gang) collectedStandIn() *Gang {
	if g.Record == nil || g.Record.Phase == record.Done || g.Record.Phase == record.Split {
		return nil
	}
	collected := g.collectedJob()
	if collected == nil {
		return nil
	}
	standIn := *g
	standIn.Job, standIn.Record = collected, g.EditRecord()
	if standIn.Finished() {
		return nil
	}
	standIn.Record.Phase = record.Stopping
	return &standIn
}

func (g *Gang) unsavedStandIn() *Gang {
	if g.Phase() == record.Starting && g.Job.Spec != nil {
		// A member without a gate may have run, and crashed, before its start is saved.
		if action := g.adoptSolo(); action != nil {
			adopted := *g
			adopted.Record = action.Save
			return adopted.unsavedStandIn()
		}
	}
	if g.Phase() != record.Running {
		return nil
	}
	// Opening gates stops nothing, and their rosters are costly to make.
	opened := *g
	opened.OpenedGates = make(map[string]bool, len(g.Record.Current.Groups))
	for _, group := range g.Record.Current.Groups {
		opened.OpenedGates[group.Name] = true
	}
	next := opened.Next()
	if next == nil || next.Save == nil || next.Save.Phase != record.Stopping {
		return nil
	}
	standIn := *g
	standIn.Record = next.Save
	return &standIn
}

// collectedJob returns the last known version of a job that has left Nomad. It returns nil if the job is known
// to have been purged. A read can find a job gone before the event arrives that says how it went.
func (g *Gang) collectedJob() *jobspec.Job {
	switch {
	case g.Job != nil:
	case !g.sawRemoval() && g.awaitsEvents():
		return g.Admitted
	case g.sawRemoval() && g.Removal.Collected:
		return g.Removal.Job
	}
	return nil
}

// memberIndexes returns record.PreviousRoom.Indexes for the current attempt.
func (g *Gang) memberIndexes() map[string]record.BitSet {
	if !g.Spec().Options.RanksByTopology {
		return nil
	}
	indexes := map[string]record.BitSet{}
	for _, m := range g.Members() {
		if m.Alloc != nil {
			set := indexes[m.Group]
			set.Add(m.Alloc.Number)
			indexes[m.Group] = set
		}
	}
	return indexes
}
