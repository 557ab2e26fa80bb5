package loop

import (
	"context"
	"fmt"
	"slices"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

// Refusal is an error that is the caller's to mend.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Update changes a job's walltime, priority or queue for the rest of its run. Once it has returned, the
// published state shows the change.
func (c *Controller) Update(ctx context.Context, key jobspec.Key, update report.Update) error {
	return c.workers.ask(ctx, func(reply func(error)) {
		c.updates.waiting = append(c.updates.waiting, &updateRequest{ctx: ctx, key: key, update: update, reply: reply})
	})
}

// updates carries out users' updates, each when its job has no other work.
type updates struct {
	*core
	decider *decider
	waiting []*updateRequest
}

type updateRequest struct {
	// ctx ends when the caller gives up.
	ctx    context.Context
	key    jobspec.Key
	update report.Update
	reply  func(error)
	// reread says that the job was read again for this request.
	reread bool
}

// markJobs has this cycle look at the jobs that are to be updated.
func (u *updates) markJobs() {
	u.waiting = slices.DeleteFunc(u.waiting, func(r *updateRequest) bool { return r.ctx.Err() != nil })
	for _, r := range u.waiting {
		u.jobs.edit(r.key)
	}
}

func (u *updates) carryOut() {
	u.waiting = slices.DeleteFunc(u.waiting, u.try)
}

// try reports whether a request needs no further turn.
func (u *updates) try(r *updateRequest) bool {
	switch j := u.jobs.Jobs[r.key]; {
	case j.Work != nil || j.LookupIndex != 0:
		return false
	case j.Failure != nil && !r.reread:
		// The record that would be changed may be out of date.
		r.reread = true
		u.startWork(r.key, state.Work{Rereads: true}, u.actor.Reread)
		return false
	case j.Failure != nil:
		u.replyAfterCycle(r.reply, j.Failure.Err)
	default:
		if updated, err := u.check(j, r.update); err != nil {
			u.replyAfterCycle(r.reply, err)
		} else {
			u.save(r, updated)
		}
	}
	return true
}

func (u *updates) save(r *updateRequest, updated *record.Record) {
	before := u.beginWork(r.key, state.Work{Saves: updated})
	u.workers.start(func(ctx context.Context) func() {
		result := u.actor.Do(ctx, before, &life.Action{Save: updated})
		return func() {
			u.finishWork(before, result)
			u.replyAfterCycle(r.reply, result.Err)
		}
	})
}

// check returns a job's record with an update made, or why that isn't allowed.
func (u *updates) check(j *state.Job, update report.Update) (*record.Record, error) {
	switch {
	case !j.HasSpec():
		return nil, Refusal(fmt.Sprintf("there is no held job %s", j.Key))
	case u.jobs.Parent(j) != nil:
		return nil, Refusal(fmt.Sprintf("job %s is a part of %s: update that", j.Key, j.DerivedID.Parent))
	case j.Job.Spec.Kind == jobspec.Launcher:
		return nil, Refusal(fmt.Sprintf("job %s only launches others: update a launch, or submit a changed jobspec", j.Key))
	case j.Phase() == record.Done:
		return nil, Refusal(fmt.Sprintf("job %s has ended", j.Key))
	case update.Priority != nil && (*update.Priority < 1 || *update.Priority > 100):
		return nil, Refusal(fmt.Sprintf("the priority is %d: give one from 1 to 100", *update.Priority))
	case update.Walltime != nil && *update.Walltime < 0:
		return nil, Refusal("the walltime is negative: give a length of time, or 0 for none")
	}
	r := j.EditRecord()
	if update.Walltime != nil {
		r.Overrides.Walltime, r.Current.Warned = update.Walltime, false
	}
	if update.Priority != nil {
		r.Overrides.Priority = update.Priority
	}
	if update.Queue != nil {
		r.Overrides.Queue = update.Queue
	}
	d := snapshot.DescribeWith(&u.jobs.State, j, r.Overrides)
	if d.Problem != nil {
		return nil, Refusal(d.Problem.Error())
	}
	if update.Queue != nil {
		return r, u.checkMove(j, d)
	}
	return r, nil
}
