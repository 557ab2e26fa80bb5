package remote

import (
	"context"
	"net/url"
	"strconv"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// WalltimeRefusal returns why the queue of a held job doesn't allow its walltime, or "".
func (c *Client) WalltimeRefusal(ctx context.Context, job *jobspec.Job) (string, error) {
	options := &job.Spec.Options
	values := url.Values{
		"namespace": {job.Namespace}, "queue": {options.Queue}, "walltime": {options.Walltime.String()}, "service": {strconv.FormatBool(job.Spec.Service())},
	}
	answer, err := get[report.WalltimeCheck](ctx, c, report.RouteWalltime+"?"+values.Encode(), nil)
	return answer.Refusal, err
}
