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
	return c.EndedRun(ctx, run)
}

// EndedRun reads the jobspec of one of the history's runs.
func (c *Client) EndedRun(ctx context.Context, run *report.Run) (*EndedJob, error) {
	raw, err := askAboutRun[json.RawMessage](ctx, c, report.RouteHistoryJobspec, report.RunQuery{Namespace: run.Namespace, Run: run.Run})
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

// JobIfAny is Job, but returns nil if there is none.
func (c *Client) JobIfAny(ctx context.Context, key jobspec.Key) (*report.Job, error) {
	job, err := c.Job(ctx, key)
	if isNotFound(err) {
		return nil, nil //nolint:nilnil // That there is none is an answer.
	}
	return job, err
}

// Successor returns the caller's newest job with the name of another, or nil unless that is newer.
func (c *Client) Successor(ctx context.Context, caller Caller, old *report.Job) (newer *report.Job, err error) {
	named, err := c.named(ctx, old.Namespace, old.Name)
	if err != nil || old.Name == "" {
		return nil, err
	}
	if newest := c.newestOwn(ctx, old.Namespace, old.Name, caller, named); newest != nil && newest.ID != old.ID && newest.Submitted.After(old.Submitted) {
		newer = newest
	}
	return newer, nil
}

// IsLauncher reports whether Nomad is known to have a job as a periodic or parameterized one.
func (c *Client) IsLauncher(ctx context.Context, key jobspec.Key) bool {
	stored, err := c.Nomad.AnyJob(ctx, key)
	return err == nil && stored != nil && stored.Spec != nil && stored.Spec.Kind == jobspec.Launcher
}

func indexesOf(members []report.FailedMember) (indexes []int) {
	for _, m := range members {
		indexes = append(indexes, m.Index)
	}
	return indexes
}
