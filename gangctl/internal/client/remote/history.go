package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// askAboutRun asks one of the history's routes that take a report.RunQuery.
func askAboutRun[T any](ctx context.Context, c *Client, route string, query report.RunQuery) (T, error) {
	return get[T](ctx, c, route+"?"+query.Values().Encode(), nil)
}

// HistoryRun returns a job's newest run, as the history has it.
func (c *Client) HistoryRun(ctx context.Context, key jobspec.Key) (*report.Run, error) {
	return askAboutRun[*report.Run](ctx, c, report.RouteHistoryJob, report.RunQuery{Namespace: key.Namespace, ID: key.ID})
}

// HistoryRunByID returns the run with an ID, which must be in the home namespace.
func (c *Client) HistoryRunByID(ctx context.Context, id string) (*report.Run, error) {
	return askAboutRun[*report.Run](ctx, c, report.RouteHistoryJob, report.RunQuery{Namespace: c.HomeNamespace(), Run: id})
}

// KeptOutput returns what the history has kept of the output of the failed members of the run that a report is on. It
// fails if the history has only another run of that job.
func (c *Client) KeptOutput(ctx context.Context, job *report.Job) ([]report.Output, error) {
	run, err := c.HistoryRun(ctx, KeyOf(job))
	switch {
	case errors.Is(err, ErrOldController):
		return nil, ErrOldController
	case err != nil:
		return nil, err
	case run.State.Ended() && (!job.State.Ended() || endedBefore(&run.Job, job)):
		return nil, errors.New("it has only an earlier run of this job so far")
	}
	return askAboutRun[[]report.Output](ctx, c, report.RouteHistoryOutput, report.RunQuery{Namespace: run.Namespace, Run: run.Run})
}

// endedBefore allows for the rounding of stored times.
func endedBefore(a, b *report.Job) bool { return a.Ended.Before(b.Ended.Add(-time.Second)) }

// lookUp asks the history for a run, for a command that must also work while the history doesn't. It returns nil if
// there is none, or if the history doesn't say so soon. After one failure it asks no more.
func (c *Client) lookUp(ctx context.Context, query report.RunQuery) *report.Run {
	const timeout = 5 * time.Second
	if c.errHistory != nil {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	run, err := askAboutRun[report.Run](asking, c, report.RouteHistoryJob, query)
	switch refusal := new(StatusError); {
	case err == nil && run.ID != "":
		return &run
	case errors.As(err, &refusal) && refusal.Status == report.StatusNoHistory:
		c.errHistory = err
	case err != nil && asking.Err() != nil:
		c.errHistory = fmt.Errorf("the history did not answer within %s", timeout)
	}
	return nil
}

// newestInHistory returns the newest job with a name, of one owner unless user is "", or nil.
func (c *Client) newestInHistory(ctx context.Context, namespace, name, user string) *report.Job {
	if run := c.lookUp(ctx, report.RunQuery{Namespace: namespace, Name: name, User: user}); run != nil {
		return &run.Job
	}
	return nil
}

// warnOfNameWithoutHistory is for a name that has been taken to stand for a job.
func (c *Client) warnOfNameWithoutHistory(name string, job *report.Job) {
	if c.errHistory != nil && !strings.HasPrefix(c.errHistory.Error(), report.HistoryIsOff) {
		c.notify(fmt.Sprintf("Warning: %s is taken to be %s, but a newer job of that name may have been collected, and %v.", name, job.ID, c.errHistory))
	}
}

// explainMissing adds to the text about a job that was not found that the history is off or fails, if that is so.
func (c *Client) explainMissing(text string) string {
	if c.errHistory == nil {
		return text
	}
	return fmt.Sprintf("%s; it may have been collected, and %v", text, c.errHistory)
}

// Collected reports whether Nomad is known not to have a job.
func (c *Client) Collected(ctx context.Context, key jobspec.Key) bool {
	stored, err := c.Nomad.AnyJob(ctx, key)
	return err == nil && stored == nil
}

// isOutcomeOnly reports whether a report is the controller's short one, on a job that Nomad has collected.
func isOutcomeOnly(job *report.Job) bool { return job.Type == "" && job.State.Ended() }

// fromHistory returns the history's report on a job that Nomad has collected, or else outcome, which is
// the controller's short report and may be nil.
func (c *Client) fromHistory(ctx context.Context, key jobspec.Key, outcome *report.Job) *report.Job {
	run := c.lookUp(ctx, report.RunQuery{Namespace: key.Namespace, ID: key.ID})
	if run == nil || !run.State.Ended() || !c.Collected(ctx, key) {
		return outcome
	}
	job := &run.Job
	if outcome != nil {
		// The history may lag, and then has an earlier run under this ID.
		if job.State != outcome.State || endedBefore(job, outcome) {
			return outcome
		}
		job.Reason = cmp.Or(job.Reason, outcome.Reason)
	}
	if job.Members == nil {
		job.Members = []report.Member{}
	}
	return job
}
