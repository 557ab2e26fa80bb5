package loop

import (
	"context"
	"errors"
	"slices"
	"strings"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/gate"
)

// This file has what the API needs to let a member act on its own job.

// FindMember returns the job of an allocation that is a live member of its current attempt, or else nil. A member can
// ask before its allocation or its record has been seen here, so this waits for those until the context ends.
func (c *Controller) FindMember(ctx context.Context, key jobspec.Key, allocID string) (*state.Job, *nomad.Alloc, error) {
	for {
		outdated := c.publisher.latest.Load().outdated
		published, err := c.State(ctx)
		if err != nil {
			return nil, nil, err
		}
		j := published.Jobs[key]
		if j == nil || !j.HasSpec() {
			return nil, nil, nil
		}
		if i := slices.IndexFunc(j.Allocs, func(a *nomad.Alloc) bool { return a.ID == allocID }); i >= 0 {
			switch alloc := j.Allocs[i]; {
			case !alloc.Live():
				return nil, nil, nil
			case namesMember(j.Record, alloc):
				if genuine, err := c.runsRecordedCode(ctx, j, alloc); !genuine {
					return nil, nil, err
				}
				return j, alloc, nil
			case j.Idle() && j.Phase() != record.Starting:
				return nil, nil, nil
			}
		}
		select {
		case <-outdated:
		case <-ctx.Done():
			return nil, nil, catchingUpError(ctx)
		}
	}
}

func namesMember(r *record.Record, alloc *nomad.Alloc) bool {
	isIt := func(m record.Member) bool { return m.Alloc == gate.ShortID(alloc.ID) }
	return r != nil && slices.ContainsFunc(r.Current.Groups, func(g record.Group) bool { return slices.ContainsFunc(g.Members, isIt) })
}

// runsRecordedCode reports whether a member runs what the run's owner has submitted. A job without a gate takes its
// first allocation as its member, and that may come of a version which somebody else registered at that moment.
func (c *Controller) runsRecordedCode(ctx context.Context, j *state.Job, alloc *nomad.Alloc) (bool, error) {
	if j.IsCurrentAdmission(j.Job) && alloc.CreateIndex > j.Job.Index {
		return true, nil
	}
	version, err := c.client.AllocVersion(ctx, alloc)
	if err != nil {
		return false, err
	}
	job, err := jobspec.Read(version.Job)
	return err == nil && job.Spec != nil && job.Spec.Code == j.Record.Code, nil
}

// Cancel stops a job with the controller's own rights.
func (c *Controller) Cancel(ctx context.Context, key jobspec.Key) error {
	return c.client.Cancel(ctx, key)
}

// SignalSlurmJob hands a request for a signal to the member that runs a Slurm job's script. It changes nothing that the
// controller keeps, so it doesn't go through the loop.
func (c *Controller) SignalSlurmJob(ctx context.Context, namespace, alloc string, request slurmjob.SignalRequest) error {
	err := c.client.Signal(ctx, namespace, alloc, slurmjob.Task, gate.MessageSignal+request.Encode())
	if err != nil && strings.Contains(err.Error(), "is not a signal") {
		return errors.New("the driver on the job's first node is too old to pass signals to a script or its steps: upgrade it")
	}
	return err
}
