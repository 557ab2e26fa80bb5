package scancel

import (
	"context"
	"os"
	"slices"
	"syscall"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/member/jobstep"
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
	index := view.NewIndex(active)
	for _, id := range q.ids {
		named := index.Select(id)
		switch {
		case !slices.ContainsFunc(named, func(j view.Job) bool { return !j.State.Ended() }):
			q.sayMissing(id, found)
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
	q.cancelAll(ctx, view.Targets(chosen), active)
	if own := os.Getenv(jobstep.EnvJob); !q.failed && slices.ContainsFunc(chosen, func(j view.Job) bool { return j.RawID() == own }) {
		awaitOwnStop(ctx)
	}
}

// awaitOwnStop keeps a script that has cancelled its own job from going on, and perhaps ending as a success, in the
// moment before the job's SIGTERM arrives and ends ctx.
func awaitOwnStop(ctx context.Context) {
	const patience = 30 * time.Second
	backoff.Sleep(ctx, patience)
}

// sayMissing is silent about a cancel, as Slurm is, unless that is --verbose.
func (q *request) sayMissing(id view.ID, found []int64) {
	_, known := slices.BinarySearch(found, id.Number)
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
