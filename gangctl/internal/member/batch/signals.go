package batch

import (
	"context"
	"os"
	"syscall"
	"time"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/step"
	"caravan/gangctl/internal/slurmjob"
	"caravan/internal/gate"
)

func (s *supervisor) newInbox() *gate.Inbox {
	return gate.NewInbox(s.Env.Get("NOMAD_ALLOC_DIR"), s.began)
}

// relay acts on a signal to this process. One that isn't the driver's bell is meant for the task's command, which to
// the user is the script.
func (s *supervisor) relay(received os.Signal, inbox *gate.Inbox, script int) {
	if received != gate.MessageBell {
		_ = syscall.Kill(script, received.(syscall.Signal)) // It fails only if the script has ended.
		return
	}
	for _, text := range inbox.Messages() {
		switch request, err := slurmjob.DecodeSignalRequest(text); {
		case err != nil:
			say(s.Stderr, "%v", err)
		case request.Index == nil || int64(*request.Index) == s.facts.Index:
			s.deliver(request, script)
		}
	}
}

func (s *supervisor) deliver(request slurmjob.SignalRequest, script int) {
	switch signal := request.Number(); {
	case request.Scope == slurmjob.ToBatch:
		_ = syscall.Kill(script, signal) // It fails only if the script has ended.
	case request.Scope == slurmjob.ToAll:
		s.steps.SignalSteps(jobstep.AllSteps, signal)
		step.SignalFamilies([]int{script}, signal)
	case request.Step != nil:
		s.steps.SignalSteps(*request.Step, signal)
	default:
		s.steps.SignalSteps(jobstep.AllSteps, signal)
	}
}

// submittedDeadline returns the end of the time limit that the job was submitted with, or zero.
func (s *supervisor) submittedDeadline() time.Time {
	if s.job.WalltimeSeconds == 0 {
		return time.Time{}
	}
	return s.began.Add(time.Duration(s.job.WalltimeSeconds) * time.Second)
}

// status returns what the controller says within a time, or else known.
func (s *supervisor) status(ctx context.Context, limit time.Duration, known Status) Status {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if status, err := s.Controller.Status(ctx); err == nil {
		return status
	}
	return known
}

// awaitWarning returns a channel that gets the signal of --signal once, when it is due. The time limit can change, so the
// controller is asked now and then, and once more just before.
func (s *supervisor) awaitWarning(ctx context.Context) <-chan slurmjob.SignalRequest {
	// The script gets firstAsk to set its traps, even if the signal is due from the start.
	const firstAsk, interval, answerLimit = 5 * time.Second, 20 * time.Second, 3 * time.Second
	warning := s.job.Warning
	if warning == nil {
		return nil
	}
	request := slurmjob.SignalRequest{Signal: warning.Signal, Scope: slurmjob.ToSteps}
	if warning.BatchOnly {
		request.Scope = slurmjob.ToBatch
	}
	due := make(chan slurmjob.SignalRequest, 1)
	go func() {
		status := Status{Deadline: s.submittedDeadline()}
		for wait := firstAsk; backoff.Sleep(ctx, wait); {
			if status, wait = s.status(ctx, answerLimit, status), interval; !status.Deadline.IsZero() {
				wait = min(wait, time.Until(status.Deadline)-time.Duration(warning.SecondsBefore)*time.Second)
			}
			if wait <= 0 {
				due <- request
				return
			}
		}
	}()
	return due
}

// whyStopped returns Slurm's words for why the job is being stopped, or "" for a cancel.
func (s *supervisor) whyStopped(ctx context.Context) string {
	// The controller starts the clock a little before the member runs.
	const answerLimit, skew = time.Second, 10 * time.Second
	status := Status{}
	if submitted := s.submittedDeadline(); !submitted.IsZero() {
		status.Deadline = submitted.Add(-skew)
	}
	switch status = s.status(context.WithoutCancel(ctx), answerLimit, status); {
	case status.Preempted:
		return "PREEMPTION"
	case status.Displaced && !s.job.NoRequeue:
		return "JOB REQUEUE"
	case !status.Deadline.IsZero() && time.Until(status.Deadline) < answerLimit:
		return "TIME LIMIT"
	}
	return ""
}
