package loop

import (
	"context"
	"errors"
	"slices"
	"time"

	"caravan/gangctl/internal/control/life"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
	"caravan/internal/sched"
)

// lives moves each gang along its life, one action at a time.
type lives struct {
	*core
	cleaner *cleaner
	// askingClients counts the gangs whose clients are being asked.
	askingClients int
}

// advance starts the next work of each job that has any.
func (l *lives) advance(changed []*state.Job) {
	for _, j := range changed {
		l.cleaner.cancel(j.Key)
		switch {
		case j.Work != nil || j.LookupIndex != 0:
		case j.Failure != nil:
			if !j.Now.Before(j.Failure.RetryAt) {
				l.startWork(j.Key, state.Work{Rereads: true}, l.actor.Reread)
			}
		case !j.Managed:
			l.stopIfUnheld(j)
		default:
			l.step(j)
		}
	}
	// This comes second, since it needs to know which jobs are about to start anew.
	for _, j := range changed {
		l.keepDependencyOutcomes(j)
		l.askClients(j)
	}
}

func (l *lives) step(j *state.Job) {
	const mostActionsInARow = 32
	// A search that has found nothing is repeated only when the allocations have changed.
	if lacksAdmittedJob(j) && !j.SearchedForAdmitted {
		j.SearchedForAdmitted = true
		l.startWork(j.Key, state.Work{FindsAdmitted: true}, l.actor.FindAdmitted)
		return
	}
	switch action := j.Next(); {
	case action == nil:
		j.ActionsInARow = 0
	case j.ActionsInARow >= mostActionsInARow:
		j.ActionsInARow = 0
		l.failNow(j, errors.New("the job doesn't come to rest"))
	case j.Job == nil && action.DeleteRecord:
		l.cleaner.add(j.Key)
	default:
		j.ActionsInARow++
		l.startAction(j.Key, action)
	}
}

// lacksAdmittedJob reports whether the job that the attempt runs must be read from an allocation,
// since the user has replaced it and this controller never saw it.
func lacksAdmittedJob(j *state.Job) bool {
	return j.MemoryToken != "" && j.Admitted == nil && j.Job != nil && j.Job.CreateIndex == j.Record.CreateIndex &&
		j.Phase() != record.Done && len(j.AttemptAllocs()) > 0
}

// stopIfUnheld stops a job that has taken GPUs without the hold, if the config says so.
func (l *lives) stopIfUnheld(j *state.Job) {
	holdsGPUs := func(a *nomad.Alloc) bool { return a.Live() && !a.Leaving && len(a.Holdings.GPUs) > 0 }
	if l.jobs.Config.StopUnheld && j.Job != nil && j.Job.Form == jobspec.Plain && !j.Job.Stop && slices.ContainsFunc(j.Allocs, holdsGPUs) {
		action := j.StopUnheld()
		action.StopJob = true
		l.startAction(j.Key, action)
	}
}

// keepDependencyOutcomes copies the outcomes that a waiting gang depends on into its own record, where
// neither garbage collection nor a rerun of the earlier job can change them.
func (l *lives) keepDependencyOutcomes(j *state.Job) {
	if !j.HasSpec() || len(j.Job.Spec.Options.After) == 0 || !j.Idle() || !j.Admissible() {
		return
	}
	r, changed := j.EditRecord(), false
	for _, after := range j.Job.Spec.Options.After {
		if after.On == sched.AfterStart {
			changed = keepStart(r, after.Job, l.jobs.AwaitedStart(j, after)) || changed
			continue
		}
		outcome, _ := l.jobs.Outcome(jobspec.Key{Namespace: j.Key.Namespace, ID: after.Job})
		if outcome == "" || r.DependencyOutcomes[after.Job] != "" {
			continue
		}
		if r.DependencyOutcomes == nil {
			r.DependencyOutcomes = map[string]record.Outcome{}
		}
		r.DependencyOutcomes[after.Job], changed = outcome, true
	}
	if changed {
		l.startAction(j.Key, &life.Action{Save: r})
	}
}

// keepStart notes in a record when another job has started, and reports whether that is news.
func keepStart(r *record.Record, job string, start time.Time) bool {
	if start.IsZero() || !r.DependencyStarts[job].IsZero() {
		return false
	}
	if r.DependencyStarts == nil {
		r.DependencyStarts = map[string]time.Time{}
	}
	r.DependencyStarts[job] = start.UTC()
	return true
}

// askClients asks the clients of a newly placed gang whether they have their members, which opens the gate
// most of a second before their own reports would. The gang's other work goes on meanwhile.
func (l *lives) askClients(j *state.Job) {
	const mostMembers, mostAtATime = 64, 2
	if !j.Managed || j.AskedClients || l.askingClients == mostAtATime {
		return
	}
	key, token, members := j.Key, j.MemoryToken, j.UnreportedAllocs()
	if len(members) == 0 || len(members) > mostMembers {
		return
	}
	j.AskedClients = true
	l.askingClients++
	l.workers.start(func(ctx context.Context) func() {
		present := l.actor.AwaitOnClients(ctx, members)
		return func() {
			l.askingClients--
			if j := l.jobs.edit(key); present && j.MemoryToken == token {
				j.Memory = j.Clone()
				for _, alloc := range members {
					j.SeenOnClient[alloc.ID] = true
				}
			}
		}
	})
}
