package nomad

import (
	"context"
	"fmt"

	"github.com/hashicorp/nomad/api"
)

// CopyVariable copies a variable with all its items, over whatever the other path has.
func (c *Client) CopyVariable(ctx context.Context, namespace, from, to string) error {
	var original api.Variable
	_, err := c.get(ctx, namespace, "/v1/var/"+from, &original)
	if err == nil && len(original.Items) > 0 {
		err = c.put(ctx, namespace, "/v1/var/"+to, &api.Variable{Namespace: namespace, Path: to, Items: original.Items}, new(api.Variable))
	}
	if err != nil {
		return fmt.Errorf("copy variable %s to %s: %w", from, to, err)
	}
	return nil
}
