package snapshot

import (
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/names"
	"caravan/internal/sched"
)

// placeAmongSiblings gives a waiting derived job its parent's place in line, and applies the parent's
// limits and spreads across its siblings, which Nomad sees as unrelated jobs.
func (t *translation) placeAmongSiblings(parent *state.Job) {
	j := t.job
	t.gang.Parent = parent.Key.String()
	t.gang.Submitted = placeInLine(parent, j.DerivedID.Number)
	if !DependsOnSiblings(j, t.description) {
		return
	}
	t.avoidSiblings(parent)
	if avoidsSiblingsGPUs(t.description) {
		t.takeTurns(t.state.DerivedJobs(parent.Key))
	}
}

// placeInLine returns the time of submission that keeps a parent's derived jobs in the order of their numbers.
func placeInLine(parent *state.Job, number int) sched.Seconds {
	const secondsBetweenSiblings = 1e-6
	return Seconds(parent.Record.Submitted) + float64(number)*secondsBetweenSiblings
}

// avoidSiblings applies the parent's limits and spreads to the next place of a derived job.
func (t *translation) avoidSiblings(parent *state.Job) {
	j, cluster := t.job, t.state.Cluster
	var sameGroup, all []sched.Member
	for _, sibling := range t.state.DerivedJobs(parent.Key) {
		// A batch job that moves has left its own place by then.
		if sibling.Key == j.Key && t.gang.Phase == sched.Active && !t.gang.Endless {
			continue
		}
		members := t.newPlaceOf(sibling, parent)
		if sibling.Admitting() || sibling.Phase() != record.Queued {
			members = append(members, sibling.Placing.MembersIn(cluster)...)
		}
		for _, alloc := range sibling.Allocs {
			if m, known := t.room(sibling, alloc); known && alloc.Live() {
				members = append(members, m)
			}
		}
		all = append(all, members...)
		if sibling.DerivedID.Group == j.DerivedID.Group {
			sameGroup = append(sameGroup, members...)
		}
	}
	t.gang.Groups = []sched.Group{cluster.AmongSiblings(t.gang.Groups[0], sameGroup, all, j.Spec().Service())}
	if avoidsSiblingsGPUs(t.description) {
		t.gang.Groups[0] = cluster.WithoutGPUsOf(t.gang.Groups[0], sameGroup)
	}
}

// takeTurns holds a derived job back while the GPU that a sibling will get isn't known.
func (t *translation) takeTurns(siblings []*state.Job) {
	j, now := t.job, Seconds(t.state.Now)
	promised := func(j *state.Job) bool { return slices.Contains(t.promised, j.Key.String()) }
	for _, sibling := range siblings {
		if sibling.Key == j.Key || sibling.DerivedID.Group != j.DerivedID.Group {
			continue
		}
		lower := sibling.DerivedID.Number < j.DerivedID.Number
		// An admission whose record may have been saved counts too, so that two are never in doubt at once.
		inDoubt := sibling.Failure != nil && sibling.Failure.SaveInDoubt && sibling.Phase() == record.Queued
		// Of two that are both to be admitted again, one must go first.
		if sibling.Admitting() || inDoubt || t.awaitsPlacement(sibling) && (!t.awaitsPlacement(j) || sibling.Phase() == record.Starting || lower) {
			t.gang.NotBefore = now + untilFurtherNotice
		}
		// Two that preempted at once could both make room on the same GPU.
		if sibling.HasSpec() && sibling.Admissible() && !promised(j) {
			goesFirst := lower && sibling.MayPreempt() && !sibling.AwaitsPredecessorExit && Seconds(sibling.NotBefore()) <= now
			t.gang.DefersPreemption = t.gang.DefersPreemption || goesFirst || promised(sibling)
		}
	}
}

// awaitsPlacement reports whether Nomad may be about to place a derived job. Only the allocation tells where:
// an admission that seemed to fail, or that of an earlier controller, may still arrive.
func (t *translation) awaitsPlacement(j *state.Job) bool {
	r := j.Record
	return r != nil && r.Phase == record.Starting && len(j.AttemptAllocs()) == 0 && t.state.Now.Sub(r.Current.Admitted) < t.state.Config.StartTimeout
}

// avoidsSiblingsGPUs reports whether a derived job of one member needs GPUs that no other of its group has.
// Whole GPUs are such anyway.
func avoidsSiblingsGPUs(d *state.Description) bool {
	return !d.Gang.DistinctOptional && d.Gang.Groups[0].DistinctSet != 0 &&
		slices.ContainsFunc(d.Spec.Groups[0].Shares, func(share jobspec.Share) bool { return share.Milli < names.WholeGPU })
}

// DependsOnSiblings reports whether a job's place depends on where the other derived jobs of its parent are.
func DependsOnSiblings(j *state.Job, d *state.Description) bool {
	if !j.IsDerived() || d.Spec.Size() != 1 || len(d.Gang.Groups) == 0 {
		return false
	}
	group := &d.Gang.Groups[0]
	return d.Spec.Service() || len(group.Limits)+len(group.Spreads) > 0 || avoidsSiblingsGPUs(d)
}

// ChangesByItself reports whether a held job's gang may differ from one snapshot to the next, though no
// job has changed and no moment of its Wake has come.
func ChangesByItself(j *state.Job) bool {
	return j.Phase() == record.Queued && (j.AwaitsPredecessorExit || DependsOnSiblings(j, j.Description) && avoidsSiblingsGPUs(j.Description))
}
