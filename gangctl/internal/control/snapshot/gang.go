package snapshot

import (
	"cmp"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// untilFurtherNotice is how many seconds ahead to put the NotBefore of a gang that waits for an event.
const untilFurtherNotice = 30

// shownJob is a job as the scheduler is to see it. Writes to Nomad don't hold up the next decision, so
// that is made as if they had arrived. Otherwise it would give the same room out twice, or stop a second
// victim for one gang.
type shownJob struct {
	// Job is nil for one that is gone.
	*state.Job
	// description is nil if the job can't be a gang of the snapshot.
	description *state.Description
	standIn     bool
}

func show(s *state.State, key jobspec.Key) shownJob {
	if j := s.Jobs[key]; j == nil || !j.Managed {
		return shownJob{Job: j}
	}
	shown := shownJob{Job: s.Jobs[key].AfterWork()}
	if standIn := shown.StandIn(!shown.Idle()); standIn != nil {
		shown.Job = &state.Job{Key: key, DerivedID: shown.DerivedID, Gang: *standIn, Managed: true, Description: shown.Description, Interrupted: shown.Interrupted}
		shown.standIn = true
	}
	if !shown.PastMaxWaiting && shown.HasSpec() && (shown.Phase() != record.Done || shown.HoldsResources()) {
		shown.description = describeUnder(s, shown.Job, cmp.Or(s.Parent(shown.Job), shown.Job).AfterWork().Record)
	}
	return shown
}

func (j shownJob) requested() []string {
	if j.description == nil {
		return nil
	}
	return claimsOf(j.description.Gang.Groups)
}

// build is what the entries of one snapshot share.
type build struct {
	state    *state.State
	claims   map[string]bool
	promised []string
	// expectedOutcomes keeps the answers of expectedOutcome.
	expectedOutcomes map[jobspec.Key]record.Outcome
}

// translation makes one job's entry.
type translation struct {
	*build
	job *state.Job

	description *state.Description
	gang        sched.Gang
	// counted has the allocations that gang accounts for.
	counted map[*nomad.Alloc]bool
	// placeholders is room that the job keeps for another, which Nomad has yet to get.
	placeholders []sched.Other
	// tentative is as in an entry.
	tentative bool
}

func (b *build) translate(shown shownJob) entry {
	if shown.Job == nil {
		return entry{}
	}
	t := translation{build: b, job: shown.Job, description: shown.description, tentative: shown.standIn}
	if len(shown.Allocs)+len(shown.Predecessors) > 0 {
		t.counted = make(map[*nomad.Alloc]bool, len(shown.Allocs))
	}
	e := entry{requested: shown.requested()}
	if t.description != nil && len(t.description.Gang.Groups) > 0 && t.describeGang() {
		e.gang = new(t.gang)
	}
	e.others, e.tentative = append(t.others(), t.placeholders...), t.tentative
	return e
}

// describeGang returns false for a job that the scheduler has nothing to decide about.
func (t *translation) describeGang() bool {
	j, phase := t.job, t.job.Phase()
	t.gang = t.description.Gang
	t.gang.Submitted, t.gang.Owner = Seconds(j.Job.Submitted), j.ShownOwner().User
	if r := j.Record; r != nil {
		t.gang.Submitted = Seconds(r.Submitted)
		if phase != record.Queued {
			t.gang.Queue = cmp.Or(t.gang.Queue, r.Current.Queue)
		}
	}
	// The time before its gang_begin gives it no seniority.
	t.gang.Submitted = max(t.gang.Submitted, Seconds(t.job.Begin()))
	switch {
	case j.Admitting() && phase != record.Running:
		t.gang.Phase, t.gang.Members = sched.Active, t.plannedMembers()
		t.gang.Started, t.gang.Starting, t.gang.Preparing = Seconds(j.Work.Since), true, t.description.Spec.NeedsPreparation()
	case phase == record.Starting || phase == record.Running:
		t.describeActive()
	case j.HoldsResources(), phase == record.Stopping:
		t.gang.Phase = sched.Stopping
		for _, alloc := range j.Allocs {
			t.addMember(alloc, true)
		}
		t.addPreviousRoom()
	case !t.describeWaiting():
		return false
	}
	t.addIdleness()
	t.restrict()
	t.describeMoves()
	return true
}

func (t *translation) describeActive() {
	j, spec, current := t.job, t.description.Spec, &t.job.Record.Current
	t.gang.Phase = sched.Active
	t.addActiveMembers()
	t.gang.Started, t.gang.Warned = Seconds(cmp.Or(current.Started, current.Admitted)), current.Warned
	t.gang.Grow = spec.Options.Grow && !j.Admitting() && j.CanGrow()
	t.gang.Starting, t.gang.Preparing = j.Phase() == record.Starting, !j.RanCommands() && spec.NeedsPreparation()
	if !t.gang.Starting && !t.gang.Preparing && t.gang.Walltime > 0 {
		if start := j.WalltimeStart(); start.IsZero() {
			t.gang.Starting = true
		} else {
			t.gang.StartDelay = start.Sub(current.Started).Seconds()
		}
	}
	if slices.ContainsFunc(t.gang.Groups, func(group sched.Group) bool { return group.Min > 0 }) && !j.CanShrink() {
		t.gang.Groups = slices.Clone(t.gang.Groups)
		for i := range t.gang.Groups {
			t.gang.Groups[i].Min = 0
		}
	}
}

// describeWaiting returns false for a job that isn't in line.
func (t *translation) describeWaiting() bool {
	j, spec := t.job, t.description.Spec
	if !j.Admissible() || j.Paused() || t.description.Problem != nil || spec.Size() == 0 {
		return false
	}
	t.gang.After = t.expectedDependencies()
	// A job that runs as derived jobs, or whose time has yet to come, is in line only for the verdict on its dependencies.
	if spec.Kind == jobspec.Launcher || (spec.Kind != jobspec.Gang || j.AwaitsBegin()) && AllMet(t.gang.After) {
		return false
	}
	if parent := t.state.Parent(j); parent != nil {
		if expected := parent.AfterWork(); !expected.MayStartDerived(j.AsDerived()) || j.Withheld != "" || parent.Job.Stop || expected.Paused() {
			return false
		}
		// The event that is being looked up is most likely the parent's stop.
		t.tentative = t.tentative || parent.LookupIndex != 0
		// Siblings that are registered together reach Nomad in any order, and the lowest must go first.
		t.tentative = t.tentative || parent.Work != nil && slices.Contains(parent.Work.Starts, j.Key)
		t.placeAmongSiblings(parent)
	} else if j.IsDerived() && t.state.UnreadableRecord(j.DerivedID.Parent) == "" {
		// Its parent is gone or starts anew, so it is about to be stopped.
		return false
	}
	if r := j.Record; r != nil && r.Phase == record.Starting {
		t.gang.InDoubtUntil = Seconds(r.Current.Admitted.Add(t.state.Config.StartTimeout))
	}
	t.gang.NoPreempt = !j.MayPreempt()
	if j.AwaitsPredecessorExit {
		t.gang.NotBefore = Seconds(t.state.Now) + untilFurtherNotice
	}
	t.addPreviousRoom()
	return true
}

// restrict tells the scheduler what Nomad has against the gang, and what can't be done to it just now.
func (t *translation) restrict() {
	j, gang := t.job, &t.gang
	gang.NotBefore = max(gang.NotBefore, Seconds(j.NotBefore()))
	gang.NoPreempt = gang.NoPreempt || j.Vetting.PreemptedInVain
	// Every later preemption waits for one that can't be carried out, so that must leave the decision.
	gang.Protected = gang.Protected || gang.Phase == sched.Active && (j.Failure != nil || j.Slow())
	gang.DefersPreemption = gang.DefersPreemption || gang.Phase == sched.Waiting && (j.Slow() || t.tentative)

	verdict := j.Vetting.Verdict
	if verdict == nil || j.Vetting.Spec != t.description.Spec {
		return
	}
	gang.Groups = slices.Clone(gang.Groups)
	for i, causes := range verdict.Excluded {
		gang.Groups[i].Nodes = t.state.Cluster.WithoutNodes(gang.Groups[i].Nodes, causes)
	}
	for i, most := range verdict.MostPerNode {
		limit := t.state.Cluster.LimitPerNode("Nomad's plan", most)
		limit.Temporary = true
		gang.Groups[i].Limits = append(slices.Clip(gang.Groups[i].Limits), limit)
	}
}
