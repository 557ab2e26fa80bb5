package life

import (
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// This file is about gang_after_member: each member of an array waits for the one with the same index in other arrays.
//
// A member fails as soon as one that it waits for has. So once the other array has ended, and the parent's record notes
// that as settled, no member that is left need wait for it, and Nomad may collect it.

// EarlierArray is how far a job has come that an array names in gang_after_member.
type EarlierArray struct {
	ID string
	// Unknown is for a job that neither exists nor is remembered. Outcome is "" until it has ended.
	Unknown bool
	Outcome record.Outcome
	// Spec and Members are nil unless it is an array of which it is known how the members have ended.
	Spec    *jobspec.Spec
	Members *record.DerivedJobs
	// Succeeded has, in ascending order, the indexes that are remembered to have succeeded in an array that has left Nomad.
	Succeeded []int
}

// succeededIndexes returns DerivedJobs.SucceededIndexes for the record of a parent that is about to end.
func (g *Gang) succeededIndexes(r *record.Record) string {
	// mostBytes keeps the endings of arrays from pushing others out.
	const mostBytes = 500
	spec := g.Job.Spec
	if !spec.IsArray() || spec.Problem != nil || spec.Fingerprint != r.Fingerprint {
		return ""
	}
	indexes := slices.Clone(spec.Options.SucceededBefore)
	for rank := range r.DerivedJobs.Succeeded.All() {
		indexes = append(indexes, spec.ArrayIndex(rank))
	}
	if list := jobspec.FormatIndexes(slices.Compact(slices.Sorted(slices.Values(indexes)))); len(list) <= mostBytes {
		return list
	}
	return ""
}

// verdict says whether the member with an index may start, or else why it never will. One that has no counterpart
// goes by the whole job, unless that is a rerun which leaves out the counterpart because it has succeeded.
func (e *EarlierArray) verdict(index int) (ready bool, never string) {
	rank, found := 0, false
	if e.Spec != nil {
		rank, found = e.Spec.RankOfIndex(index)
	}
	_, remembered := slices.BinarySearch(e.Succeeded, index)
	switch {
	case remembered, found && e.Members.Succeeded.Has(rank), e.Outcome == record.Succeeded:
		return true, ""
	case !found && e.Spec != nil && e.Spec.SucceededBefore(index):
		return true, ""
	case found && e.Members.Failed.Has(rank):
		return false, fmt.Sprintf("it waits for member %d of job %q to succeed, and that member failed", index, e.ID)
	case e.Outcome == "":
		return false, ""
	}
	return false, fmt.Sprintf("job %q ended as %s, and no member %d of it is known to have succeeded", e.ID, e.Outcome, index)
}

// unsettledArrays returns those of EarlierArrays that members may still have to wait for.
func (g *Gang) unsettledArrays() []EarlierArray {
	if len(g.EarlierArrays) == 0 || g.Record == nil || g.Record.DerivedJobs == nil {
		return g.EarlierArrays
	}
	return slices.DeleteFunc(slices.Clone(g.EarlierArrays), func(e EarlierArray) bool { return slices.Contains(g.Record.DerivedJobs.SettledArrays, e.ID) })
}

// awaitedArray returns the first of some arrays that keeps the member with a rank from starting, or nil.
func (g *Gang) awaitedArray(arrays []EarlierArray, rank int) *EarlierArray {
	for i := range arrays {
		if ready, _ := arrays[i].verdict(g.Job.Spec.ArrayIndex(rank)); !ready {
			return &arrays[i]
		}
	}
	return nil
}

// failDoomedMembers notes in the parent's record the members that can never start, and the arrays that have ended. It
// reports whether it has changed anything. exists has the ranks whose derived jobs are registered.
func (g *Gang) failDoomedMembers(r *record.Record, exists map[int]bool) (changed bool) {
	spec, progress := g.Job.Spec, r.DerivedJobs
	for _, earlier := range g.unsettledArrays() {
		for rank := range spec.Size() {
			if exists[rank] || progress.Ended(rank) {
				continue
			}
			if _, never := earlier.verdict(spec.ArrayIndex(rank)); never != "" {
				if r.CountFailedTasks() == 0 {
					r.Reason = fmt.Sprintf("rank %d (a dependency can never be met: %s)", spec.ArrayIndex(rank), never)
				}
				progress.Failed.Add(rank)
				r.Tasks.Paused.Remove(rank)
				changed = true
			}
		}
		if earlier.Outcome != "" {
			progress.SettledArrays, changed = append(slices.Clip(progress.SettledArrays), earlier.ID), true
		}
	}
	return changed
}

// MembersAwaitingArrays counts the members that gang_after_member keeps waiting, and says for what. It returns 0 and ""
// if there are none.
func (g *Gang) MembersAwaitingArrays() (count int, reason string) {
	arrays := g.unsettledArrays()
	if len(arrays) == 0 {
		return 0, ""
	}
	for rank := range g.Job.Spec.Size() {
		awaited := g.awaitedArray(arrays, rank)
		if awaited == nil || g.Record != nil && g.Record.DerivedJobs != nil && g.Record.DerivedJobs.Ended(rank) {
			continue
		}
		switch count++; {
		case count > 1:
		case awaited.Unknown:
			reason = fmt.Sprintf("the unknown job %q, until a job of that name has run", awaited.ID)
		default:
			reason = fmt.Sprintf("the members with their indexes of job %q to succeed", awaited.ID)
		}
	}
	if count == 0 {
		return 0, ""
	}
	return count, fmt.Sprintf("%d wait for %s", count, reason)
}
