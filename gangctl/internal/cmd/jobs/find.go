package jobs

import (
	"context"
	"errors"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/report"
)

// findAll connects and looks up each of the given jobs. It fails if any is missing, so that a command
// acts on all of them or none.
func findAll(ctx context.Context, connection *connect.Controller, std cli.Streams, given []string) (*remote.Client, []*report.Job, error) {
	if len(given) == 0 {
		return nil, nil, errors.New("name a job")
	}
	client, err := connection.Connect(std.Err)
	if err != nil {
		return nil, nil, err
	}
	jobs := make([]*report.Job, len(given))
	for i, name := range given {
		if jobs[i], err = client.Find(ctx, name); err != nil {
			return nil, nil, err
		}
	}
	return client, jobs, nil
}
