package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Change posts to one of the routes that act on a job, such as report.RoutePause.
func (c *Client) Change(ctx context.Context, route string, key jobspec.Key) error {
	return c.call(ctx, http.MethodPost, route+jobQuery(key), nil, new(report.Job))
}

// FindToCancel is FindOwn. Where no controller answers and the token can't read its records, it still finds a job by
// its ID, since Nomad can stop that. The report then has only that the job is not stopped.
func (c *Client) FindToCancel(ctx context.Context, given string) (*report.Job, error) {
	job, err := c.FindOwn(ctx, given)
	if !errors.Is(err, ErrNoController) {
		return job, err
	}
	key := jobspec.Key{Namespace: c.HomeNamespace(), ID: strings.TrimPrefix(given, IDPrefix)}
	if stored, _ := c.Nomad.Job(ctx, key); stored == nil || stored.Spec == nil || stored.Stop { // The first error says more.
		return nil, err
	}
	c.notify(fmt.Sprintf("No controller answered, so %s is taken as an ID, and stopped at Nomad.", given))
	return &report.Job{ID: key.ID, Namespace: key.Namespace, State: report.Queued}, nil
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
