package nomad

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// Submit registers a job as "nomad job run" does.
func (c *Client) Submit(ctx context.Context, key jobspec.Key, raw []byte, source *api.JobSubmission) error {
	_, err := c.register(ctx, key, raw, source, nil)
	return err
}

// Create registers a job, whose source may be nil. It fails with ErrConflict if there is one
// with that ID.
func (c *Client) Create(ctx context.Context, key jobspec.Key, raw []byte, source *api.JobSubmission) error {
	_, err := c.register(ctx, key, raw, source, new(uint64))
	return err
}

// Replace registers raw as the next version of a job, keeps the source that the user submitted,
// and returns the job as it then is. It fails with ErrConflict unless current is still the latest version.
func (c *Client) Replace(ctx context.Context, current *jobspec.Job, raw []byte) (*jobspec.Job, error) {
	source, err := c.source(ctx, current)
	if err != nil {
		return nil, err
	}
	defer c.accidentalJobs.beginReplace(current)()
	index, err := c.register(ctx, current.Key, raw, source, &current.Index)
	if err != nil {
		return nil, err
	}
	after, err := c.Job(ctx, current.Key)
	if err != nil || after == nil || after.Index != index || after.CreateIndex == current.CreateIndex && after.Version <= current.Version+1 {
		return after, err
	}
	// Before 2.0.1, Nomad checks the index before it writes, and lets another write come between.
	if after.Version == 0 {
		if err = c.Stop(ctx, after.Key, true); err == nil {
			c.accidentalJobs.add(after)
		}
	} else {
		err = c.Revert(ctx, after, after.Version-1)
	}
	if err != nil {
		return nil, fmt.Errorf("put back a change that was overwritten: %w", err)
	}
	return c.Job(ctx, current.Key)
}

// source returns nil for a job that was submitted without one.
func (c *Client) source(ctx context.Context, job *jobspec.Job) (source *api.JobSubmission, err error) {
	endpoint := fmt.Sprintf("%s/submission?version=%d", jobPath(job.Key), job.Version)
	_, err = c.get(ctx, job.Namespace, endpoint, &source)
	if notFound(err) && (job.Spec == nil || !job.Spec.Derived()) {
		if _, err = c.jobAt(ctx, job.Key, job.Index); err == nil {
			_, err = c.get(ctx, job.Namespace, endpoint, &source)
		}
	}
	if err != nil && !notFound(err) {
		return nil, fmt.Errorf("read the source of job %s: %w", job.Key, err)
	}
	return source, nil
}

// register returns the index of the job's new version. Unless enforcedIndex is nil, it fails with ErrConflict
// if the job is at another index. An index of 0 means that there must be no such job.
func (c *Client) register(ctx context.Context, key jobspec.Key, raw []byte, source *api.JobSubmission, enforcedIndex *uint64) (uint64, error) {
	request := map[string]any{"Job": json.RawMessage(raw), "Submission": source, "EnforceIndex": enforcedIndex != nil, "JobModifyIndex": enforcedIndex}
	var response api.JobRegisterResponse
	if err := c.put(ctx, key.Namespace, "/v1/jobs", request, &response); err != nil {
		return 0, registrationError(key, err)
	}
	return response.JobModifyIndex, nil
}

func registrationError(key jobspec.Key, err error) error {
	if strings.Contains(err.Error(), api.RegisterEnforceIndexErrPrefix) {
		err = ErrConflict
	}
	return fmt.Errorf("register job %s: %w", key, err)
}

// Revert makes an earlier version of a job the next one, unless current is no longer the latest.
func (c *Client) Revert(ctx context.Context, current *jobspec.Job, version uint64) error {
	request := api.JobRevertRequest{JobID: current.ID, JobVersion: version, EnforcePriorVersion: &current.Version}
	if err := c.put(ctx, current.Namespace, jobPath(current.Key)+"/revert", request, &api.JobRegisterResponse{}); err != nil {
		return fmt.Errorf("revert job %s to version %d: %w", current.Key, version, err)
	}
	return nil
}
