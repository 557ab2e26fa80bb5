package scancel

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"caravan/gangctl/internal/cmd/slurm/view"
	"caravan/gangctl/internal/report"
	"caravan/gangctl/internal/slurmjob"
)

// signalJobs sends the signal to those of some jobs that run. step is "" for the whole job. A step that is named without
// a signal is killed.
func (q *request) signalJobs(ctx context.Context, jobs []view.Job, step string) {
	request := slurmjob.SignalRequest{Signal: unix.SignalName(cmp.Or(syscall.Signal(q.signal), syscall.SIGKILL)), Scope: slurmjob.ToSteps}
	switch number, err := strconv.Atoi(step); {
	case err == nil:
		request.Step = &number
	case step == "extern":
		q.failed = true
		q.Say("error: a job has no step extern")
		return
	case q.Has("full") && step == "":
		request.Scope = slurmjob.ToAll
	case q.Has("batch") || step == "batch":
		request.Scope = slurmjob.ToBatch
	}
	for _, target := range view.Targets(jobs) {
		running := slices.DeleteFunc(slices.Clone(target), func(j view.Job) bool { return j.State == report.SlurmPending })
		if len(running) == 0 {
			q.fail(target[0].FullID(), "Job is pending execution")
		} else if err := q.Client.SlurmSignal(ctx, target[0].Key(), running.Indexes(), request); err != nil {
			q.fail(target[0].FullID(), err)
		}
	}
}
