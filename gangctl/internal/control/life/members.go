package life

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
)

// Member is a member of the current attempt.
type Member struct {
	// Group is the name of its group in the admitted job, and SpecIndex is the index of that group, or of the
	// one that it was added to, in the jobspec.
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
			m.Rank, m.Succeeded = group.RankOf(i, len(members)), m.recorded || g.memberSucceeded(m)
			members = append(members, m)
		}
	}
	// A replacement could run only the task that the job was admitted for.
	if len(members) == 1 && !members[0].Succeeded && g.Spec().Solo() && g.laterTasksOf(members[0].ShortID) == 0 {
		members[0] = g.orReplacement(members[0])
	}
	return members
}

// orReplacement returns the member whose allocation did the work of a job without a gate. If the first
// allocation was lost before it started, no gate has kept Nomad's replacement from running.
func (g *Gang) orReplacement(m Member) Member {
	for _, alloc := range g.AttemptAllocs() {
		if other := (Member{Group: m.Group, Alloc: alloc, ShortID: gate.ShortID(alloc.ID), Succeeded: true}); g.memberSucceeded(other) {
			return other
		}
	}
	return m
}

// SpecGroup returns the jobspec's group at an index, or nil if the jobspec no longer has one there.
func (g *Gang) SpecGroup(specIndex int) *jobspec.Group {
	if groups := g.Spec().Groups; specIndex < len(groups) {
		return &groups[specIndex]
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

// memberSucceeded goes by exit codes, since Nomad also calls a killed allocation complete.
func (g *Gang) memberSucceeded(m Member) bool {
	group := g.SpecGroup(m.SpecIndex)
	if m.Alloc == nil || group == nil || g.Spec().Service() {
		return false
	}
	if m.Alloc.Status == api.AllocClientStatusFailed {
		_, finished := g.exitedUnanswered(m.Alloc)
		return finished
	}
	// The member isn't done until its poststop tasks have run, unless it is being stopped anyway.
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

// Interruption returns what has cut a member short. The member must have an allocation.
func (g *Gang) Interruption(m Member) Interruption {
	switch {
	case m.Alloc.Status != api.AllocClientStatusComplete || m.Succeeded && !g.gotGraceSignal(m.Alloc):
		return NotInterrupted
	case anyTask(m.Alloc, nomad.Task.KilledOutright):
		return Killed
	case m.Alloc.Leaving || g.gotGraceSignal(m.Alloc) || anyTask(m.Alloc, func(t nomad.Task) bool { return t.Killed }):
		return Stopped
	}
	return NotInterrupted
}

// succeededAsWhole reports whether all members that decide the job's outcome have succeeded, and the Raft
// index at which the last of them ended.
func (g *Gang) succeededAsWhole(members []Member) (complete bool, index uint64) {
	deciding := g.Spec().GroupIndex(g.Spec().Options.Success)
	// A member that exits with 0 on the grace signal has saved its work, not finished it. One whose command our driver
	// has kept back had nothing to save.
	saved := slices.ContainsFunc(members, func(m Member) bool {
		return m.Alloc != nil && g.gotGraceSignal(m.Alloc) && (m.Succeeded || !g.needsRelease(m) || showsRelease(m))
	})
	if len(members) == 0 || g.shrinkLostWork() || g.mustRunAgain() || saved && g.Record.Phase != record.Running {
		return false, 0
	}
	for _, m := range members {
		if deciding >= 0 && m.SpecIndex != deciding || g.addedButNeverRan(m) {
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

func anyTask(alloc *nomad.Alloc, is func(nomad.Task) bool) bool {
	for _, task := range alloc.Tasks {
		if is(task) {
			return true
		}
	}
	return false
}

// memberName names an allocation for a message, as in "worker[3] on node-1".
func (g *Gang) memberName(alloc *nomad.Alloc) string {
	where := alloc.NodeID
	if node := g.Nodes[where]; node != nil {
		where = node.Name
	}
	if rank := g.rankOf(alloc); rank >= 0 {
		return fmt.Sprintf("%s[%d] (rank %d) on %s", alloc.Group, alloc.Number, rank, where)
	}
	return fmt.Sprintf("%s[%d] on %s", alloc.Group, alloc.Number, where)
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

// PlacedAllocs returns the attempt's allocations of a group that Nomad means to keep, in the order of their
// indexes.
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
