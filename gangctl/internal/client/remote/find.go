package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Find reports on the job in the home namespace that has the given ID, or else on the newest with that
// name. If the user chose no namespace, it also finds a job with that ID in another namespace,
// provided that only one has it.
func (c *Client) Find(ctx context.Context, given string) (*report.Job, error) {
	job, err := c.FindIn(ctx, c.HomeNamespace(), given)
	if c.Namespace == c.HomeNamespace() || !errors.As(err, new(*StatusError)) {
		return job, err
	}
	jobs, errList := c.Jobs(ctx)
	jobs = slices.DeleteFunc(jobs, func(j report.Job) bool { return j.ID != given })
	switch {
	case errList != nil || len(jobs) == 0:
		return nil, err
	case len(jobs) > 1:
		return nil, fmt.Errorf("%d namespaces have a job %q: choose one with -namespace", len(jobs), given)
	}
	return c.Job(ctx, KeyOf(&jobs[0]))
}

// FindIn is Find within one namespace.
func (c *Client) FindIn(ctx context.Context, namespace, given string) (*report.Job, error) {
	job, err := c.Job(ctx, jobspec.Key{Namespace: namespace, ID: given})
	if !isNotFound(err) {
		return job, err
	}
	jobs, err := c.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	jobs = slices.DeleteFunc(jobs, func(j report.Job) bool { return j.Namespace != namespace || j.Name != given || j.Parent != "" })
	if len(jobs) == 0 {
		return nil, &StatusError{http.StatusNotFound, fmt.Sprintf("there is no held job with the ID or the name %q in the namespace %q", given, namespace)}
	}
	newest := slices.MaxFunc(jobs, func(a, b report.Job) int { return a.Submitted.Compare(b.Submitted) })
	return c.Job(ctx, KeyOf(&newest))
}

// KeyOf returns the key of the job that a report is on.
func KeyOf(job *report.Job) jobspec.Key { return jobspec.Key{Namespace: job.Namespace, ID: job.ID} }
