package loop_test

import (
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/control/journal"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad/nomadtest"
	"caravan/gangctl/internal/report"
)

// checkTasks holds an array of simulation_tasks_test.go to the promises.
func (a *audit) checkTasks(j *job) {
	a.checkNotLost(j)
	a.checkReasons(j)
	a.checkNoStaleBookings(j)
	a.checkDependency(j)
	a.checkSlurmOptions(j)
	runs := a.runsOf(j)
	allocs := map[string]bool{}
	for _, run := range runs {
		allocs[run.alloc] = true
	}
	a.log.Info("TASKS", "job", j.id, "reuses", j.reusesMembers, "tasks", len(j.indexes), "runs", len(runs), "allocations", len(allocs))
	for i, run := range runs {
		a.checkTaskRunsOnce(run, runs[i+1:])
		a.checkTaskWasWanted(run)
		a.checkMaxParallel(run, runs[:i])
		a.checkTaskIsNotRequeued(run, runs[i+1:])
	}
	a.checkTasksOutcome(j, runs)
}

// runsOf returns those of an array's tasks, in the order of their starts.
func (a *audit) runsOf(j *job) []taskRun {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	runs := slices.DeleteFunc(slices.Clone(a.taskRuns), func(run taskRun) bool { return run.job != j })
	slices.SortFunc(runs, func(a, b taskRun) int { return a.started.Compare(b.started) })
	return runs
}

func (a *audit) memberOf(run taskRun) nomadtest.Member {
	return a.members[slices.IndexFunc(a.members, func(m nomadtest.Member) bool { return m.Alloc == run.alloc })]
}

// certainlySucceeded reports whether a controller must have learned of a task's success: by its member's request, or its exit.
func (a *audit) certainlySucceeded(run taskRun) bool {
	m := a.memberOf(run)
	c := lastCommand(m)
	unanswered := c.Ending == nomadtest.Exited && c.Signalled.IsZero() && jobspec.IsUnansweredCode(c.ExitCode)
	// The exit of an earlier command may have been overtaken by its restart.
	return run.wentOn || run.succeeded && !run.started.Before(c.Started) && (finished(m, true) || unanswered) && !a.endIsUnknowable(m) && m.Dismissed.IsZero()
}

// checkTaskRunsOnce: a finished task never runs again, and none runs twice at once on nodes that are in touch.
func (a *audit) checkTaskRunsOnce(run taskRun, later []taskRun) {
	for _, again := range later {
		switch {
		case again.index != run.index || again.revision != run.revision:
		case happenedBy(a.memberOf(again).OutOfTouch, again.started):
			// A member that was given up on a node that is cut off may still start.
		case a.certainlySucceeded(run):
			a.reportBrokenPromise(4, run.job, "had finished task %d at %s in %.8s, and ran it again at %s in %.8s", run.index, run.ended, run.alloc, again.started, again.alloc)
		case again.started.Before(run.ended) && a.memberOf(run).OutOfTouch.IsZero():
			a.reportBrokenPromise(4, run.job, "ran task %d twice at %s, in %.8s and %.8s", run.index, again.started, run.alloc, again.alloc)
		}
	}
}

// checkTaskWasWanted: a task doesn't start once it is cancelled, nor while it is paused.
func (a *audit) checkTaskWasWanted(run taskRun) {
	asked := func(r *taskRequest) bool {
		return r.job == run.job && r.revision == run.revision && slices.Contains(r.indexes, run.index)
	}
	for _, r := range a.taskRequests {
		resumed := run.job.userDid(r.at.Add(-maxLag), run.started, resumed) || slices.ContainsFunc(a.taskRequests, func(other *taskRequest) bool {
			return asked(other) && other.kind == resumed && other.at.After(r.at.Add(-maxLag))
		})
		// What was under way may still start, and is then stopped.
		late := run.started.After(r.at.Add(maxLag)) && (run.job.reusesMembers && len(a.memberOf(run).Commands) > 0 &&
			run.started.After(a.memberOf(run).Commands[0].Started) || a.memberOf(run).Placed.After(r.at.Add(maxLag)))
		if asked(r) && r.confirmed && late && (r.kind == stopped || r.kind == paused && !resumed) {
			a.reportBrokenPromise(4, run.job, "had task %d %s at %s, which started at %s in %.8s", run.index, r.kind, r.at, run.started, run.alloc)
		}
	}
}

