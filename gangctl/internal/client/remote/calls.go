package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// get asks the controller. If none answers and offline is not nil, it reads the state from Nomad, and
// calls offline to work the answer out.
func get[T any](ctx context.Context, c *Client, path string, offline func(*state.State) T) (answer T, err error) {
	err = c.call(ctx, http.MethodGet, path, nil, &answer)
	if !errors.Is(err, ErrNoController) || offline == nil || ctx.Err() != nil {
		return answer, err
	}
	cfg := config.Default()
	cfg.StateNamespace = c.stateNamespace
	inspected, errInspect := loop.Inspect(ctx, cfg, c.Nomad)
	if errInspect != nil {
		return answer, fmt.Errorf("%w; nor could its records be read: %w", err, errInspect)
	}
	if !c.toldOffline {
		c.notify("No controller answered, so this is read from Nomad. Start one with gangctl agent, or set CARAVAN_ADDR.")
	}
	c.toldOffline = true
	return offline(inspected), nil
}

func (c *Client) scope() (parameters string, within func(string) bool) {
	namespace := cmp.Or(c.Namespace, api.AllNamespacesNamespace)
	return "?namespace=" + url.QueryEscape(namespace), func(name string) bool {
		return namespace == api.AllNamespacesNamespace || name == namespace
	}
}

func jobQuery(key jobspec.Key) string {
	return "?" + url.Values{"namespace": {key.Namespace}, "id": {key.ID}}.Encode()
}

// Jobs lists the jobs of the chosen namespace, or of all that the user may read.
func (c *Client) Jobs(ctx context.Context) ([]report.Job, error) {
	parameters, within := c.scope()
	return get(ctx, c, report.RouteJobs+parameters, func(s *state.State) []report.Job { return query.Jobs(s, within) })
}

// JobsFromController is like Jobs, but never falls back on reading Nomad.
func (c *Client) JobsFromController(ctx context.Context) ([]report.Job, error) {
	parameters, _ := c.scope()
	return get[[]report.Job](ctx, c, report.RouteJobs+parameters, nil)
}

// Job reports on one job, from the history if Nomad has collected it. If there is none, the error is a
// StatusError with 404.
func (c *Client) Job(ctx context.Context, key jobspec.Key) (*report.Job, error) {
	job, err := get(ctx, c, report.RouteJob+jobQuery(key), func(s *state.State) *report.Job { return query.JobInFull(s, key) })
	if job == nil && err == nil {
		err = &StatusError{Status: http.StatusNotFound, Text: fmt.Sprintf("there is no Caravan job %s", key)}
	}
	if isNotFound(err) || err == nil && isOutcomeOnly(job) {
		if job = c.fromHistory(ctx, key, job); job != nil {
			return job, nil
		}
	}
	return job, err
}

// JobFromController is like Job, but never falls back on reading Nomad.
func (c *Client) JobFromController(ctx context.Context, key jobspec.Key) (*report.Job, error) {
	job, err := get[report.Job](ctx, c, report.RouteJob+jobQuery(key), nil)
	return &job, err
}

// GPUs lists the GPUs.
func (c *Client) GPUs(ctx context.Context) ([]report.GPU, error) {
	return get(ctx, c, report.RouteGPUs, func(s *state.State) []report.GPU { return query.GPUs(s, func(string) bool { return true }) })
}

// Queues lists the queues.
func (c *Client) Queues(ctx context.Context) ([]report.Queue, error) {
	return get[[]report.Queue](ctx, c, report.RouteQueues, nil)
}

// Usage lists the GPU time that has been spent.
func (c *Client) Usage(ctx context.Context) ([]report.Usage, error) {
	parameters, within := c.scope()
	return get(ctx, c, report.RouteUsage+parameters, func(s *state.State) []report.Usage { return query.Usage(s, within) })
}

// Update changes a job without restarting it.
func (c *Client) Update(ctx context.Context, key jobspec.Key, update report.Update) (job *report.Job, err error) {
	body, err := json.Marshal(update)
	if err == nil {
		err = c.call(ctx, http.MethodPost, report.RouteUpdate+jobQuery(key), body, &job)
	}
	return job, err
}

// Plan says what would happen to a held job. It fills in the defaults of the job's Source.
func (c *Client) Plan(ctx context.Context, job *jobspec.Job) (plan report.Plan, err error) {
	job.Spec.Source.Canonicalize()
	body, err := json.Marshal(job.Spec.Source)
	if err == nil {
		err = c.call(ctx, http.MethodPost, report.RoutePlan, body, &plan)
	}
	return plan, err
}
