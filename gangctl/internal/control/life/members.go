package life

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
)

// Member is a member of the current attempt.
type Member struct {
	// Group is its name in the admitted job, and From its index in the jobspec.
	Group     string
	SpecIndex int
	Rank      int
	// Alloc is nil once Nomad has collected it.
	Alloc     *nomad.Alloc
	ShortID   string
	Succeeded bool
	// recorded says that the record knows of its success.
	recorded bool
}

// Members returns the members that the record names, group by group.
func (g *Gang) Members() []Member {
	if g.Record == nil || len(g.Record.Current.Groups) == 0 {
		return nil
	}
	attempt := g.AttemptAllocs()
	allocs := make(map[string]*nomad.Alloc, len(attempt))
	for _, alloc := range attempt {
		allocs[gate.ShortID(alloc.ID)] = alloc
	}
	members := make([]Member, 0, len(attempt))
	for _, group := range g.Record.Current.Groups {
		for i, stored := range group.Members {
			m := Member{Group: group.Name, SpecIndex: group.SpecIndex, Alloc: allocs[stored.Alloc], ShortID: stored.Alloc, recorded: stored.Succeeded}
			m.Rank, m.Succeeded = group.RankOf(i, len(members)), m.recorded || g.succeeded(m)
			members = append(members, m)
		}
	}
	if len(members) == 1 && !members[0].Succeeded && g.Spec().Solo() {
		members[0] = g.orReplacement(members[0])
	}
	return members
}

// orReplacement returns the allocation that did the work of a member without a gate. If that was
// lost before it started, the one that Nomad made in its place has run unhindered.
func (g *Gang) orReplacement(m Member) Member {
	for _, alloc := range g.AttemptAllocs() {
		if other := (Member{Group: m.Group, Alloc: alloc, ShortID: gate.ShortID(alloc.ID), Succeeded: true}); g.succeeded(other) {
			return other
		}
	}
	return m
}

// SpecGroup returns the jobspec's group of a member, or nil if the jobspec is no longer known.
func (g *Gang) SpecGroup(from int) *jobspec.Group {
	if groups := g.Spec().Groups; from < len(groups) {
		return &groups[from]
	}
	return nil
}

// GroupOf returns the index in the jobspec of an allocation's group, or 0 if it has none.
func (g *Gang) GroupOf(alloc *nomad.Alloc) int {
	if g.Admitted != nil {
		for _, group := range g.Admitted.Mark.Groups {
			// The job may have been submitted again with fewer groups.
			if group.Name == alloc.Group && group.SpecIndex < len(g.Spec().Groups) {
				return group.SpecIndex
			}
		}
	}
	return max(0, g.Spec().GroupIndex(alloc.Group))
}

// succeeded goes by exit codes, since Nomad also calls a killed allocation complete.
func (g *Gang) succeeded(m Member) bool {
	group := g.SpecGroup(m.SpecIndex)
	if m.Alloc == nil || group == nil || g.Spec().Service() || m.Alloc.Status == api.AllocClientStatusFailed {
		return false
	}
	// Clean-up tasks get their turn, unless the allocation is being stopped anyway.
	if m.Alloc.Live() && !m.Alloc.Leaving {
		return false
	}
	return !slices.ContainsFunc(group.DecidingTasks(), func(task string) bool { return !m.Alloc.Tasks[task].Succeeded() })
}

// Interruption is what has cut a member short that Nomad calls complete.
type Interruption int

// The interruptions.
const (
	NotInterrupted Interruption = iota
	// Stopped is a member that was told to stop, and exited in time.
	Stopped
	// Killed is a member that outlasted its kill_timeout.
	Killed
)

// Interruption is for a member that has an allocation.
func (g *Gang) Interruption(m Member) Interruption {
	switch {
	case m.Alloc.Status != api.AllocClientStatusComplete || m.Succeeded && !g.toldToSave(m.Alloc):
		return NotInterrupted
	case anyTask(m.Alloc, nomad.Task.KilledOutright):
		return Killed
	case m.Alloc.Leaving || g.toldToSave(m.Alloc) || anyTask(m.Alloc, func(t nomad.Task) bool { return t.Killed }):
		return Stopped
	}
	return NotInterrupted
}

// complete reports whether the members that decide the job have all succeeded, and at which index.
func (g *Gang) complete(members []Member) (complete bool, index uint64) {
	deciding := g.Spec().GroupIndex(g.Spec().Options.Success)
	// A member that exits with 0 on the grace signal has saved its work, not finished it.
	saved := slices.ContainsFunc(members, func(m Member) bool { return m.Alloc != nil && g.toldToSave(m.Alloc) })
	if len(members) == 0 || g.cutShort() || saved && g.Record.Phase != record.Running {
		return false, 0
	}
	for _, m := range members {
		if deciding >= 0 && m.SpecIndex != deciding || g.cameTooLate(m) {
			continue
		}
		if !m.Succeeded {
			return false, 0
		}
		complete = true
		if m.Alloc != nil {
			index = max(index, cmp.Or(m.Alloc.EndIndex, m.Alloc.ModifyIndex))
		}
	}
	return complete, index
}
