package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/control/loop"
	"caravan/gangctl/internal/control/query"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// slurmSignal sends a request to the first member of a job, or of each of an array's tasks, which signals the processes.
func (s *Server) slurmSignal(c *loop.Controller, r *http.Request) (any, error) {
	// atOnce keeps well within the connections that Nomad allows one client.
	const atOnce = 8
	if err := s.checkCancel(c, r); err != nil {
		return nil, err
	}
	asked, indexes, err := readSlurmSignal(r)
	if err != nil {
		return nil, err
	}
	current, err := c.State(r.Context())
	if err != nil {
		return nil, err
	}
	key := keyOf(r)
	if j := current.Jobs[key]; j == nil || !j.HasSpec() || j.Spec().Slurm == nil {
		return nil, errorf(http.StatusBadRequest, "%s is no job of sbatch, salloc or srun", key)
	}
	targets := firstMembers(current, key, indexes)
	if len(targets) == 0 {
		return nil, errorf(http.StatusBadRequest, "the job is not running")
	}
	var sending errgroup.Group
	sending.SetLimit(atOnce)
	for alloc, index := range targets {
		request := asked.SignalRequest
		request.Index = index
		sending.Go(func() error {
			ctx, cancel := context.WithTimeout(r.Context(), report.RequestTimeout/2)
			defer cancel()
			return c.SignalSlurmJob(ctx, key.Namespace, alloc, request)
		})
	}
	if err := sending.Wait(); err != nil {
		// With the status 503 the client would ask again, and the others would get the signal twice.
		return nil, errorf(http.StatusBadGateway, "%v", err)
	}
	return report.SlurmSignalled{Jobs: len(targets)}, nil
}

func readSlurmSignal(r *http.Request) (asked report.SlurmSignal, indexes []int, err error) {
	body, err := readBody(r)
	if err != nil {
		return asked, nil, err
	}
	if err = json.Unmarshal(body, &asked); err == nil {
		err = asked.Check()
	}
	if err == nil && asked.Indexes != "" {
		indexes, err = jobspec.ParseIndexes(asked.Indexes)
	}
	if err != nil {
		return asked, nil, errorf(http.StatusBadRequest, "read the request: %v", err)
	}
	slices.Sort(indexes)
	return asked, indexes, nil
}

// firstMembers returns the allocation that runs a job's script. For an array it returns those of the running tasks among
// some sorted indexes, each with its index.
func firstMembers(current *state.State, key jobspec.Key, indexes []int) map[string]*int {
	allocs := map[string]*int{}
	if array := query.ArrayTasks(current, key); array != nil {
		for _, task := range array.Tasks {
			if _, named := slices.BinarySearch(indexes, task.Index); task.State == report.Running && !task.Stopping && (named || indexes == nil) {
				allocs[task.AllocID] = &task.Index
			}
		}
	} else if job := query.Job(current, key); job != nil && job.RunsOn() && len(job.Members) > 0 {
		allocs[slices.MinFunc(job.Members, func(a, b report.Member) int { return a.Rank - b.Rank }).AllocID] = nil
	}
	return allocs
}
