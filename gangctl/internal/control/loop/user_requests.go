package loop

import (
	"context"
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
)

// Each of these takes the user to record, which may be "". Once it has returned, the change is stored, and the
// published state shows it.

// Pause keeps a job out of line until it is resumed. An attempt of it is stopped as for a preemption.
func (c *Controller) Pause(ctx context.Context, key jobspec.Key, user string) error {
	return c.pause(ctx, key, user, true)
}

// PauseIfWaiting is Pause, but stops nothing.
func (c *Controller) PauseIfWaiting(ctx context.Context, key jobspec.Key, user string) error {
	return c.pause(ctx, key, user, false)
}

func (c *Controller) pause(ctx context.Context, key jobspec.Key, user string, mayStop bool) error {
	return c.editRecord(ctx, &updateRequest{key: key, stops: true, edit: func(j *state.Job) (*record.Record, error) {
		if err := c.updates.checkChangeable(j, record.ActionPause); err != nil || j.Paused() {
			return nil, err
		}
		if !mayStop && (j.InAttempt() || j.Phase() == record.Split) {
			return nil, Refusal(fmt.Sprintf("job %s has started, and a hold would stop it", key))
		}
		if problem := j.Job.Spec.Problem; problem != nil && j.Phase() == record.Queued {
			return nil, Refusal(fmt.Sprintf("job %s is invalid, so it isn't in line: %v", key, problem))
		}
		if err := checkMayRunAgain(key, record.ActionPause, append(c.jobs.DerivedJobs(key), j)); err != nil {
			return nil, err
		}
		return j.Pause(record.Change{Time: j.Now, User: user, Action: record.ActionPause}), nil
	}})
}

// Resume puts a paused job back in line, at the place that its age gives it.
func (c *Controller) Resume(ctx context.Context, key jobspec.Key, user string) error {
	return c.editRecord(ctx, &updateRequest{key: key, edit: func(j *state.Job) (*record.Record, error) {
		if err := c.updates.checkChangeable(j, record.ActionResume); err != nil || !j.Paused() && (j.Record == nil || len(j.Record.Tasks.Paused) == 0) {
			return nil, err
		}
		return j.Resume(record.Change{Time: j.Now, User: user, Action: record.ActionResume}), nil
	}})
}

// Requeue stops a job's attempt as for a preemption, or those of its derived jobs, and puts it back in line.
func (c *Controller) Requeue(ctx context.Context, key jobspec.Key, user string) error {
	return c.editRecord(ctx, &updateRequest{key: key, stops: true, edit: func(j *state.Job) (*record.Record, error) {
		return c.requeued(j, user)
	}})
}

// requeued returns the record of a job that a user requeues, or why that can't be done.
func (c *Controller) requeued(j *state.Job, user string) (*record.Record, error) {
	key := j.Key
	// One member of an array can be requeued alone.
	if err := c.updates.checkChangeable(j, record.ActionRequeue); err != nil && (c.jobs.Parent(j) == nil || !j.HasSpec() || !j.InAttempt()) {
		return nil, err
	}
	if j.Paused() {
		return nil, Refusal(fmt.Sprintf("job %s is paused: resume it to put it back in line", key))
	}
	if to, _ := j.NewPlace(); to != nil && !j.InAttempt() || j.StopsForMove() {
		return nil, Refusal(fmt.Sprintf("job %s is being moved or has had its turn, and will start again without a requeue", key))
	}
	hasMembers := func(derived *state.Job) bool { return derived.InAttempt() && len(derived.AttemptAllocs()) > 0 }
	if !j.InAttempt() && (j.Phase() != record.Split || !slices.ContainsFunc(c.jobs.DerivedJobs(key), hasMembers)) {
		return nil, Refusal(fmt.Sprintf("job %s isn't running, so there is nothing to requeue", key))
	}
	if err := checkMayRunAgain(key, record.ActionRequeue, append(c.jobs.DerivedJobs(key), j)); err != nil {
		return nil, err
	}
	return j.Requeue(record.Change{Time: j.Now, User: user, Action: record.ActionRequeue}, c.jobs.mirror.Index), nil
}

// checkMayRunAgain refuses a request about a job that would stop an attempt which no other may follow. stopped has the
// jobs whose attempts it would stop.
func checkMayRunAgain(key jobspec.Key, verb string, stopped []*state.Job) error {
	if slices.ContainsFunc(stopped, func(j *state.Job) bool { return j.HasSpec() && j.InAttempt() && j.Spec().Options.NoRequeue }) {
		return Refusal(fmt.Sprintf(`job %s runs with %s = "false", so a %s would end it: cancel it, or let it run`, key, jobspec.RequeueKey, verb))
	}
	return nil
}

// AnnounceCancel records who is about to stop a job in Nomad, and any cause that they give. It does nothing for a job
// that has no run to end.
func (c *Controller) AnnounceCancel(ctx context.Context, key jobspec.Key, user, cause string) error {
	return c.announce(ctx, key, record.Change{User: user, Action: record.ActionCancel, Detail: fmt.Sprintf("%.100s", cause)})
}

// AnnounceScale is AnnounceCancel for a user who is about to change a count.
func (c *Controller) AnnounceScale(ctx context.Context, key jobspec.Key, user string) error {
	return c.announce(ctx, key, record.Change{User: user, Action: record.ActionScale})
}

func (c *Controller) announce(ctx context.Context, key jobspec.Key, change record.Change) error {
	return c.editRecord(ctx, &updateRequest{key: key, edit: func(j *state.Job) (*record.Record, error) {
		if !j.HasSpec() || j.Job.Stop || j.Phase() == record.Done || jobspec.IDClashesWithRoute(key.ID) {
			return nil, nil
		}
		if j.Job.Spec.Kind == jobspec.Launcher && change.Action != record.ActionCancel {
			return nil, nil
		}
		change.Time = j.Now
		return j.Announce(change), nil
	}})
}
