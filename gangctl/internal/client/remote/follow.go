package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Follow shows a job to done until that returns true. It outlasts restarts of the controller and
// of Nomad, however long they take: a job may run for a week. The end that it shows is never that
// of a run before the job's last submission.
func (c *Client) Follow(ctx context.Context, key jobspec.Key, done func(*report.Job) bool) (*report.Job, error) {
	start, failing := time.Now(), false
	for {
		asked := time.Now()
		job, err := c.latest(ctx, key)
		// Without a controller each answer is read from all of Nomad's state, so slow ones are spaced out.
		wait := max(min(time.Since(start)/20, 2*time.Second), min(4*time.Since(asked), 15*time.Second), 100*time.Millisecond)
		var refusal *StatusError
		switch {
		case job != nil && err == nil && done(job):
			return job, nil
		case errors.As(err, &refusal) && refusal.Status < http.StatusInternalServerError:
			return nil, err
		case err != nil && !failing && ctx.Err() == nil:
			c.notify("Still trying: " + err.Error())
		}
		if failing = err != nil; !backoff.Sleep(ctx, wait) {
			return nil, fmt.Errorf("stopped following %s, which goes on", key)
		}
	}
}

// latest is Job, but returns nil while the controller has yet to act on a submission. It stops
// every held job that has ended, so one that is still held in Nomad isn't over.
func (c *Client) latest(ctx context.Context, key jobspec.Key) (*report.Job, error) {
	job, err := c.Job(ctx, key)
	if over := isMissing(err) || err == nil && job.State.Ended() && job.State != report.Invalid; !over {
		return job, err
	}
	stored, errNomad := c.Nomad.Job(ctx, key)
	switch {
	case errNomad != nil:
		return job, err
	case stored != nil && stored.Form == jobspec.Held && !stored.Stop:
		return nil, nil
	}
	// The controller may have admitted the job since its report.
	return c.Job(ctx, key)
}
