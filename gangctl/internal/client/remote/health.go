package remote

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"caravan/gangctl/internal/report"
)

// StateNamespace is where the controller keeps its lock and records.
func (c *Client) StateNamespace() string { return c.stateNamespace }

// LeaderHealth returns the health of the leader or, if that doesn't answer, of the controller
// that the user named. A controller that says it is unhealthy is no error.
func (c *Client) LeaderHealth(ctx context.Context) (report.Health, error) {
	health, err := c.health(ctx)
	if err != nil || health.Leader {
		return health, err
	}
	if address, _ := report.LeaderAddress(ctx, c.Nomad, c.stateNamespace); address != "" {
		var other report.Health
		if c.callAt(ctx, address, http.MethodGet, report.RouteHealth, nil, &other) == nil {
			return other, nil
		}
	}
	return health, nil
}

func (c *Client) health(ctx context.Context) (health report.Health, err error) {
	err = c.call(ctx, http.MethodGet, report.RouteHealth, nil, &health)
	if refusal := new(StatusError); errors.As(err, &refusal) && json.Unmarshal([]byte(refusal.Text), &health) == nil {
		return health, nil
	}
	return health, err
}
