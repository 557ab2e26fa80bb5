package remote

import (
	"context"
	"net/http"
	"slices"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// ChangeTasks posts to one of the routes that act on the tasks of an array with some indexes, such as report.RouteCancelTasks.
func (c *Client) ChangeTasks(ctx context.Context, route string, key jobspec.Key, indexes []int) error {
	list := jobspec.FormatIndexes(slices.Compact(slices.Sorted(slices.Values(indexes))))
	return c.call(ctx, http.MethodPost, route+jobQuery(key), []byte(list), new(report.ArrayTasks))
}
