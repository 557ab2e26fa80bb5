package loop_test

import (
	"slices"
	"strconv"
	"time"

	"caravan/gangctl/internal/report"
)

// This file joins simulation_tasks_test.go and simulation_slurm_test.go, as "sbatch --array" does: arrays that reuse their
// members have Slurm's options, and other jobs depend on them or on one of their tasks. Only the seeds named "sweeps" have both.

const firstSeedWithSweeps = 1 << 24

// awaitedTasks returns the indexes of the array that a job's dependency names.
func (j *job) awaitedTasks() []int {
	if index, err := strconv.Atoi(j.afterTask); err == nil {
		return []int{index}
	}
	return j.after.indexes
}

// tasksSucceeded reports whether each of some tasks of an array had succeeded by a time.
func (a *audit) tasksSucceeded(array *job, indexes []int, at time.Time) bool {
	runs := a.runsOf(array)
	return !slices.ContainsFunc(indexes, func(index int) bool {
		return !slices.ContainsFunc(runs, func(run taskRun) bool { return run.index == index && run.succeeded && happenedBy(run.ended, at) })
	})
}

// tasksMayNotSucceed reports whether any of some tasks may count as failed or cancelled. Only one that its member
// went on from, in an array that was never submitted anew, can't.
func (a *audit) tasksMayNotSucceed(array *job, indexes []int) bool {
	runs := a.runsOf(array)
	if job := a.finalReport(array); job != nil && job.State == report.Succeeded && array.revision == 0 && !array.userDid(time.Time{}, time.Now(), stopped, purged) {
		return false
	}
	return array.revision > 0 || array.userDid(time.Time{}, time.Now(), stopped, purged) || slices.ContainsFunc(indexes, func(index int) bool {
		return !slices.ContainsFunc(runs, func(run taskRun) bool { return run.index == index && run.wentOn })
	})
}

// dependencyOnTasksIsMet reports whether a job's dependency on such an array may have been met at a time.
func (a *audit) dependencyOnTasksIsMet(j *job, at time.Time) bool {
	awaited, runs := j.awaitedTasks(), a.runsOf(j.after)
	switch j.afterKey {
	case afterSuccessKey:
		return a.tasksSucceeded(j.after, awaited, at)
	case afterStartKey:
		// A task counts as started once it is given out, and as good as started once it has ended.
		since := at.Add(-j.afterDelay).Add(maxLag)
		return !slices.ContainsFunc(awaited, func(index int) bool {
			started := slices.ContainsFunc(runs, func(run taskRun) bool { return run.index == index && happenedBy(run.started, since) })
			return !started && !a.tasksMayNotSucceed(j.after, []int{index})
		})
	}
	return a.tasksMayNotSucceed(j.after, awaited)
}

// dependencyOnTasksMayFail reports whether such a dependency may turn out never to be met.
func (a *audit) dependencyOnTasksMayFail(j *job) bool {
	if j.afterKey == afterSuccessKey {
		return a.tasksMayNotSucceed(j.after, j.awaitedTasks())
	}
	return a.tasksSucceeded(j.after, j.awaitedTasks(), time.Now())
}

// checkTaskIsNotRequeued: with gang_requeue = "false" and no restarts, a task that has begun never begins again.
func (a *audit) checkTaskIsNotRequeued(run taskRun, later []taskRun) {
	j := run.job
	i := slices.IndexFunc(later, func(again taskRun) bool { return again.index == run.index && again.revision == run.revision })
	if j.noRequeue && i >= 0 && !j.userDid(run.started.Add(-maxLag), later[i].started, changedInPlace, scaled) && !j.mayRunAgain(run.started, later[i].started) {
		a.reportBrokenPromise(4, j, "is never to be requeued, began task %d at %s in %.8s, and again at %s in %.8s",
			run.index, run.started, run.alloc, later[i].started, later[i].alloc)
	}
}
