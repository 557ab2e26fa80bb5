package nomad

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/hashicorp/nomad/api"
)

// AllocVersion is an allocation's version of its job, with its tasks' states at the same moment.
type AllocVersion struct {
	Job        json.RawMessage
	TaskStates map[string]api.TaskState
}

// AllocVersion reads an allocation anew.
func (c *Client) AllocVersion(ctx context.Context, alloc *Alloc) (AllocVersion, error) {
	var version AllocVersion
	if _, err := c.get(ctx, alloc.Job.Namespace, "/v1/allocation/"+alloc.ID, &version); err != nil {
		return version, fmt.Errorf("read allocation %s: %w", alloc.ID, err)
	}
	return version, nil
}
