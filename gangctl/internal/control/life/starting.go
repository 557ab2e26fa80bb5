package life

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
	"caravan/internal/names"
)

// nextWhileStarting waits for all members to reach the gate, registers the further stages, and rolls back a
// start that fails.
func (g *Gang) nextWhileStarting() *Action {
	if action := g.adoptSolo(); action != nil {
		return action
	}
	switch {
	case !g.Settled && !g.Record.Current.Gated && g.Now.Before(g.placementDeadline()):
		return nil
	case g.Job.Stop:
		return g.endAsCancelled()
	case g.jobspecChanged():
		return g.Stop(record.JobspecChanged, "the jobspec has changed")
	case g.Admitted == nil:
		return g.Stop(record.JobspecChanged, "the job was submitted again as it was being admitted")
	}
	p := g.placementOf(g.Admitted.Mark.Groups)
	switch {
	case p.stopReason != nil:
		return g.stopFor(p.stopReason)
	case g.Paused():
		return g.stopIfAsked(nil)
	case p.ready == p.wanted:
		r := g.runningRecord()
		r.Current.Groups = g.markPreparing(r, g.assignRanks(r, p.groups))
		// An attempt that an earlier release admitted may have no secret yet.
		r.Current.Secret = cmp.Or(r.Current.Secret, g.SpareSecret)
		return &Action{Save: r}
	case !g.Now.Before(g.placementDeadline()):
		return g.Stop(record.PlacementFailed, fmt.Sprintf("only %d of %d members were ready after %s",
			p.ready, p.wanted, g.placementDeadline().Sub(g.Record.Current.Admitted)))
	case p.placed == p.wanted, !g.Settled:
		return nil
	case p.placed == p.registered && len(g.Stages) > 0 && g.IsCurrentAdmission(g.Job):
		return &Action{Register: &JobVersion{Rewrite: Admit, From: g.Admitted, Plan: g.Stages[0]}, NextStage: true}
	}
	return g.Stop(record.PlacementFailed, fmt.Sprintf("Nomad placed only %d of %d members", p.placed, p.wanted))
}

// adoptSolo makes a member of the first allocation of a job without a gate. Nothing holds that allocation
// back, so it runs or has run, whatever else has happened.
func (g *Gang) adoptSolo() *Action {
	attempt := g.AttemptAllocs()
	if g.Record.Current.Gated || len(g.Record.Current.Groups) > 0 || len(attempt) == 0 {
		return nil
	}
	r := g.runningRecord()
	r.Current.Groups = g.markPreparing(r, []record.Group{{Name: attempt[0].Group, Members: membersOf(attempt[:1])}})
	return &Action{Save: r}
}

// placementDeadline is when all members must be at the gate. A member whose disk Nomad is copying has longer.
func (g *Gang) placementDeadline() time.Time {
	current := &g.Record.Current
	if !current.HandOverUntil.IsZero() && len(g.AttemptAllocs()) > 0 {
		return current.Admitted.Add(g.Timing.DownloadTimeout)
	}
	return current.Admitted.Add(g.Timing.StartTimeout)
}

// runningRecord returns a copy of the record in the phase Running, with the attempt counted.
func (g *Gang) runningRecord() *record.Record {
	r := g.EditRecord()
	r.Phase, r.Reason, r.Move = record.Running, "", nil
	r.Attempt++
	r.Current.Started, r.Current.HandOverUntil = g.Now, time.Time{}
	return r
}

// placementProgress is how far some groups have come toward their gates. Of the members that are wanted, it
// counts those that the registered job asks for, those that Nomad has placed, and those that are ready.
type placementProgress struct {
	wanted, registered, placed, ready int
	groups                            []record.Group
	stopReason                        *stopReason
}

func (g *Gang) placementOf(groups []jobspec.MarkedGroup) placementProgress {
	var p placementProgress
	for _, group := range groups {
		placed := g.PlacedAllocs(group.Name)
		p.wanted, p.registered = p.wanted+group.Want, p.registered+group.Count
		placed = placed[:min(len(placed), group.Count)]
		for _, alloc := range placed {
			p.placed++
			if g.readyAtGate(alloc) {
				p.ready++
			}
			p.stopReason = decisive(p.stopReason, g.stopReasonOf(alloc))
		}
		p.groups = append(p.groups, record.Group{Name: group.Name, SpecIndex: group.SpecIndex, Members: membersOf(placed)})
	}
	return p
}

func (g *Gang) readyAtGate(alloc *nomad.Alloc) bool {
	if !jobspec.GateHasVariable(g.Job.ID, alloc.Group) {
		// The roster comes by signal, which only a running task gets.
		return !alloc.Tasks[names.GateTask].Started.IsZero()
	}
	return alloc.Tasks[names.GateTask].SetUp || g.SeenOnClient[alloc.ID]
}

// UnreportedAllocs returns the members of a placed gang that aren't known to be ready, so that the caller can
// ask their clients. It returns nil unless each of them is ready as soon as its client has it.
func (g *Gang) UnreportedAllocs() []*nomad.Alloc {
	if g.Phase() != record.Starting || !g.Record.Current.Gated || g.Admitted == nil || !g.recordApplies() {
		return nil
	}
	var unreported []*nomad.Alloc
	for _, group := range g.Admitted.Mark.Groups {
		placed := g.PlacedAllocs(group.Name)
		if len(placed) < group.Want || g.SpecGroup(group.SpecIndex).NeedsSetUp() || !jobspec.GateHasVariable(g.Job.ID, group.Name) ||
			slices.ContainsFunc(placed, func(a *nomad.Alloc) bool { return a.Preempts }) {
			return nil
		}
		unreported = append(unreported, slices.DeleteFunc(placed, g.readyAtGate)...)
	}
	return unreported
}

func membersOf(allocs []*nomad.Alloc) []record.Member {
	members := make([]record.Member, len(allocs))
	for i, alloc := range allocs {
		members[i].Alloc = gate.ShortID(alloc.ID)
	}
	return members
}
