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

// This file has what one attempt leaves to the next: its room, and its sticky disks.

// former describes the room of an attempt that is ending, or that of the one before if this one
// never got past the gate.
func (g *Gang) former(cause record.Cause) *record.PreviousRoom {
	current := &g.Record.Current
	if len(current.Groups) == 0 {
		return g.Record.PreviousRoom
	}
	former := &record.PreviousRoom{Since: max(current.HeldIndex, current.LastAllocIndex), Counts: map[string]int{}}
	for _, group := range current.Groups {
		former.Counts[group.Name] = len(group.Members)
	}
	former.Indexes = g.memberIndexes()
	if cause != record.Preempted && cause != record.PreparationFailed && cause != record.PlacementFailed {
		former.KeepUntil = g.Now.Add(g.Timing.KeepRoom)
	}
	return former
}

// PreviousRoom returns the allocations whose place a gang that is stopping or waiting should get again,
// and until when that is kept for it.
func (g *Gang) PreviousRoom() (allocs []*nomad.Alloc, keepUntil time.Time) {
	r := cmp.Or(g.Record, &record.Record{Submitted: g.Job.Submitted})
	former := r.PreviousRoom
	if g.Phase() == record.Stopping {
		former = g.former(r.Current.Cause)
	}
	switch {
	case g.Phase() == record.Done || g.Job.Stop:
		return nil, time.Time{}
	case former != nil:
		left := map[string]int{}
		for _, alloc := range g.Allocs {
			if alloc.CreateIndex > former.Since && left[alloc.Group] < former.Counts[alloc.Group] && former.HadMember(alloc.Group, alloc.Number) {
				allocs, left[alloc.Group] = append(allocs, alloc), left[alloc.Group]+1
			}
		}
		keepUntil = former.KeepUntil
	case len(g.Predecessors) > 0:
		allocs, keepUntil = g.Predecessors[len(g.Predecessors)-1:], r.Submitted.Add(g.Timing.KeepRoom)
	}
	if !keepUntil.After(g.Now) || keepUntil.Before(r.NotBefore) {
		keepUntil = time.Time{}
		if !g.keepsDisks() {
			return nil, keepUntil
		}
	}
	return allocs, keepUntil
}

// StandIn returns a gang in the phase Stopping that keeps the room of one which can't yet do so itself,
// or nil. That is a gang which Nomad has collected in mid-run, or one whose stop isn't saved because a
// write has failed.
func (g *Gang) StandIn(writeFailed bool) *Gang {
	if g.Job != nil && writeFailed {
		return g.unsavedStandIn()
	}
	return g.collectedStandIn()
}

func (g *Gang) collectedStandIn() *Gang {
	if g.Record == nil || g.Record.Phase == record.Done || g.Record.Phase == record.Split {
		return nil
	}
	collected := g.perhapsCollected()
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
	if g.Record == nil || g.Record.Phase != record.Running {
		return nil
	}
	next := g.Next()
	if next == nil || next.Save == nil || next.Save.Phase != record.Stopping {
		return nil
	}
	standIn := *g
	standIn.Record = next.Save
	return &standIn
}

// perhapsCollected returns a job that has left Nomad as it was last, unless it is known to be purged.
// A read can find it gone before the event that says how.
func (g *Gang) perhapsCollected() *jobspec.Job {
	switch {
	case g.Job != nil:
	case !g.toldOfRemoval() && g.awaitsEvents():
		return g.Admitted
	case g.toldOfRemoval() && g.Removal.Collected:
		return g.Removal.Job
	}
	return nil
}

func (g *Gang) keepsDisks() bool {
	return slices.ContainsFunc(g.Job.Spec.Groups, func(group jobspec.Group) bool { return group.KeepsDisk() })
}

// disks returns, by its index, the allocation of an earlier attempt that has each member's data.
// since is the index after which allocations are of the current attempt.
func (g *Gang) disks(group *jobspec.Group, since uint64) map[int]*nomad.Alloc {
	if !group.KeepsDisk() {
		return nil
	}
	earlier := g.Predecessors
	// A job that is run again after its end starts with empty disks, as under Nomad.
	if g.Record != nil && g.Record.PreviousRoom != nil {
		earlier = slices.Concat(earlier, g.Allocs)
	}
	disks := map[int]*nomad.Alloc{}
	var added []*nomad.Alloc
	for _, alloc := range earlier {
		// Only one that got past its gate has taken the data over.
		passed := anyTask(alloc, func(t nomad.Task) bool { return !t.Started.IsZero() })
		if task, gated := alloc.Tasks[names.GateTask]; gated {
			passed = task.Succeeded()
		}
		switch {
		case alloc.CreateIndex > since || !passed:
		case alloc.Group == group.Name:
			disks[alloc.Number] = alloc
		case g.wasAddedTo(group, alloc):
			added = append(added, alloc)
		}
	}
	// Members that growth added count on from the group's own.
	slices.SortFunc(added, func(a, b *nomad.Alloc) int {
		return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), a.Number-b.Number)
	})
	for number := 0; len(added) > 0; number++ {
		if !g.Record.PreviousRoom.HadMember(group.Name, number) {
			disks[number], added = added[0], added[1:]
		}
	}
	return disks
}

