package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// These are the requests of user_requests.go for the tasks of an array that have some indexes, in ascending order.
// They pass over an index that the array lacks or whose task has ended, and refuse if that leaves none.

// CancelTasks stops the tasks, or keeps them from ever starting.
func (c *Controller) CancelTasks(ctx context.Context, key jobspec.Key, indexes []int, user string) error {
	return c.editTasks(ctx, key, indexes, record.Change{User: user, Action: record.ActionCancel}, (*state.Job).CancelTasks)
}

// PauseTasks keeps the tasks out of line until they, or the whole array, are resumed.
func (c *Controller) PauseTasks(ctx context.Context, key jobspec.Key, indexes []int, user string) error {
	return c.editTasks(ctx, key, indexes, record.Change{User: user, Action: record.ActionPause}, (*state.Job).PauseTasks)
}

// ResumeTasks puts the tasks back in line, also where the whole array is paused.
func (c *Controller) ResumeTasks(ctx context.Context, key jobspec.Key, indexes []int, user string) error {
	return c.editTasks(ctx, key, indexes, record.Change{User: user, Action: record.ActionResume}, (*state.Job).ResumeTasks)
}

func (c *Controller) editTasks(ctx context.Context, key jobspec.Key, indexes []int, change record.Change, edit func(*state.Job, []int, record.Change) *record.Record) error {
	return c.editRecord(ctx, &updateRequest{key: key, stops: true, edit: func(j *state.Job) (*record.Record, error) {
		if err := c.updates.checkChangeable(j, change.Action); err != nil {
			return nil, err
		}
		ranks, err := unfinishedRanks(j, indexes)
		if err != nil {
			return nil, err
		}
		if j.Record != nil && !j.Record.HasRoomForTasks(j.Job.Spec.Size()) {
			return nil, Refusal(fmt.Sprintf("the tasks of job %s have failed with so many different exit codes that its record has no room for this: %s the whole array", key, change.Action))
		}
		if change.Action == record.ActionPause {
			if err := checkMayRunAgain(key, change.Action, c.jobs.DerivedJobsOfTasks(j, ranks)); err != nil {
				return nil, err
			}
		}
		change.Time, change.Detail = j.Now, "index "+jobspec.FormatIndexes(indexes)
		return edit(j, ranks, change), nil
	}})
}

// unfinishedRanks returns the ranks of those tasks with some indexes that have neither ended nor been cancelled.
func unfinishedRanks(j *state.Job, indexes []int) (ranks []int, err error) {
	spec := j.Job.Spec
	if !spec.IsArray() || spec.Problem != nil {
		return nil, Refusal(fmt.Sprintf("job %s is no valid array, so it has no indexes", j.Key))
	}
	anyFound := false
	for _, index := range indexes {
		rank, found := spec.RankOfIndex(index)
		anyFound = anyFound || found
		if found && !j.TaskEnded(rank) && (j.Record == nil || !j.Record.Tasks.Cancelled.Has(rank)) {
			ranks = append(ranks, rank)
		}
	}
	switch {
	case !anyFound:
		return nil, Refusal(fmt.Sprintf("job %s has no task with the index %.100s", j.Key, jobspec.FormatIndexes(indexes)))
	case len(ranks) == 0:
		return nil, Refusal(fmt.Sprintf("the task %.100s of job %s has ended", jobspec.FormatIndexes(indexes), j.Key))
	}
	return ranks, nil
}

// RequeueTasks stops the attempts of those of the tasks that run, and puts them back in line.
func (c *Controller) RequeueTasks(ctx context.Context, key jobspec.Key, indexes []int, user string) error {
	var running []jobspec.Key
	var ranks []int
	// runsOne is asked again for each derived job, whose member may have gone on to another task meanwhile.
	runsOne := func(j *state.Job) bool {
		parent := c.jobs.Parent(j)
		if parent == nil || !parent.HasSpec() || parent.Job.Spec.Problem != nil || !j.HasSpec() || !j.InAttempt() {
			return false
		}
		rank, current := j.AsDerived().TaskRank(parent.DerivedGroups())
		_, chosen := slices.BinarySearch(ranks, rank)
		return current && chosen
	}
	err := c.editRecord(ctx, &updateRequest{key: key, edit: func(j *state.Job) (_ *record.Record, err error) {
		if err = c.updates.checkChangeable(j, record.ActionRequeue); err == nil {
			ranks, err = unfinishedRanks(j, indexes)
		}
		for _, derived := range c.jobs.DerivedJobs(key) {
			if runsOne(derived) {
				running = append(running, derived.Key)
			}
		}
		if err == nil && len(running) == 0 {
			err = Refusal(fmt.Sprintf("the task %.100s of job %s isn't running, so there is nothing to requeue", jobspec.FormatIndexes(indexes), key))
		}
		return nil, err
	}})
	if err != nil {
		return err
	}
	errs := make([]error, len(running))
	var all sync.WaitGroup
	for i, derived := range running {
		all.Go(func() {
			errs[i] = c.editRecord(ctx, &updateRequest{key: derived, stops: true, edit: func(j *state.Job) (*record.Record, error) {
				if !runsOne(j) {
					return nil, nil
				}
				return c.requeued(j, user)
			}})
		})
	}
	all.Wait()
	return errors.Join(errs...)
}
