package nomad

import (
	"context"
	"crypto/rand"
	"fmt"

	"caravan/gangctl/internal/jobspec"
)

// MayStop fails unless the client may stop jobs in a namespace. It stops one that doesn't exist, which Nomad
// finds out only after it has checked the right.
func (c *Client) MayStop(ctx context.Context, namespace string) error {
	return c.Stop(ctx, jobspec.Key{Namespace: namespace, ID: absentJobID()}, false)
}

// MayScale is MayStop for changing counts.
func (c *Client) MayScale(ctx context.Context, namespace string) error {
	request := map[string]any{"Target": map[string]string{"Group": "none"}}
	if err := c.put(ctx, namespace, "/v1/job/"+absentJobID()+"/scale", request, nil); !notFound(err) {
		return err
	}
	return nil
}

func absentJobID() string { return "caravan-rights-check-" + rand.Text() }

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
