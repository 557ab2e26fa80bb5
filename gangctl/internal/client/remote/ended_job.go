package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// EndedJob is what it takes to run a job again.
type EndedJob struct {
	// Job has a Spec. It is Nomad's copy if InNomad is set, and otherwise the history's.
	Job     *jobspec.Job
	InNomad bool
	Report  *report.Job
	// FailedIndexes are those of an array's members that failed.
	FailedIndexes []int
}

// EndedJob reads the jobspec of the run that a report is on, from Nomad or else from the history.
func (c *Client) EndedJob(ctx context.Context, job *report.Job) (*EndedJob, error) {
	stored, err := c.Nomad.AnyJob(ctx, KeyOf(job))
	switch {
	case err != nil:
		return nil, err
	case stored == nil:
		ended, err := c.collectedJob(ctx, job)
		if err != nil {
			return nil, fmt.Errorf("it has been collected, so only the history can have its jobspec: %w", err)
		}
		return ended, nil
	case stored.Spec == nil:
		return nil, errors.New("a job without the hold has that ID now")
	}
	return &EndedJob{Job: stored, InNomad: true, Report: job, FailedIndexes: indexesOf(job.FailedMembers)}, nil
}

func (c *Client) collectedJob(ctx context.Context, job *report.Job) (*EndedJob, error) {
	run, err := c.HistoryRun(ctx, KeyOf(job))
	if err != nil {
		return nil, err
	}
	if run.State != job.State || endedBefore(&run.Job, job) {
		return nil, errors.New("the history doesn't have the end of this run yet")
	}
	raw, err := get[json.RawMessage](ctx, c, report.RouteHistoryJobspec+"?"+report.RunQuery{Namespace: run.Namespace, Run: run.Run}.Values().Encode(), nil)
	if err != nil {
		return nil, err
	}
	ended := &EndedJob{Report: &run.Job, FailedIndexes: indexesOf(run.FailedMembers)}
	if ended.Job, err = jobspec.WithHold(raw, run.Namespace); err == nil && run.FailedIndexes != "" {
		// The array's own entry also knows the members that never became jobs.
		ended.FailedIndexes, err = jobspec.ParseIndexes(run.FailedIndexes)
	}
	return ended, err
}

func indexesOf(members []report.FailedMember) (indexes []int) {
	for _, m := range members {
		indexes = append(indexes, m.Index)
	}
	return indexes
}
