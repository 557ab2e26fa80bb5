package scancel

import (
	"context"

	"caravan/gangctl/internal/cmd/slurm/view"
)

func (q *request) signalJobs(_ context.Context, jobs []view.Job, _ string) {
	for _, job := range jobs {
		q.fail(job.FullID(), "--signal and steps are not supported")
	}
}
