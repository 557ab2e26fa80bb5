package remote

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Change posts to one of the routes that act on a job, such as report.RoutePause, and returns the job as it is then.
func (c *Client) Change(ctx context.Context, route string, key jobspec.Key) (*report.Job, error) {
	var job report.Job
	if err := c.call(ctx, http.MethodPost, route+jobQuery(key), nil, &job); err != nil {
		return nil, err
	}
	return &job, nil
}

// Cancel stops a job through the controller, which records who did it, and any cause. Where no controller can, it
// stops the job at Nomad.
func (c *Client) Cancel(ctx context.Context, key jobspec.Key, cause string) error {
	err := c.call(ctx, http.MethodPost, report.RouteCancel+jobQuery(key)+"&cause="+url.QueryEscape(cause), nil, new(report.Job))
	if errors.Is(err, ErrNoController) || errors.Is(err, ErrOldController) || isNotFound(err) {
		return c.Nomad.Cancel(ctx, key)
	}
	return err
}
