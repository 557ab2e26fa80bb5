package nomad

import (
	"context"

	"github.com/hashicorp/nomad/api"
)

// AgentRegion returns the region of the agent that the client talks to. It needs node read only in a federation.
func (c *Client) AgentRegion(ctx context.Context) (string, error) {
	var regions []string
	if _, err := c.get(ctx, "", "/v1/regions", &regions); err == nil && len(regions) == 1 {
		return regions[0], nil
	}
	var members api.ServerMembers
	_, err := c.get(ctx, "", "/v1/agent/members", &members)
	return members.ServerRegion, err
}