// wasAddedTo reports whether an allocation was a member that growth had added to a group, when the
// last attempt ended.
func (g *Gang) wasAddedTo(group *jobspec.Group, alloc *nomad.Alloc) bool {
	if g.Record == nil || g.Record.PreviousRoom == nil {
		return false
	}
	former := g.Record.PreviousRoom
	return alloc.CreateIndex > former.Since && former.HadMember(alloc.Group, alloc.Number) &&
		jobspec.IsAddedTo(group.Name, alloc.Group) && g.Job.Spec.GroupIndex(alloc.Group) < 0
}

// previousOfSolo is Plan.Previous for the coming attempt.
func (g *Gang) previousOfSolo() string {
	if !g.Job.Spec.Solo() || g.handsOver() {
		return ""
	}
	if disk := g.disks(&g.Job.Spec.Groups[0], ^uint64(0))[0]; disk != nil {
		return gate.ShortID(disk.ID)
	}
	return ""
}

// shareDisks gives each member of a group the data of its own index if that is on its node, or else
// what another index has left there. It also returns the disks that nobody gets.
func (g *Gang) shareDisks(members []Member, from int) (taken map[*nomad.Alloc]*nomad.Alloc, left []*nomad.Alloc) {
	group := g.SpecGroup(from)
	if group == nil || !group.KeepsDisk() {
		return nil, nil
	}
	disks := g.disks(group, max(g.Record.Current.HeldIndex, g.Record.Current.LastAllocIndex))
	if g.Spec().Options.RanksByTopology {
		return g.shareDisksByRank(members, from, disks)
	}
	taken = map[*nomad.Alloc]*nomad.Alloc{}
	var without []*nomad.Alloc
	for _, m := range members {
		switch {
		case m.Alloc == nil || m.Group != group.Name:
		case m.Alloc.Replaces != "" && group.MigratesDisk():
			// Nomad has moved it.
			delete(disks, m.Alloc.Number)
		case disks[m.Alloc.Number] != nil && disks[m.Alloc.Number].NodeID == m.Alloc.NodeID:
			taken[m.Alloc] = disks[m.Alloc.Number]
			delete(disks, m.Alloc.Number)
		default:
			without = append(without, m.Alloc)
		}
	}
	for number := range group.Count {
		disk := disks[number]
		if disk == nil {
			continue
		}
		if i := slices.IndexFunc(without, func(a *nomad.Alloc) bool { return a.NodeID == disk.NodeID }); i >= 0 {
			taken[without[i]], without = disk, slices.Delete(without, i, i+1)
		} else {
			left = append(left, disk)
		}
	}
	return taken, left
}

// DiskWarnings returns a warning for each group of a running gang that has started without its data.
func (g *Gang) DiskWarnings() []string {
	var warnings []string
	for from, group := range g.Spec().Groups {
		if !group.KeepsDisk() {
			continue
		}
		for _, m := range g.Members() {
			if trouble := diskTrouble(m); m.SpecIndex == from && trouble != "" {
				warnings = append(warnings, fmt.Sprintf("%s started without the data of its ephemeral_disk: %.300s", g.describe(m.Alloc), trouble))
				break
			}
		}
		if _, left := g.shareDisks(g.Members(), from); len(left) > 0 {
			warnings = append(warnings, fmt.Sprintf("%d members of group %q started on other nodes, without the data of their ephemeral_disk; "+
				"that of %s is in allocation %.8s", len(left), group.Name, g.describe(left[0]), left[0].ID))
		}
	}
	return warnings
}

func diskTrouble(m Member) (trouble string) {
	if m.Alloc != nil {
		for _, task := range m.Alloc.Tasks {
			trouble = max(trouble, task.DiskTrouble)
		}
	}
	return trouble
}
