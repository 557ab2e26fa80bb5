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

func (g *Gang) starting() *Action {
	if action := g.adoptSolo(); action != nil {
		return action
	}
	switch {
	case !g.Settled && !g.Record.Current.Gated && g.Now.Before(g.placedBy()):
		return nil
	case g.Job.Stop:
		return g.cancelled()
	case g.changed():
		return g.Stop(record.JobspecChanged, "the jobspec has changed")
	case g.Admitted == nil:
		return g.Stop(record.JobspecChanged, "the job was submitted again as it was being admitted")
	}
	p := g.progress(g.Admitted.Mark.Groups)
	switch {
	case p.trouble != nil:
		return g.stopFor(p.trouble)
	case p.ready == p.wanted:
		r := g.started()
		r.Current.Groups, r.Current.Secret = g.prepare(r, g.ranked(r, p.groups)), cmp.Or(r.Current.Secret, g.SpareSecret)
		return &Action{Save: r}
	case !g.Now.Before(g.placedBy()):
		return g.Stop(record.PlacementFailed, fmt.Sprintf("only %d of %d members were ready after %s",
			p.ready, p.wanted, g.placedBy().Sub(g.Record.Current.Admitted)))
	case p.placed == p.wanted, !g.Settled:
		return nil
	case p.placed == p.registered && len(g.Stages) > 0 && g.IsCurrentAdmission(g.Job):
		return &Action{Register: &JobVersion{Rewrite: Admit, From: g.Admitted, Plan: g.Stages[0]}, NextStage: true}
	}
	return g.Stop(record.PlacementFailed, fmt.Sprintf("Nomad placed only %d of %d members", p.placed, p.wanted))
}

// adoptSolo makes a member of the first allocation of a job without a gate. That is running, or
// has run, whatever else has happened.
func (g *Gang) adoptSolo() *Action {
	attempt := g.AttemptAllocs()
	if g.Record.Current.Gated || len(g.Record.Current.Groups) > 0 || len(attempt) == 0 {
		return nil
	}
	r := g.started()
	r.Current.Groups = g.prepare(r, []record.Group{{Name: attempt[0].Group, Members: membersOf(attempt[:1])}})
	return &Action{Save: r}
}

// placedBy is when all members must be at the gate. One whose disk Nomad is copying has longer.
func (g *Gang) placedBy() time.Time {
	current := &g.Record.Current
	if !current.HandOverUntil.IsZero() && len(g.AttemptAllocs()) > 0 {
		return current.Admitted.Add(g.Timing.DownloadTimeout)
	}
	return current.Admitted.Add(g.Timing.StartTimeout)
}

func (g *Gang) started() *record.Record {
	r := g.EditRecord()
	r.Phase, r.Attempt, r.Reason, r.Current.Started = record.Running, r.Attempt+1, "", g.Now
	r.Current.HandOverUntil = time.Time{}
	return r
}

// AttemptAllocs returns the allocations that were made since the job was admitted.
func (g *Gang) AttemptAllocs() []*nomad.Alloc {
	if g.Record == nil || g.Record.Current.HeldIndex == 0 {
		return nil
	}
	since := max(g.Record.Current.HeldIndex, g.Record.Current.LastAllocIndex)
	first := slices.IndexFunc(g.Allocs, func(a *nomad.Alloc) bool { return a.CreateIndex > since })
	if first < 0 {
		return nil
	}
	return g.Allocs[first:]
}

// progress is how far some groups have come toward their gates.
type progress struct {
	wanted, registered, placed, ready int
	groups                            []record.Group
	trouble                           *trouble
}

func (g *Gang) progress(groups []jobspec.MarkedGroup) progress {
	var p progress
	for _, group := range groups {
		placed := g.PlacedAllocs(group.Name)
		p.wanted, p.registered = p.wanted+group.Want, p.registered+group.Count
		placed = placed[:min(len(placed), group.Count)]
		for _, alloc := range placed {
			p.placed++
			if g.ready(alloc) {
				p.ready++
			}
			p.trouble = graver(p.trouble, g.troubleOf(alloc))
		}
		p.groups = append(p.groups, record.Group{Name: group.Name, SpecIndex: group.SpecIndex, Members: membersOf(placed)})
	}
	return p
}

func (g *Gang) ready(alloc *nomad.Alloc) bool {
	if !jobspec.GateHasVariable(g.Job.ID, alloc.Group) {
		// The roster comes by signal, which only a running task gets.
		return !alloc.Tasks[names.GateTask].Started.IsZero()
	}
	return alloc.Tasks[names.GateTask].SetUp || g.SeenOnClient[alloc.ID]
}

// UnreportedAllocs returns the members of a placed gang that aren't known to be ready, if each of them
// is as good as ready once its client has it.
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
		unreported = append(unreported, slices.DeleteFunc(placed, g.ready)...)
	}
	return unreported
}

// PlacedAllocs returns the attempt's allocations of a group that Nomad means to keep, by their indexes.
func (g *Gang) PlacedAllocs(group string) []*nomad.Alloc {
	var placed []*nomad.Alloc
	for _, alloc := range g.AttemptAllocs() {
		if alloc.Group == group && !alloc.Leaving {
			placed = append(placed, alloc)
		}
	}
	slices.SortStableFunc(placed, func(a, b *nomad.Alloc) int { return a.Number - b.Number })
	return slices.CompactFunc(placed, func(a, b *nomad.Alloc) bool { return a.Number == b.Number })
}

func membersOf(allocs []*nomad.Alloc) []record.Member {
	members := make([]record.Member, len(allocs))
	for i, alloc := range allocs {
		members[i].Alloc = gate.ShortID(alloc.ID)
	}
	return members
}
