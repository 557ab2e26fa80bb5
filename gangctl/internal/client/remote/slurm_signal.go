package remote

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// SlurmSignal has a signal sent to the processes of a running job. For an array it goes to the running tasks among
// indexes, or with nil to all that run.
func (c *Client) SlurmSignal(ctx context.Context, key jobspec.Key, indexes []int, request slurmjob.SignalRequest) error {
	body, err := json.Marshal(report.SlurmSignal{SignalRequest: request, Indexes: jobspec.FormatIndexes(slices.Compact(slices.Sorted(slices.Values(indexes))))})
	if err != nil {
		return err
	}
	return explainOldController(c.call(ctx, http.MethodPost, report.RouteSlurmSignal+jobQuery(key), body, new(report.SlurmSignalled)))
}
