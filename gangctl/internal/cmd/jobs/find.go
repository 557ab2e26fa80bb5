package jobs

import (
	"context"
	"errors"
	"fmt"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/cmd/connect"
	"caravan/gangctl/internal/report"
)

// finder looks a job up by what the user typed.
type finder func(*remote.Client, context.Context, string) (*report.Job, error)

var (
	// anyJob is for commands that only read, and ownJob for those that a name must not send to another user's job.
	anyJob finder = (*remote.Client).Find
	ownJob finder = (*remote.Client).FindOwn
	// jobToFollow is anyJob for a command that then waits.
	jobToFollow finder = (*remote.Client).FindToFollow
)

// The sentences of a command's help that say what JOB is, for anyJob and for ownJob.
const (
	anyJobHelp = "JOB is an ID, or a name: your newest job of that name, or else anybody's."
	ownJobHelp = "JOB is an ID, or a name for your own newest job of that name."
)

// findAll connects and looks up each of the given jobs. It fails if any is missing, so that a command
// acts on all of them or none.
func findAll(ctx context.Context, connection *connect.Controller, std cli.Streams, find finder, given []string) (*remote.Client, []*report.Job, error) {
	if len(given) == 0 {
		return nil, nil, errors.New("name a job")
	}
	client, err := connection.Connect(std.Err)
	if err != nil {
		return nil, nil, err
	}
	jobs := make([]*report.Job, len(given))
	for i, name := range given {
		if jobs[i], err = find(client, ctx, name); err != nil {
			return nil, nil, err
		}
	}
	return client, jobs, nil
}

// checkNotEnded refuses a change to a job that has ended. The controller would say of a collected one that it doesn't exist.
func checkNotEnded(job *report.Job) error {
	if job.State.Ended() && job.State != report.Invalid {
		return fmt.Errorf("job %s has ended", remote.KeyOf(job))
	}
	return nil
}
