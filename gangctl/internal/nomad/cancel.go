package nomad

import (
	"context"
	"fmt"

	"caravan/gangctl/internal/jobspec"
)

// Cancel stops a job at a user's request. Unlike Stop, it also stops a held job whose ID ends like one of Nomad's routes,
// which "nomad job stop" can't, by registering it again as stopped.
func (c *Client) Cancel(ctx context.Context, key jobspec.Key) error {
	if !jobspec.IDClashesWithRoute(key.ID) {
		return c.Stop(ctx, key, false)
	}
	job, err := c.AnyJob(ctx, key)
	if err != nil {
		return err
	}
	if job == nil || job.Spec == nil {
		return fmt.Errorf("stop job %s: Nomad's API takes its ID for a route, so submit it again as JSON, with Stop set to true", key)
	}
	stopped, err := job.Hold(true)
	if err == nil {
		_, err = c.register(ctx, key, stopped, nil, &job.Index)
	}
	return err
}
