package loop

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

// Nomad sees derived jobs as unrelated. This file tells each what it must know of its parent and its siblings.

// relateDerived updates the derived jobs of a changed parent. editRelated has marked those as changed too.
func (t *jobTable) relateDerived(parent *state.Job) {
	var derived []*state.Job
	for key := range t.derivedIDs[parent.Key] {
		if j := t.Jobs[key]; j.IsDerived() {
			derived = append(derived, j)
		}
	}
	if len(derived) == 0 {
		delete(t.Derived, parent.Key)
		return
	}
	slices.SortFunc(derived, func(a, b *state.Job) int {
		return cmp.Or(byMember(a, b), cmp.Compare(a.DerivedID.Tag, b.DerivedID.Tag))
	})
	keys := make([]jobspec.Key, len(derived))
	for i, j := range derived {
		keys[i] = j.Key
		j.AwaitsDrainTurn, j.AwaitsPredecessorExit, j.Withheld = false, false, ""
		j.FollowParent(&parent.Gang, *j.DerivedID)
		// A derived job's record must stay until its parent's has the outcome.
		j.ParentAwaitsOutcome = t.Parent(j) != nil && (parent.Failure != nil || j.Phase() != record.Queued && parent.AwaitsOutcomeOf(j.AsDerived()))
		j.ParentLacksSuccesses = parent.LacksSuccessesOf(j.AsDerived())
	}
	t.Derived[parent.Key] = keys
	if parent.HasSpec() && parent.Phase() == record.Split {
		relateSiblings(parent, derived)
	}
}

// byMember orders derived jobs by the member that they run. Those of several versions may run the same.
func byMember(a, b *state.Job) int {
	return cmp.Or(cmp.Compare(a.DerivedID.Group, b.DerivedID.Group), a.DerivedID.Number-b.DerivedID.Number)
}

func relateSiblings(parent *state.Job, derived []*state.Job) {
	first := 0
	for i := range derived {
		if i+1 == len(derived) || byMember(derived[i], derived[i+1]) != 0 {
			relateVersions(parent, derived[first:i+1])
			first = i + 1
		}
	}
	if slices.ContainsFunc(derived, func(j *state.Job) bool {
		return j.SiblingsFailedToStart || j.Record != nil && j.Record.FailedStartScore > 0
	}) {
		barred := parent.BarredBySiblings(state.AsDerivedJobs(derived))
		for _, j := range derived {
			j.SiblingsFailedToStart, j.ParentSubmitted = barred[j.Key], parent.LastSubmitted()
		}
	}
	if parent.Job.Spec.IsArray() && parent.Problem() == nil {
		withheld := parent.WithheldTasks(state.AsDerivedJobs(derived))
		for _, j := range derived {
			j.Withheld = withheld[j.Key]
		}
	}
	if slices.ContainsFunc(derived, func(j *state.Job) bool { return j.MemberToDrain() != nil }) {
		waiters := parent.DrainWaiters(state.AsDerivedJobs(derived))
		for _, j := range derived {
			j.AwaitsDrainTurn = waiters[j.Key]
		}
	}
}

// relateVersions tells the newest of the derived jobs that run one member about those that it replaces.
func relateVersions(parent *state.Job, versions []*state.Job) {
	if len(versions) == 1 {
		return
	}
	stopped := func(j *state.Job) bool { return j.Job == nil || j.Job.Stop }
	var predecessors []*nomad.Alloc
	exiting := false
	for _, j := range versions {
		// The event of a stop comes before that of the replacement, but may take longer to look up.
		exiting = exiting || j.LookupIndex != 0
		if !stopped(j) {
			continue
		}
		exiting = exiting || slices.ContainsFunc(j.Allocs, func(a *nomad.Alloc) bool { return a.Live() && !a.Lost() })
		// Only a service's replicas of this run pass on their room and their disks.
		if parent.Job.Spec.Service() && j.Record != nil && !j.Record.Submitted.Before(parent.Record.Submitted) {
			predecessors = append(predecessors, j.Allocs...)
		}
	}
	slices.SortFunc(predecessors, func(a, b *nomad.Alloc) int { return cmp.Compare(a.CreateIndex, b.CreateIndex) })
	for _, j := range versions {
		if !stopped(j) {
			j.AwaitsPredecessorExit = exiting
			// They stay known after Nomad has collected their jobs.
			if len(predecessors) > 0 {
				j.Predecessors = predecessors
			}
		}
	}
}
