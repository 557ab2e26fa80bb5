package life

import (
	"cmp"
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/jobspec"
)

// This file is about the single tasks of an array: which derived job has each, and what users ask of them.

// TaskRank is RankOf for the task that the derived job has now, which may be a later one than it began with.
func (d DerivedJob) TaskRank(groups []jobspec.DerivedGroup) (rank int, current bool) {
	rank, current = RankOf(groups, d.DerivedID)
	if later := d.laterTask(); later != nil && current {
		rank = later.Rank
	}
	return rank, current
}

// EarlierSuccesses returns the ranks of the tasks that the job has finished before its present one.
func (d DerivedJob) EarlierSuccesses() []int {
	if later := d.laterTask(); later != nil {
		return later.Succeeded
	}
	return nil
}

func (g *Gang) laterTask() *record.LaterTask {
	if g == nil || g.Record == nil {
		return nil
	}
	return g.Record.Later
}

// MaxParallel returns the most derived jobs of a parent that may run at once, or 0.
func (g *Gang) MaxParallel() int {
	if g.Record != nil && g.Record.Overrides.MaxParallel != nil {
		return *g.Record.Overrides.MaxParallel
	}
	return g.Job.Spec.Options.MaxParallel
}

// TaskEnded reports whether an array's record has the outcome of the task with a rank.
func (g *Gang) TaskEnded(rank int) bool {
	return g.Record != nil && g.Record.DerivedJobs != nil && g.Record.DerivedJobs.Ended(rank)
}

// CancelTasks returns the record of an array whose tasks with some ranks are to be stopped, or never to start.
func (g *Gang) CancelTasks(ranks []int, change record.Change) *record.Record {
	r := g.EditRecord()
	for _, rank := range ranks {
		r.Tasks.Cancelled.Add(rank)
		r.Tasks.Paused.Remove(rank)
	}
	r.AddChange(change)
	if size := g.Job.Spec.Size(); g.Phase() == record.Queued && r.Tasks.Cancelled.Count() == size {
		ended := *g
		ended.Record = r
		return ended.End(record.Cancelled, cancelledTasksReason(size, size)).Save
	}
	return r
}

func cancelledTasksReason(cancelled, total int) string {
	return fmt.Sprintf("%d of %d members were cancelled", cancelled, total)
}

// PauseTasks returns the record of an array whose tasks with some ranks stay out of line.
func (g *Gang) PauseTasks(ranks []int, change record.Change) *record.Record {
	r := g.EditRecord()
	for _, rank := range ranks {
		r.Tasks.Paused.Add(rank)
	}
	r.Tasks.Pause = change
	r.AddChange(change)
	return r
}

// ResumeTasks returns the record of an array whose tasks with some ranks are in line again. If the whole array is
// paused, that becomes a pause of its other tasks.
func (g *Gang) ResumeTasks(ranks []int, change record.Change) *record.Record {
	r := g.EditRecord()
	if r.IsPaused() {
		for rank := range g.Job.Spec.Size() {
			if !g.TaskEnded(rank) && !r.Tasks.Cancelled.Has(rank) {
				r.Tasks.Paused.Add(rank)
			}
		}
		r.Tasks.Pause, r.Paused = r.Paused, record.Change{}
	}
	for _, rank := range ranks {
		r.Tasks.Paused.Remove(rank)
	}
	r.AddChange(change)
	return r
}

// pauseOfTask returns the pause that an array has for the task of one derived job alone, if any.
func (g *Gang) pauseOfTask(d DerivedJob) record.Change {
	if len(g.Record.Tasks.Paused) == 0 || g.Job == nil || g.Job.Spec == nil || g.Job.Spec.Problem != nil {
		return record.Change{}
	}
	if rank, current := d.TaskRank(g.DerivedGroups()); current && g.Record.Tasks.Paused.Has(rank) {
		return g.Record.Tasks.Pause
	}
	return record.Change{}
}

// endCancelledTasks notes the end of the cancelled tasks that no derived job has, and reports whether there were any.
func endCancelledTasks(r *record.Record, exists map[int]bool) (changed bool) {
	for rank := range r.Tasks.Cancelled.Without(r.DerivedJobs.Failed).All() {
		if !exists[rank] && !r.DerivedJobs.Ended(rank) {
			r.DerivedJobs.Failed.Add(rank)
			changed = true
		}
	}
	return changed
}

// takenTasks returns the ranks that members have gone on to or from, or may be about to.
func takenTasks(groups []jobspec.DerivedGroup, derived []DerivedJob) map[int]bool {
	taken := map[int]bool{}
	for _, d := range derived {
		if _, current := RankOf(groups, d.DerivedID); !current {
			continue
		}
		for _, later := range []*record.LaterTask{d.laterTask(), d.Taking} {
			if later != nil {
				taken[later.Rank] = true
				for _, rank := range later.Succeeded {
					taken[rank] = true
				}
			}
		}
	}
	return taken
}

// Superseded returns a test for the derived jobs whose tasks the member of another has taken.
func Superseded(groups []jobspec.DerivedGroup, derived []DerivedJob) func(DerivedJob) bool {
	taken := takenTasks(groups, derived)
	return func(d DerivedJob) bool {
		rank, current := RankOf(groups, d.DerivedID)
		return current && taken[rank] && d.laterTask() == nil && d.Taking == nil
	}
}

// tasksInDoubt reports whether a member may have been given a task that no record is known to show.
func (g *Gang) tasksInDoubt(derived []DerivedJob) bool {
	return g.Job.Spec.Options.ReuseMembers && slices.ContainsFunc(derived, func(d DerivedJob) bool {
		return d.SaveInDoubt && d.Phase() == record.Running
	})
}

// WithheldTasks says, for each waiting derived job of a valid array that must not start just now, why that is.
func (g *Gang) WithheldTasks(derived []DerivedJob) map[jobspec.Key]string {
	groups, most, running := g.DerivedGroups(), g.MaxParallel(), 0
	superseded, inDoubt := Superseded(groups, derived), g.tasksInDoubt(derived)
	withheld := map[jobspec.Key]string{}
	var inLine []DerivedJob
	for _, d := range derived {
		switch rank, current := d.TaskRank(groups); {
		case !current || !d.Active():
		case d.Admitting || d.Record != nil && d.Record.Phase != record.Queued:
			running++
		case g.Record.Tasks.Cancelled.Has(rank):
			withheld[d.Key()] = "0 of 1 members will start, since the task is being cancelled"
		case superseded(d), inDoubt && d.laterTask() == nil:
			withheld[d.Key()] = "0 of 1 members can start, since another member may have taken the task"
		case !d.Paused() && !g.TaskEnded(rank):
			inLine = append(inLine, d)
		}
	}
	if most == 0 {
		return withheld
	}
	// One whose admission may have been saved has its place first.
	slices.SortStableFunc(inLine, func(a, b DerivedJob) int { return cmp.Compare(boolRank(b.SaveInDoubt), boolRank(a.SaveInDoubt)) })
	for _, d := range inLine[min(len(inLine), max(0, most-running)):] {
		withheld[d.Key()] = fmt.Sprintf("0 of 1 members can start, since at most %d of the array may run at once", most)
	}
	return withheld
}

func boolRank(b bool) int {
	if b {
		return 1
	}
	return 0
}
