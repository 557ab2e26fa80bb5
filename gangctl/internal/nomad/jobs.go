package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/jobspec"
)

// ErrNoPlan says that Nomad gives this caller no plans, whatever the job.
var ErrNoPlan = errors.New("this token gets no plans")

func jobPath(key jobspec.Key) string { return "/v1/job/" + url.PathEscape(key.ID) }

// Job reads a job. It returns nil if there is none, or if its ID clashes with one of Nomad's routes.
func (c *Client) Job(ctx context.Context, key jobspec.Key) (*jobspec.Job, error) {
	return c.job(ctx, key, "")
}

// jobAt reads a job as it is at an index or later. Nomad sends an event before it commits the
// change, so a plain read can be older than the event that caused it.
func (c *Client) jobAt(ctx context.Context, key jobspec.Key, index uint64) (*jobspec.Job, error) {
	return c.job(ctx, key, fmt.Sprintf("?index=%d&wait=5s", max(index, 1)-1))
}

func (c *Client) job(ctx context.Context, key jobspec.Key, query string) (*jobspec.Job, error) {
	if jobspec.IDClashesWithRoute(key.ID) {
		return nil, nil
	}
	var raw json.RawMessage
	_, err := c.get(ctx, key.Namespace, jobPath(key)+query, &raw)
	if notFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read job %s: %w", key, err)
	}
	return c.jobs.Read(raw)
}

// AnyJob is Job, but also reads a job whose ID ends like one of Nomad's routes, so that its submitter can be told
// to rename it. The route of its versions still works.
func (c *Client) AnyJob(ctx context.Context, key jobspec.Key) (*jobspec.Job, error) {
	if !jobspec.IDClashesWithRoute(key.ID) || !strings.Contains(key.ID, "/") {
		return c.Job(ctx, key)
	}
	var out struct{ Versions []json.RawMessage }
	if _, err := c.get(ctx, key.Namespace, jobPath(key)+"/versions", &out); err != nil && !notFound(err) {
		return nil, fmt.Errorf("read job %s: %w", key, err)
	}
	if len(out.Versions) == 0 {
		return nil, nil
	}
	return c.jobs.Read(out.Versions[0])
}

// Stop stops a job as "nomad job stop" does, whichever version is the latest.
func (c *Client) Stop(ctx context.Context, key jobspec.Key, purge bool) error {
	err := c.write(ctx, key.Namespace, func(options *api.WriteOptions) error {
		_, _, err := c.api.Jobs().Deregister(key.ID, purge, options)
		return err
	})
	if err != nil {
		return fmt.Errorf("stop job %s: %w", key, err)
	}
	return nil
}

// Plan asks Nomad what registering raw would do. It changes nothing.
func (c *Client) Plan(ctx context.Context, key jobspec.Key, raw []byte) (*api.JobPlanResponse, error) {
	var response api.JobPlanResponse
	request := map[string]any{"Job": json.RawMessage(raw)}
	err := c.put(ctx, key.Namespace, jobPath(key)+"/plan", request, &response)
	// Before 2.0.4 Nomad looks a workload identity up as if it were an ACL token, and fails.
	if HTTPStatus(err) == http.StatusForbidden || HTTPStatus(err) == http.StatusInternalServerError && strings.Contains(err.Error(), "acl token lookup failed") {
		err = fmt.Errorf("%w: %w", ErrNoPlan, err)
	}
	if err != nil {
		return nil, fmt.Errorf("plan job %s: %w", key, err)
	}
	return &response, nil
}

// Parse has Nomad turn a jobspec into a job's JSON.
func (c *Client) Parse(ctx context.Context, namespace, hcl, variables string) ([]byte, error) {
	var raw json.RawMessage
	request := api.JobsParseRequest{JobHCL: hcl, Variables: variables}
	if err := c.put(ctx, namespace, "/v1/jobs/parse", request, &raw); err != nil {
		return nil, fmt.Errorf("parse the jobspec: %w", err)
	}
	return raw, nil
}

// ImpossibleIndex is one that no job has. Nomad compares indexes only after all its checks of a job and of the
// caller's rights, so a registration against this one makes those checks and stores nothing.
const ImpossibleIndex = 1<<53 - 1

// TryRegister returns the error that registering raw would give, and changes nothing. Nomad's validation
// and its plan leave some of a registration's checks out.
func (c *Client) TryRegister(ctx context.Context, key jobspec.Key, raw []byte) error {
	_, err := c.register(ctx, key, raw, nil, new(uint64(ImpossibleIndex)))
	if errors.Is(err, ErrConflict) {
		return nil
	}
	if refusal := new(api.UnexpectedResponseError); errors.As(err, refusal) {
		// The answer has several lines, and goes into a reason.
		return fmt.Errorf("it answers %d: %s", refusal.StatusCode(), strings.Join(strings.Fields(refusal.Body()), " "))
	}
	return err
}

// CSIVolume reads a CSI volume. It returns nil if there is none.
func (c *Client) CSIVolume(ctx context.Context, namespace, id string) (volume *api.CSIVolume, err error) {
	if _, err = c.get(ctx, namespace, "/v1/volume/csi/"+url.PathEscape(id), &volume); err != nil && !notFound(err) {
		return nil, fmt.Errorf("read CSI volume %q: %w", id, err)
	}
	return volume, nil
}
