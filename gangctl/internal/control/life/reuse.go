package life

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/gate"
)

// This file is about gang_reuse_members: the member of a derived job goes on to further tasks of its array.
//
// One write to the derived job's record stores both that a task has succeeded and which one follows. The record is
// then the new task's run, so its walltime, restarts and preemptions need nothing of their own. The parent copies the
// successes into its record afterwards. It gives out no task while such a write is in doubt.

const (
	// maxUnrecorded is how many successes a member may be ahead of its parent's record.
	maxUnrecorded = 64
	// After a shortTask a member leaves the last derived job in line for the end. That one claims any room that comes
	// free, and registering another for each task would take longer than the tasks do.
	shortTask = 10 * time.Second
)

// Reply is what a derived job's record has to say to a member that has finished a task.
type Reply int

// The replies.
const (
	// NotYours is for a member that doesn't have that task.
	NotYours Reply = iota
	// NotYet means that the member must wait for the job's own life to catch up with it.
	NotYet
	// Undecided means that one of GoOn and StopAfterTask must be saved first.
	Undecided
	// RunLater sends the member on to the record's LaterTask, and Exit lets it end.
	RunLater
	Exit
)

// TaskIndex returns the index of the task that a derived job of an array has now.
func (g *Gang) TaskIndex() (index int, found bool) {
	if later := g.laterTask(); later != nil {
		return later.Index, true
	}
	return g.Job.Spec.MemberIndex()
}

// ReplyTo returns the reply to an allocation that has finished the task with an index.
func (g *Gang) ReplyTo(allocID string, finished int) Reply {
	members, shortID := g.Members(), gate.ShortID(allocID)
	if len(members) != 1 || members[0].ShortID != shortID || !g.recordApplies() {
		return NotYours
	}
	later, phase := g.laterTask(), g.Phase()
	switch index, found := g.TaskIndex(); {
	case later != nil && later.Alloc == shortID && later.Before.Index == finished && (phase == record.Running || phase == record.Stopping):
		return RunLater
	case !found || index != finished:
		return NotYours
	case phase != record.Running || g.Record.Current.LastTask:
		return Exit
	case len(g.preparingGroups()) > 0:
		return NotYet
	}
	return Undecided
}

// laterTasksOf counts the tasks that the member with a gate.ShortID has been given after its first.
func (g *Gang) laterTasksOf(shortID string) int {
	if later := g.laterTask(); later != nil && later.Alloc == shortID {
		return later.Number
	}
	return 0
}

// exitedUnanswered reports whether a reused member has exited without an answer to its request for a task. If so, finished
// says that it had finished the task on record. Otherwise it never began that one.
func (g *Gang) exitedUnanswered(alloc *nomad.Alloc) (exited, finished bool) {
	if !g.Spec().Options.ReuseMembers || alloc.Live() {
		return false, false
	}
	group := g.SpecGroup(g.GroupOf(alloc))
	if group == nil || len(group.MainTasks()) != 1 {
		return false, false
	}
	task := alloc.Tasks[group.MainTasks()[0]]
	if !task.Exited || !jobspec.IsUnansweredCode(task.ExitCode) {
		return false, false
	}
	return true, task.ExitCode == jobspec.UnansweredCode(g.laterTasksOf(gate.ShortID(alloc.ID)))
}

// StopAfterTask stores that the attempt's member gets no further task, so that no late request can still give it one.
func (g *Gang) StopAfterTask() *Action {
	r := g.EditRecord()
	r.Current.LastTask = true
	return &Action{Save: r}
}

