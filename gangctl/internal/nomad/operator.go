package nomad

import (
	"context"
	"errors"
	"math"

	"github.com/hashicorp/nomad/api"
)

// MayOperate fails unless the client's token is a management token or has operator = "write". Without ACLs
// every caller passes. It offers Nomad its own scheduler configuration back, to replace the one at an index
// that can't exist. Nomad checks the right, and then changes nothing.
func (c *Client) MayOperate(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	current, _, err := c.api.Operator().SchedulerGetConfiguration((&api.QueryOptions{AuthToken: c.token}).WithContext(ctx))
	if err != nil {
		return err
	}
	if current.SchedulerConfig == nil {
		return errors.New("check the operator's right: Nomad has no scheduler configuration yet")
	}
	current.SchedulerConfig.ModifyIndex = math.MaxInt64
	_, _, err = c.api.Operator().SchedulerCASConfiguration(current.SchedulerConfig, (&api.WriteOptions{AuthToken: c.token}).WithContext(ctx))
	return err
}
