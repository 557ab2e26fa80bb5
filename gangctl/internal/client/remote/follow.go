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

// failoverTime is somewhat more than it takes another controller to lead after a crash.
const failoverTime = 45 * time.Second

// FindToFollow is Find for a command that then waits for the job. It outlasts a failover, so that a script which
// starts during one doesn't take the command's failure for the job's.
func (c *Client) FindToFollow(ctx context.Context, given string) (*report.Job, error) {
	giveUp := time.Now().Add(failoverTime)
	for first := true; ; first = false {
		job, err := c.Find(ctx, given)
		if !errors.Is(err, ErrNoController) || time.Now().After(giveUp) {
			return job, err
		}
		if first {
			c.notify(fmt.Sprintf("Trying for %s: %v", failoverTime, err))
		}
		if !backoff.Sleep(ctx, time.Second) {
			return nil, err
		}
	}
}

// Follow polls a job and passes each report to done, until that returns true. It keeps trying through
// restarts of the controller and of Nomad, however long they take, since a job may run for a week. It
// never passes on the end of a run that came before the job's latest submission.
func (c *Client) Follow(ctx context.Context, key jobspec.Key, done func(*report.Job) bool) (*report.Job, error) {
	start, failing := time.Now(), false
	for {
		asked := time.Now()
		job, err := c.reportOnLatestRun(ctx, key)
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
		failing = err != nil
		if !backoff.Sleep(ctx, wait) {
			return nil, fmt.Errorf("stopped following %s, which goes on", key)
		}
	}
}

// reportOnLatestRun is like Job, but returns nil while the controller has not yet acted on the latest
// submission. The controller stops every held job that has ended, so a job that Nomad has as held and
// not stopped is a new submission.
func (c *Client) reportOnLatestRun(ctx context.Context, key jobspec.Key) (*report.Job, error) {
	job, err := c.Job(ctx, key)
	if over := isNotFound(err) || err == nil && job.State.Ended() && job.State != report.Invalid; !over {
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