// GoOn stores that a derived job's task has succeeded after some time, and that its member now runs the one with a rank.
func (d DerivedJob) GoOn(parent *Gang, rank int, took time.Duration, crowded bool) *Action {
	groups, r := parent.DerivedGroups(), d.EditRecord()
	finishedRank, _ := d.TaskRank(groups)
	finishedIndex, _ := d.TaskIndex()
	task, alloc := parent.Job.Spec.TaskAt(groups[parent.Job.Spec.GroupIndex(d.Group)], rank), d.Members()[0].ShortID
	later := &record.LaterTask{
		Rank: rank, Index: task.Index, AllocIndex: task.AllocIndex, Alloc: alloc, Since: d.Now, Number: d.laterTasksOf(alloc) + 1,
		Succeeded: append(parent.unrecordedSuccesses(d), finishedRank), FirstStart: d.CommandsFirstStarted(),
		Before: record.FinishedTask{
			Run: r.RunID(), Index: finishedIndex, Attempt: r.Attempt, Restarts: r.Restarts, Started: r.Current.Started, Took: took, Crowded: crowded,
			Later: d.laterTasksOf(alloc) > 0,
		},
	}
	r.Later, r.Run = later, fmt.Sprintf("%.12x", sha256.Sum256(fmt.Appendf(nil, "%s %d", r.RunID(), task.Index)))
	r.Attempt, r.Restarts, r.BackoffCount, r.Moves, r.RanEarlier, r.WalltimeUsed = 1, 0, 0, 0, 0, 0
	r.PastAttempts, r.Changes, r.SuspectGPUs, r.IdleRequeues = nil, nil, nil, record.IdleRequeues{}
	r.Current.Started, r.Current.Warned, r.Current.IdleWarning = d.Now, false, record.IdleWarning{}
	return &Action{Save: r}
}

// unrecordedSuccesses returns the ranks that a derived job's member has gone on from, and that the parent's record lacks.
func (g *Gang) unrecordedSuccesses(d DerivedJob) []int {
	if d.laterTask() == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.laterTask().Succeeded), g.TaskEnded)
}

// KeepsUpWith reports whether an array can give a member an answer now, of which it is sure.
func (g *Gang) KeepsUpWith(d DerivedJob, derived []DerivedJob) bool {
	return !g.tasksInDoubt(derived) && len(g.unrecordedSuccesses(d)) < maxUnrecorded
}

// WantsMoreOf reports whether a parent would let the member of a derived job go on, if it has a task for it.
func (g *Gang) WantsMoreOf(d DerivedJob) bool {
	if g.Job == nil || g.Job.Spec == nil || g.Job.Stop || g.Phase() != record.Split || !g.recordApplies() || g.Problem() != nil {
		return false
	}
	rank, current := d.TaskRank(g.DerivedGroups())
	// The stop of a cancelled task may be on its way, and must not hit the next.
	return current && g.Job.Spec.Options.ReuseMembers && g.Job.Spec.Fingerprint == g.Record.Fingerprint && !g.Paused() &&
		!g.TaskEnded(rank) && !g.Record.Tasks.Cancelled.Has(rank)
}

// MayBeReplaced reports whether a derived job has only ever waited, so that the member of another can take its task.
func (d DerivedJob) MayBeReplaced() bool {
	return d.Record == nil && d.Active() && !d.Admitting && !d.SaveInDoubt
}

// NextTasks returns the ranks of a group for the members that have asked, whose last tasks took some times. Fewer get
// one where more run than the array allows. kept has the derived jobs that keep their tasks, though they may not exist yet.
func (g *Gang) NextTasks(group string, took []time.Duration, derived []DerivedJob, kept []jobspec.Key) (ranks []int) {
	groups, count := g.DerivedGroups(), len(took)
	taken, running, lastInLine := takenTasks(groups, derived), 0, -1
	for _, key := range kept {
		id, _ := jobspec.ParseDerivedID(key)
		if rank, current := RankOf(groups, id); current {
			taken[rank] = true
		}
	}
	earlier := g.unsettledArrays()
	free := func(rank int) bool { return g.isNext(rank, earlier) && !taken[rank] }
	for _, d := range derived {
		switch rank, current := d.TaskRank(groups); {
		case !current:
		case !d.MayBeReplaced():
			taken[rank] = true
			if d.Active() && (d.Admitting || d.Phase() != record.Queued && !d.Record.Current.LastTask) {
				running++
			}
		case d.Group == group && free(rank) && slices.ContainsFunc(took, func(t time.Duration) bool { return t < shortTask }):
			lastInLine = max(lastInLine, rank)
		}
	}
	if most := g.MaxParallel(); most > 0 {
		count -= max(0, running-most)
	}
	own := groups[g.Job.Spec.GroupIndex(group)]
	for rank := own.FirstRank; rank < own.FirstRank+own.Count && len(ranks) < count; rank++ {
		if free(rank) && rank != lastInLine {
			ranks = append(ranks, rank)
		}
	}
	if lastInLine >= 0 && len(ranks) < count {
		ranks = append(ranks, lastInLine)
	}
	return ranks
}
