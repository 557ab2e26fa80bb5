package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"caravan/gangctl/internal/client/lease"
	"caravan/gangctl/internal/client/remote"
	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

const (
	// statusInterrupted is a shell's for a command that SIGINT ended.
	statusInterrupted = 130
	// leaveTimeout bounds each step of ending a shell's job. If all fail, the job's watchdog ends it.
	leaveTimeout = 10 * time.Second
)

// Shell is the session of gangctl shell with its job, whose command is a lease.Watchdog.
type Shell struct {
	Client   *remote.Client
	Job      jobspec.Key
	Std      cli.Streams
	Warnings *Warnings
	// Command is what the user runs in the job, and Timeout is the watchdog's.
	Command []string
	Timeout time.Duration
	// Program, if set, is the name of a command that stands in for gangctl shell, and itself tells the user of the wait.
	Program string
	// NoTerminal gives the command none, even if the user has one.
	NoTerminal bool

	alloc *api.Allocation
	task  string
}

// Run waits for the job, runs the command in it, and ends the job. It returns a cli.Exit with the command's exit code.
func (s *Shell) Run(ctx context.Context) error {
	job, err := s.awaitTurn(ctx)
	if err == nil && job.State.Ended() && job.State != report.Invalid {
		return cli.Exit(statusNotRun)
	}
	var code int
	if err == nil {
		code, err = s.attach(ctx, job)
	}
	leaving := context.WithoutCancel(ctx)
	switch {
	case err == nil:
		s.leave(leaving, code)
		return cli.Exit(code)
	case ctx.Err() != nil:
		s.Cancel(leaving, "")
		return cli.Exit(statusInterrupted)
	}
	s.say(cmp.Or(s.Program, "gangctl shell") + ": " + err.Error())
	s.Cancel(leaving, err.Error())
	return cli.Exit(statusNotRun)
}

func (s *Shell) say(message string) { cli.LinePrinter(s.Std.Err)(message) }

// awaitTurn says why the job waits, until its member runs or it has ended.
func (s *Shell) awaitTurn(ctx context.Context) (*report.Job, error) {
	printer := progressPrinter{to: s.Std.Err, everyReason: true}
	if s.Program != "" {
		printer.to = io.Discard
	}
	return s.Client.Follow(ctx, s.Job, func(job *report.Job) bool {
		s.Warnings.Print(job.Warnings...)
		printer.update(*job, time.Now())
		return job.State.Ended() || job.RunsOn() && len(job.Members) > 0 && job.Members[0].Status == api.AllocClientStatusRunning
	})
}

func (s *Shell) attach(ctx context.Context, job *report.Job) (code int, err error) {
	switch {
	case job.State != report.Running:
		return 0, fmt.Errorf("the job is %s", job.State)
	case job.Attempt > 1:
		return 0, errors.New("the job was stopped as it started, and a shell is never restarted")
	}
	member := job.Members[0]
	if s.alloc, _, err = s.Client.Nomad.API().Allocations().Info(member.AllocID, s.query(ctx)); err != nil {
		return 0, fmt.Errorf("find the job's allocation: %w", err)
	}
	s.task = member.Tasks[0]
	if err := awaitStart(ctx, s.Client.Nomad.API(), s.alloc, s.task); err != nil {
		return 0, err
	}
	err = lease.Hold(ctx, s.runScript, s.Timeout, func(ctx context.Context) error {
		run := func(sizes <-chan api.TerminalSize) (err error) {
			code, err = s.exec(ctx, s.Command, s.Std, sizes)
			return err
		}
		if s.NoTerminal || !cli.IsTerminal(s.Std.In) || !cli.IsTerminal(s.Std.Out) {
			return run(nil)
		}
		s.say(strings.TrimSuffix(fmt.Sprintf("You are on %s. Leaving ends the job. %s", member.Node, address(job)), " "))
		return withRawTerminal(ctx, s.Std, run)
	})
	return code, err
}

func (s *Shell) query(ctx context.Context) *api.QueryOptions {
	return (&api.QueryOptions{Namespace: s.Job.Namespace}).WithContext(ctx)
}

// exec runs a command in the task, with a terminal if sizes is not nil. Unlike Nomad's own call it also
// returns if ctx ends while it connects.
func (s *Shell) exec(ctx context.Context, command []string, std cli.Streams, sizes <-chan api.TerminalSize) (int, error) {
	var code int
	done := make(chan error, 1)
	go func() {
		var err error
		code, err = s.Client.Nomad.API().Allocations().Exec(ctx, s.alloc, s.task, sizes != nil, command, std.In, std.Out, std.Err, sizes, s.query(ctx))
		done <- err
	}()
	select {
	case err := <-done:
		if err != nil {
			return 0, fmt.Errorf("reach the job: %w", err)
		}
		return code, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// runScript is the lease.Exec.
func (s *Shell) runScript(ctx context.Context, command []string, in io.Reader, out io.Writer) error {
	var complaint strings.Builder
	code, err := s.exec(ctx, command, cli.Streams{In: in, Out: out, Err: &complaint}, nil)
	switch {
	case err == nil && code != 0:
		return fmt.Errorf("its script exited with %d: %s", code, strings.TrimSpace(complaint.String()))
	case err == nil:
	case strings.Contains(err.Error(), api.PermissionDeniedErrorContent):
		return fmt.Errorf("%w: running a command in a job needs alloc-exec, on a node without isolation alloc-node-exec too, and a node that allows exec", lease.ErrDenied)
	case strings.Contains(err.Error(), "not started yet"):
		// Nomad's client can overlook a task's start until the task's next event. This signal is one, if the token may send it.
		_ = s.Client.Nomad.API().Allocations().Signal(s.alloc, s.query(ctx), s.task, "SIGCONT")
	}
	return err
}

// leave ends the job with the command's exit code, and waits for that. If the job was stopped for another cause, it says which.
func (s *Shell) leave(ctx context.Context, code int) {
	waiting, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	released := lease.Release(waiting, s.runScript, code) == nil
	stopped := !released
	job, err := s.Client.Follow(waiting, s.Job, func(job *report.Job) bool {
		if stopped && !job.RunsOn() {
			s.say(statusLine(job))
			stopped = false
		}
		return hasLeftItsAttempt(job)
	})
	// A job that was released ends by itself, also while no controller says so. A cancel would hide its exit code.
	if err != nil && !released || err == nil && !job.State.Ended() {
		s.Cancel(ctx, "")
	}
}

// hasLeftItsAttempt reports whether a shell's job has ended, or is back in line, or has started again.
func hasLeftItsAttempt(job *report.Job) bool {
	return job.State.Ended() || job.Attempt > 1 || job.State == report.Queued && len(job.Attempts) > 0
}

// Cancel stops the job, and tells the user how that went. The job's reason gets the cause, or else what has
// ended the shell's attempt, if something has.
func (s *Shell) Cancel(ctx context.Context, cause string) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	job, err := s.Client.Job(ctx, s.Job)
	if err == nil && len(job.Attempts) > 0 {
		cause = "a shell is never restarted, and " + job.Attempts[0].Reason
	}
	if err == nil && job.State.Ended() && job.State != report.Invalid {
		s.say(statusLine(job))
	} else if err := s.Client.Cancel(ctx, s.Job, cause); err != nil {
		s.say(fmt.Sprintf("%s couldn't be cancelled, and ends by itself once it has run for %s without gangctl: %v", s.Job.ID, s.Timeout, err))
	} else {
		s.say(s.Job.ID + " is cancelled")
	}
}
