package remote

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"caravan/gangctl/internal/report"
)

// SlurmJobs lists jobs for Slurm's commands. It looks in every namespace that the user may read, whichever was chosen,
// since Slurm has none and the numbers of jobs are unique.
func (c *Client) SlurmJobs(ctx context.Context, query report.SlurmQuery) (*report.SlurmJobs, error) {
	answer := &report.SlurmJobs{}
	body, err := json.Marshal(query)
	if err == nil {
		err = c.call(ctx, http.MethodPost, report.RouteSlurmJobs, body, answer)
	}
	answer.Unpack()
	return answer, explainOldController(err)
}

// SlurmNodes lists the nodes with their use.
func (c *Client) SlurmNodes(ctx context.Context) (report.SlurmNodes, error) {
	nodes, err := get[report.SlurmNodes](ctx, c, report.RouteSlurmNodes+"?namespace="+url.QueryEscape(c.HomeNamespace()), nil)
	return nodes, explainOldController(err)
}
