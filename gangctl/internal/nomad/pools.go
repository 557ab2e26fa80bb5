package nomad

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// QueueingPools names the node pools that have a batch_queue: their own, or the one in the
// cluster's scheduler configuration, if the token may read that.
func (c *Client) QueueingPools(ctx context.Context) ([]string, error) {
	var pools []map[string]any
	if _, err := c.get(ctx, "", "/v1/node/pools", &pools); err != nil {
		return nil, fmt.Errorf("list node pools: %w", err)
	}
	var cluster map[string]any
	if _, err := c.get(ctx, "", "/v1/operator/scheduler/configuration", &cluster); err != nil && HTTPStatus(err) != http.StatusForbidden {
		return nil, fmt.Errorf("read the scheduler configuration: %w", err)
	}
	var queueing []string
	for _, pool := range pools {
		if name, _ := pool["Name"].(string); hasBatchQueue(pool) || hasBatchQueue(cluster) && name != api.NodePoolAll {
			queueing = append(queueing, name)
		}
	}
	return queueing, nil
}

// hasBatchQueue looks at every depth for a field with BatchQueue in its name, since the feature is
// experimental and may move. A queue that is off has the type "" or "unset".
func hasBatchQueue(object map[string]any) bool {
	for name, value := range object {
		inner, _ := value.(map[string]any)
		if !strings.Contains(name, "BatchQueue") {
			if hasBatchQueue(inner) {
				return true
			}
		} else if kind, typed := inner["Type"]; len(inner) > 0 && (!typed || kind != "" && kind != "unset") {
			return true
		}
	}
	return false
}