func (a *audit) checkMaxParallel(run taskRun, earlier []taskRun) {
	running := 1
	for _, other := range earlier {
		// One that is being stopped has given its place up.
		if m := a.memberOf(other); other.revision == run.revision && other.ended.After(run.started) && m.OutOfTouch.IsZero() && m.Dismissed.IsZero() {
			running++
		}
	}
	if most := run.job.maxParallel; most > 0 && running > most {
		a.reportBrokenPromise(8, run.job, "ran %d tasks at %s, and allows %d", running, run.started, most)
	}
}

// checkTasksOutcome: no more tasks are ever said to have succeeded than did, and none is said to have failed that succeeded.
func (a *audit) checkTasksOutcome(j *job, runs []taskRun) {
	succeeded, certain := map[[2]int]bool{}, map[int]bool{}
	for _, run := range runs {
		if run.succeeded {
			succeeded[[2]int{run.revision, run.index}] = true
		}
		certain[run.index] = certain[run.index] || run.wentOn && j.revision == 0
	}
	for _, s := range a.samples {
		job := s.jobs[j.id]
		if job == nil || job.Parts == nil {
			continue
		}
		if job.Parts.Succeeded > len(succeeded) || job.State == report.Succeeded && job.Parts.Succeeded != len(j.indexes) {
			a.reportBrokenPromise(6, j, "is %s at %s with %+v, and only %d tasks ever succeeded", job.State, s.at, *job.Parts, len(succeeded))
			return
		}
		if i := slices.IndexFunc(job.FailedMembers, func(m report.FailedMember) bool { return certain[m.Index] }); i >= 0 {
			a.reportBrokenPromise(6, j, "is said at %s to have the failed task %d, which succeeded", s.at, job.FailedMembers[i].Index)
			return
		}
	}
}

// checkTasksInHistory: each task that a member went on from has a run of its own, each run that is said to have
// succeeded did, and the parts of an allocation follow each other without a gap.
func (a *audit) checkTasksInHistory(all history.Batch) {
	runs, parts := map[string]history.Run{}, map[string][]history.Member{}
	for _, run := range all.Runs {
		runs[run.ID] = run
	}
	entered := map[string]map[int]history.Run{}
	for _, attempt := range all.Attempts {
		for _, m := range attempt.Members {
			id, run := m.Allocation(), runs[attempt.Run]
			if parts[id] = append(parts[id], m); entered[id] == nil {
				entered[id] = map[int]history.Run{}
			}
			if run.ArrayIndex != nil && attempt.Cause == "succeeded" {
				entered[id][*run.ArrayIndex] = run
			}
		}
	}
	for _, j := range slices.DeleteFunc(slices.Clone(a.jobs), func(j *job) bool { return !j.hasTasks }) {
		truth := a.runsOf(j)
		for _, run := range truth {
			// Of an allocation that was collected unseen, only the task's run can be entered.
			enteredAlone := a.endIsUnknowable(a.memberOf(run)) && slices.ContainsFunc(all.Runs, func(r history.Run) bool {
				return r.Job == a.memberOf(run).Job && r.ArrayIndex != nil && *r.ArrayIndex == run.index && r.State == "succeeded"
			})
			if run.wentOn && entered[run.alloc][run.index].State != "succeeded" && !enteredAlone {
				a.reportBrokenPromise(6, j, "has no success in the history for task %d in %.8s", run.index, run.alloc)
			}
			for index, said := range entered[run.alloc] {
				if said.Reason != journal.ReasonUnknown && !slices.ContainsFunc(truth, func(r taskRun) bool { return r.alloc == run.alloc && r.index == index && r.succeeded }) {
					a.reportBrokenPromise(6, j, "has a success in the history for task %d in %.8s, which had none", index, run.alloc)
				}
			}
		}
	}
	for id, members := range parts {
		slices.SortFunc(members, func(a, b history.Member) int { return a.Booked.Compare(b.Booked) })
		for i := 1; i < len(members); i++ {
			assert.WithinDuration(a, members[i-1].Released, members[i].Booked, time.Duration(0), "the parts %s and %s of %.8s", members[i-1].AllocID, members[i].AllocID, id)
		}
	}
}
