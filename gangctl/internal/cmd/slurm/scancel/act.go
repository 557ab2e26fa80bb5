package scancel

import (
	"context"
	"slices"
	"syscall"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

func (q *request) readSignal() error {
	text, given := q.Last("signal")
	if !given {
		return nil
	}
	signal, err := slurmjob.ParseSignal(text)
	if err != nil {
		return view.Refuse(q.Run, "Unknown job signal: %s", text)
	}
	// In Slurm that is how a cancel is asked for.
	if signal != syscall.SIGKILL || q.Has("batch") {
		q.signal = int(signal)
	}
	return nil
}

func (q *request) matches(j view.Job) bool {
	return !j.State.Ended() && q.filter.Matches(j) && (len(q.states) == 0 || slices.Contains(q.states, j.State))
}

func (q *request) carryOut(ctx context.Context, active []view.Job, found []int64) {
	chosen := slices.DeleteFunc(slices.Clone(active), func(j view.Job) bool { return !q.matches(j) })
	var wholeJobs []view.ID
	for _, id := range q.ids {
		named := view.Select(active, []view.ID{id})
		switch {
		case !slices.ContainsFunc(named, func(j view.Job) bool { return !j.State.Ended() }):
			q.sayMissing(id, slices.Contains(found, id.Number))
		case id.Step != "":
			q.signalJobs(ctx, view.Select(chosen, []view.ID{id}), id.Step)
		default:
			wholeJobs = append(wholeJobs, id)
		}
	}
	if len(q.ids) > 0 {
		chosen = view.Select(chosen, wholeJobs)
	}
	if q.signal != 0 {
		q.signalJobs(ctx, chosen, "")
		return
	}
	unended := map[string]int{}
	for _, target := range view.Targets(slices.DeleteFunc(active, func(j view.Job) bool { return j.State.Ended() })) {
		unended[target[0].Key().String()] = len(target.Indexes())
	}
	// Those that wait go first, or they would start in the room of those that ran.
	waits := func(j view.Job) bool { return j.State == report.SlurmPending }
	targets := view.Targets(chosen)
	for _, first := range []bool{true, false} {
		for _, target := range slices.Backward(targets) {
			if slices.ContainsFunc(target, waits) == first && ctx.Err() == nil {
				q.cancel(ctx, target, len(target.Indexes()) == unended[target[0].Key().String()])
			}
		}
	}
	q.failed = q.failed || ctx.Err() != nil
}

// sayMissing is silent about a cancel, as Slurm is, unless that is --verbose.
func (q *request) sayMissing(id view.ID, known bool) {
	const unknown, ended = "Invalid job id specified", "Job/step already completing or completed"
	switch {
	case q.Has("quiet") || known && (q.query.Mine || len(q.query.Users)+len(q.query.Names) > 0):
	case q.signal != 0:
		q.fail(id.Text, unknown)
	case q.Has("verbose"):
		q.Say("Terminating job %s", id.Text)
		q.Say("error: Kill job error on job id %s: %s", id.Text, view.Either(known, ended, unknown))
	}
}

func (q *request) fail(id string, cause any) {
	q.failed = true
	q.Say("error: Kill job error on job id %s: %v", id, cause)
}

// cancel takes whether the target has all of an array that the controller has listed. That is only some of it where
// tasks were named by their own numbers.
func (q *request) cancel(ctx context.Context, target view.Target, allListed bool) {
	job := target[0]
	whole := job.Indexes == "" || allListed && (len(q.ids) == 0 || slices.ContainsFunc(q.ids, func(id view.ID) bool { return id.NamesAllOf(job) }))
	if q.Has("verbose") {
		q.Say("Terminating job %s", view.Either(whole, job.ID, job.ID+"_"+view.Ranges(slices.Sorted(slices.Values(target.Indexes())))))
	}
	var err error
	if whole {
		err = q.Client.Cancel(ctx, job.Key(), "")
	} else {
		err = q.Client.ChangeTasks(ctx, report.RouteCancelTasks, job.Key(), target.Indexes())
	}
	if err != nil {
		q.fail(view.Either(whole, job.ID, job.FullID()), err)
	}
}
