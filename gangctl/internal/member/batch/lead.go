package batch

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"caravan/gangctl/internal/member/jobstep"
	"caravan/gangctl/internal/member/step"
)

// lead is the work of the first member.
func (s *supervisor) lead(ctx context.Context) (result step.Result, err error) {
	// releaseWait is how long it tries to tell a member that the work is over.
	const releaseWait = 30 * time.Second
	result, err = s.runScript(ctx)
	switch {
	case ctx.Err() != nil && err != nil:
		return step.Result{Signal: int(syscall.SIGTERM)}, nil //nolint:nilerr // The stop has cut the start short.
	case ctx.Err() == nil && s.gang != nil:
		// The others exit with 0 even after a failure, so that the job's exit code is the script's.
		if err := s.gang.Release(ctx, true, releaseWait, nil); err != nil {
			say(s.Stderr, "%v", err)
		}
	}
	return result, err
}

func (s *supervisor) runScript(ctx context.Context) (step.Result, error) {
	private, err := s.openPrivate(ctx)
	if err != nil {
		return step.Result{}, err
	}
	allocation, err := s.describe(ctx, private.Env)
	if err != nil {
		return step.Result{}, err
	}
	env := s.jobEnv(private.Env, allocation)
	s.steps.Lead(allocation, jobstep.Entry{Env: env, Dir: s.job.WorkDir, Umask: s.job.Umask})
	listener, err := s.steps.Listen()
	if err != nil {
		return step.Result{}, err
	}
	defer listener.Close()
	defer s.steps.Kill()
	argv, err := s.saveScript(private.Script)
	if err != nil {
		return step.Result{}, fmt.Errorf("save the script: %w", err)
	}
	files, err := s.openFiles()
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return step.Result{}, err
	}
	command := jobstep.Command{Argv: append(argv, private.Args...), Limits: jobstep.Limits{Umask: s.job.Umask}, Files: files.all()}
	command.Dir, command.Env = jobstep.Settle(s.job.WorkDir, env.With(s.scriptVariables()...), files.errors)
	process, failure := command.Start(env.Get("PATH"), files.errors)
	result := step.Result{Exit: failure}
	if process != nil {
		result = s.attend(ctx, process, files.errors)
	}
	if result.Failed() {
		s.showEnd(files.errors)
	}
	return result, nil
}

// attend passes signals on until the script has ended, and then ends what it has left in its process group.
func (s *supervisor) attend(ctx context.Context, script *os.Process, messages *os.File) (result step.Result) {
	// A filter such as tee that the script has left behind gets this long to pass on the rest.
	patience := 200 * time.Millisecond
	ended, pid := make(chan struct{}), script.Pid
	go func() {
		defer close(ended)
		result.Exit = 1
		if state, err := script.Wait(); err == nil {
			result.Exit, result.Signal = step.ExitOf(state)
		}
	}()
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	warning, inbox, stop := s.awaitWarning(watching), s.newInbox(), ctx.Done()
	for {
		select {
		case received := <-s.signals:
			s.relay(received, inbox, pid)
		case request := <-warning:
			s.deliver(request, pid)
		case <-stop:
			stop, patience = nil, killWait
			why := s.whyStopped(ctx)
			jobstep.Complain(messages, "%s", jobstep.Cancelled(fmt.Sprint("JOB ", s.facts.JobID), s.facts.Node, why))
			s.steps.Stop(why)
			step.SignalFamilies([]int{pid}, syscall.SIGCONT, syscall.SIGTERM)
		case <-ended:
			awaitEnd(patience, func() bool { return syscall.Kill(-pid, 0) == nil || stop == nil && s.steps.Busy() })
			_ = syscall.Kill(-pid, syscall.SIGKILL) // Usually nothing is left.
			return result
		}
	}
}
