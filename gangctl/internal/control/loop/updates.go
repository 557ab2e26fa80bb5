package loop

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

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
func (c *Controller) Update(ctx context.Context, key jobspec.Key, update report.Update, user string) error {
	return c.update(ctx, key, update, user, false)
}

// UpdateAsOperator is Update for a user who may pass a queue's max_walltime.
func (c *Controller) UpdateAsOperator(ctx context.Context, key jobspec.Key, update report.Update, user string) error {
	return c.update(ctx, key, update, user, true)
}

func (c *Controller) update(ctx context.Context, key jobspec.Key, update report.Update, user string, byOperator bool) error {
	return c.editRecord(ctx, &updateRequest{key: key, edit: func(j *state.Job) (*record.Record, error) {
		r, err := c.updates.check(j, update, byOperator)
		if err == nil {
			r.AddChange(record.Change{Time: j.Now, User: user, Action: record.ActionUpdate, Detail: describeUpdate(update)})
		}
		return r, err
	}})
}

func describeUpdate(update report.Update) string {
	var parts []string
	if update.Walltime != nil {
		parts = append(parts, "walltime "+update.Walltime.String())
	}
	if update.Priority != nil {
		parts = append(parts, fmt.Sprint("priority ", *update.Priority))
	}
	if update.Queue != nil {
		parts = append(parts, "queue "+*update.Queue)
	}
	if update.MaxParallel != nil {
		parts = append(parts, fmt.Sprint("max-parallel ", *update.MaxParallel))
	}
	if update.Begin != nil {
		parts = append(parts, "begin "+update.Begin.UTC().Format(time.RFC3339))
	}
	parts = append(parts, update.Slurm.Describe()...)
	return strings.Join(parts, ", ")
}

// editRecord has the loop carry out a request, and waits for that.
func (c *Controller) editRecord(ctx context.Context, request *updateRequest) error {
	return c.workers.ask(ctx, func(reply func(error)) {
		request.ctx, request.reply = ctx, reply
		c.updates.waiting = append(c.updates.waiting, request)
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
	ctx context.Context
	key jobspec.Key
	// edit returns the record to save, or nil if there is nothing to change.
	edit func(*state.Job) (*record.Record, error)
	// stops says that the edit may stop the job's attempt.
	stops bool
	reply func(error)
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
	case j.Managed && hasDueSave(j, r.stops):
		return false
	default:
		if updated, err := r.edit(j); err != nil || updated == nil {
			u.replyAfterCycle(r.reply, err)
		} else {
			u.save(r, updated)
		}
	}
	return true
}

// hasDueSave reports whether a job's own next step must come before a request. The request would otherwise change the
// record of an earlier job or run, make one for a job that must not run again, or by its stop hide how an attempt has ended.
func hasDueSave(j *state.Job, stops bool) bool {
	otherJob := j.Record != nil && j.Job != nil && j.Record.CreateIndex != j.Job.CreateIndex
	if !stops && !otherJob && j.Record != nil && j.Phase() != record.Done {
		return false
	}
	next := j.Next()
	return otherJob || next != nil && next.Save != nil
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

// checkChangeable returns why users can't act on a job, or nil. verb says what they want to do.
func (u *updates) checkChangeable(j *state.Job, verb string) error {
	switch {
	case !j.HasSpec():
		return Refusal(fmt.Sprintf("there is no Caravan job %s", j.Key))
	case u.jobs.Parent(j) != nil:
		return Refusal(fmt.Sprintf("job %s is a part of %s: %s that", j.Key, j.DerivedID.Parent, verb))
	case j.Job.Spec.Kind == jobspec.Launcher:
		return Refusal(fmt.Sprintf("job %s only launches others: %s a launch, or submit a changed jobspec", j.Key, verb))
	case j.Phase() == record.Done:
		return Refusal(fmt.Sprintf("job %s has ended", j.Key))
	}
	return nil
}

// check returns a job's record with an update made, or why that isn't allowed.
func (u *updates) check(j *state.Job, update report.Update, byOperator bool) (*record.Record, error) {
	if err := u.checkChangeable(j, record.ActionUpdate); err != nil {
		return nil, err
	}
	switch {
	case update.Priority != nil && (*update.Priority < 1 || *update.Priority > 100):
		return nil, Refusal(fmt.Sprintf("the priority is %d: give one from 1 to 100", *update.Priority))
	case update.Walltime != nil && *update.Walltime < 0:
		return nil, Refusal("the walltime is negative: give a length of time, or 0 for none")
	case update.MaxParallel != nil && !j.Job.Spec.IsArray():
		return nil, Refusal(fmt.Sprintf("job %s is no array, so it has no limit on the members that run at once", j.Key))
	case update.Begin != nil && j.Phase() != record.Queued:
		return nil, Refusal(fmt.Sprintf("job %s has begun, so its begin time can't be changed", j.Key))
	case update.Slurm != nil && j.Job.Spec.Slurm == nil:
		return nil, Refusal(fmt.Sprintf("job %s wasn't submitted with Slurm's commands", j.Key))
	case update.Slurm.Check() != nil:
		return nil, Refusal(update.Slurm.Check().Error())
	case update.MaxParallel != nil && *update.MaxParallel < 0:
		return nil, Refusal("the most members that run at once is negative: give a number, or 0 for no limit")
	}
	if err := checkWalltimeLeft(j, update.Walltime); err != nil {
		return nil, err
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
	if update.MaxParallel != nil {
		r.Overrides.MaxParallel = update.MaxParallel
	}
	r.Overrides.Begin = cmp.Or(update.Begin, r.Overrides.Begin)
	r.Overrides.Slurm = r.Overrides.Slurm.With(update.Slurm)
	var err error
	if r.Overrides, err = u.checkWalltime(j, update, r.Overrides, byOperator); err != nil {
		return nil, err
	}
	d := snapshot.DescribeWith(&u.jobs.State, j, r.Overrides)
	if d.Problem != nil {
		return nil, Refusal(d.Problem.Error())
	}
	if err := u.checkReservations(j, update, &d.Gang); err != nil {
		return nil, err
	}
	if update.Queue != nil {
		return r, u.checkMove(j, d)
	}
	return r, nil
}
