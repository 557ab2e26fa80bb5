package request

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// Find returns the job of the home namespace that has a number, as the controller knows it. If that is the number of
// an array's task, it returns the array and the task's index. Otherwise the index is -1.
func Find(ctx context.Context, client *remote.Client, number int64) (job *report.Job, index int, err error) {
	key := jobspec.Key{Namespace: client.HomeNamespace(), ID: slurmjob.NomadID(number)}
	job, err = client.JobFromController(ctx, key)
	if refused := new(remote.StatusError); !errors.As(err, &refused) || refused.Status != http.StatusNotFound && refused.Status != http.StatusForbidden {
		return job, -1, err
	}
	answer, err := client.SlurmJobs(ctx, report.SlurmQuery{Scope: report.SlurmAccounted, Numbers: []int64{number}})
	if err != nil {
		return nil, -1, err
	}
	for _, task := range answer.Jobs {
		if index, err := strconv.Atoi(task.Indexes); err == nil && task.Number == number && task.Namespace == key.Namespace {
			job, err = client.JobFromController(ctx, jobspec.Key{Namespace: task.Namespace, ID: task.ID})
			return job, index, err
		}
	}
	return nil, -1, fmt.Errorf("there is no job %d in the namespace %q, or it ended too long ago", number, key.Namespace)
}
