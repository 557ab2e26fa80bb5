package loop

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
	"caravan/internal/sched"
)

// NextTask answers the member of a derived job that has finished a task, once the answer is stored.
func (c *Controller) NextTask(ctx context.Context, key jobspec.Key, allocID string, done report.TaskDone) (report.NextTask, error) {
	request := &taskRequest{ctx: ctx, key: key, allocID: allocID, done: done}
	err := c.workers.ask(ctx, func(reply func(error)) {
		request.reply = reply
		c.reuse.waiting = append(c.reuse.waiting, request)
	})
	if err != nil {
		return report.NextTask{}, err
	}
	return request.answer, nil
}

// reuse gives members their next tasks. A request waits until its job's record has the answer, so that a repeated one,
// or one to a new leader, goes the same way as the first.
type reuse struct {
	*core
	waiting []*taskRequest
	// scheduler is a clone of clonedFrom. The decider's own would lose what it keeps between decisions.
	scheduler, clonedFrom *sched.Scheduler
}

type taskRequest struct {
	ctx     context.Context
	key     jobspec.Key
	allocID string
	done    report.TaskDone
	answer  report.NextTask
	reply   func(error)
}

// markJobs has this cycle look at the jobs whose members ask.
func (u *reuse) markJobs() {
	u.waiting = slices.DeleteFunc(u.waiting, func(r *taskRequest) bool { return r.ctx.Err() != nil })
	for _, r := range u.waiting {
		u.jobs.edit(r.key)
	}
}

// carryOut comes after the decision's stops and admissions have begun.
func (u *reuse) carryOut() {
	var undecided []*taskRequest
	u.waiting = slices.DeleteFunc(u.waiting, func(r *taskRequest) bool {
		reply := life.NotYours
		j := u.jobs.Jobs[r.key]
		switch {
		case j != nil && !j.Idle():
			return false
		case j != nil && j.HasSpec() && j.IsDerived():
			reply = j.ReplyTo(r.allocID, r.done.Index)
		}
		switch reply {
		case life.NotYours:
			u.replyAfterCycle(r.reply, Refusal(fmt.Sprintf("allocation %.8s doesn't run the task %d of job %s", r.allocID, r.done.Index, r.key)))
		case life.RunLater:
			r.answer = report.NextTask{Index: j.Record.Later.Index, AllocIndex: j.Record.Later.AllocIndex}
			u.replyAfterCycle(r.reply, nil)
		case life.Exit:
			r.answer = report.NextTask{Stop: true}
			u.replyAfterCycle(r.reply, nil)
		case life.Undecided:
			if !slices.ContainsFunc(undecided, func(other *taskRequest) bool { return other.key == r.key }) {
				undecided = append(undecided, r)
			}
			return false
		case life.NotYet:
			return false
		}
		return true
	})
	if len(undecided) > 0 {
		u.decide(undecided)
	}
}

// taskGroup is the members of one group of an array that ask for a task.
type taskGroup struct {
	parent  *state.Job
	name    string
	derived []life.DerivedJob
	asking  []*taskRequest
	// ranks has the tasks for them.
	ranks []int
}

// decide starts the save of an answer for each request, except where its array isn't ready to give one.
func (u *reuse) decide(requests []*taskRequest) {
	groups := u.groupsOf(requests)
	renewals := sched.Renewals{Alike: map[string]bool{}, Exiting: map[string]bool{}}
	for _, group := range groups {
		u.findTasks(group, &renewals)
	}
	granted := u.renew(renewals)
	for _, group := range groups {
		for _, r := range group.asking {
			j := u.jobs.edit(r.key)
			j.Now = u.jobs.Now
			if !granted[j.Description.Gang.ID] {
				u.startAction(r.key, j.StopAfterTask())
				continue
			}
			action := j.AsDerived().GoOn(&group.parent.Gang, group.ranks[0], r.done.Took, r.done.Crowded)
			action.Save.Current.Queue, group.ranks = j.Description.Gang.Queue, group.ranks[1:]
			u.startAction(r.key, action)
		}
	}
}

// findTasks sets a group's ranks, and adds to the renewals what its members ask for.
func (u *reuse) findTasks(group *taskGroup, renewals *sched.Renewals) {
	var kept []jobspec.Key
	if work := group.parent.Work; work != nil {
		kept = slices.Clone(work.Starts)
	}
	for _, d := range group.derived {
		switch id := d.Key().String(); {
		case slices.Contains(u.jobs.Decision.Promised, id):
			// Others were stopped for it, so it must start.
			kept = append(kept, d.Key())
		case d.MayBeReplaced() && d.Group == group.name:
			renewals.Alike[id] = true
		case d.Phase() == record.Running && u.jobs.Jobs[d.Key()].AfterWork().Record.Current.LastTask:
			renewals.Exiting[id] = true
		}
	}
	took := make([]time.Duration, len(group.asking))
	for i, r := range group.asking {
		took[i] = r.done.Took
	}
	group.ranks = group.parent.AfterWork().NextTasks(group.name, took, group.derived, kept)
	for i, rank := range group.ranks {
		renewals.Next = append(renewals.Next, snapshot.NextTask(u.jobs.Jobs[group.asking[i].key], group.parent, rank))
	}
}

// groupsOf sorts requests by group. It lets the members stop whose arrays want no more of them.
func (u *reuse) groupsOf(requests []*taskRequest) (groups []*taskGroup) {
	for _, r := range requests {
		j := u.jobs.Jobs[r.key]
		parent := u.jobs.Parent(j)
		switch {
		case parent != nil && parent.LookupIndex != 0:
			// The event that is being looked up is most likely the array's stop.
			continue
		case parent == nil || !parent.AfterWork().WantsMoreOf(j.AsDerived()) || j.Description.Problem != nil:
			u.startAction(r.key, j.StopAfterTask())
			continue
		}
		i := slices.IndexFunc(groups, func(g *taskGroup) bool { return g.parent == parent && g.name == j.DerivedID.Group })
		if i < 0 {
			i, groups = len(groups), append(groups, &taskGroup{parent: parent, name: j.DerivedID.Group, derived: state.AsDerivedJobs(u.jobs.DerivedJobs(parent.Key))})
		}
		if parent.KeepsUpWith(j.AsDerived(), groups[i].derived) {
			groups[i].asking = append(groups[i].asking, r)
		}
	}
	return groups
}

func (u *reuse) renew(renewals sched.Renewals) map[string]bool {
	if len(renewals.Next) == 0 {
		return nil
	}
	if u.clonedFrom != u.jobs.Scheduler {
		u.scheduler, u.clonedFrom = u.jobs.Scheduler.Clone(), u.jobs.Scheduler
	}
	return u.scheduler.Renew(u.jobs.Snapshot, u.jobs.Decision, renewals)
}

var errEarlierLeader = errors.New("an earlier leader may have given the member another task")

// doubtEarlierSave has a new leader shut out the last one's save of a member's next task, which may still be on its
// way. That task could otherwise be given out twice.
func doubtEarlierSave(j *state.Job, now time.Time) {
	inherited := j.RecordInherited
	j.RecordInherited = false
	if inherited && j.Record.Derived && j.Record.Phase == record.Running && (!j.HasSpec() || j.Job.Spec.Options.ReuseMembers) {
		j.Failure = &state.Failure{Err: errEarlierLeader, RetryAt: now, Tried: j.Job, SaveInDoubt: true}
	}
}
