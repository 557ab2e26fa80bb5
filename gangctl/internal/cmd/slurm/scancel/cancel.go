package scancel

import (
	"context"
	"slices"
	"sync"

	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// cancellation is that of a job, of a whole array, or of the tasks with some indexes.
type cancellation struct {
	key     jobspec.Key
	indexes []int
	err     error
}

func (c *cancellation) id() string {
	return c.key.ID + view.Either(c.indexes == nil, "", "_"+view.Ranges(c.indexes))
}

// cancelAll cancels those that wait first, or they would start in the room of those that ran. listed is all that the
// controller has listed.
func (q *request) cancelAll(ctx context.Context, targets []view.Target, listed []view.Job) {
	unended, namedWhole := map[jobspec.Key]int{}, map[int64]bool{}
	for _, job := range listed {
		if !job.State.Ended() {
			unended[job.Key()] += len(job.IndexList())
		}
	}
	// Where tasks are named by their own numbers, only those are listed.
	for _, id := range q.ids {
		namedWhole[id.Number] = namedWhole[id.Number] || id.Indexes == nil
	}
	var waiting, running []*cancellation
	for _, target := range slices.Backward(targets) {
		c := &cancellation{key: target[0].Key(), indexes: slices.Sorted(slices.Values(target.Indexes()))}
		if len(c.indexes) == unended[c.key] && (len(q.ids) == 0 || namedWhole[target[0].ArrayNumber()]) {
			c.indexes = nil
		}
		if slices.ContainsFunc(target, func(j view.Job) bool { return j.State == report.SlurmPending }) {
			waiting = append(waiting, c)
		} else {
			running = append(running, c)
		}
	}
	for _, wave := range [][]*cancellation{waiting, running} {
		q.cancelAtOnce(ctx, wave)
		for _, c := range wave {
			if q.Has("verbose") {
				q.Say("Terminating job %s", c.id())
			}
			if c.err != nil {
				q.fail(c.id(), c.err)
			}
		}
	}
}

// cancelAtOnce makes several requests at a time, since each waits for a write in Nomad. A client serves one at a time.
func (q *request) cancelAtOnce(ctx context.Context, all []*cancellation) {
	const mostAtOnce = 8
	var group sync.WaitGroup
	for first := range min(mostAtOnce, len(all)) {
		client, errConnect := q.Connect()
		group.Go(func() {
			for i := first; i < len(all); i += mostAtOnce {
				if all[i].err = errConnect; errConnect == nil {
					all[i].err = all[i].carryOut(ctx, client)
				}
			}
		})
	}
	group.Wait()
}

func (c *cancellation) carryOut(ctx context.Context, client *remote.Client) error {
	if c.indexes == nil {
		return client.Cancel(ctx, c.key, "")
	}
	return client.ChangeTasks(ctx, report.RouteCancelTasks, c.key, c.indexes)
}
