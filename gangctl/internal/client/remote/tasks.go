package remote

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// ArrayTasks reports on every task of an array. If Nomad has no such array, the error is a StatusError with 404.
func (c *Client) ArrayTasks(ctx context.Context, key jobspec.Key) (*report.ArrayTasks, error) {
	tasks, err := get(ctx, c, report.RouteTasks+jobQuery(key), func(s *state.State) *report.ArrayTasks { return query.ArrayTasks(s, key) })
	if tasks == nil && err == nil {
		err = &StatusError{Status: http.StatusNotFound, Text: fmt.Sprintf("Nomad has no valid array %s", key)}
	}
	return tasks, err
}

// ChangeTasks posts to one of the routes that act on the tasks of an array with some indexes, such as report.RouteCancelTasks.
func (c *Client) ChangeTasks(ctx context.Context, route string, key jobspec.Key, indexes []int) error {
	list := jobspec.FormatIndexes(slices.Compact(slices.Sorted(slices.Values(indexes))))
	return c.call(ctx, http.MethodPost, route+jobQuery(key), []byte(list), new(report.ArrayTasks))
}
