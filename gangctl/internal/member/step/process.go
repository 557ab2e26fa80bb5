package step

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

func (r *Runner) execute(ctx context.Context, spec Spec, env Env, stdout, stderr io.Writer) (Result, error) {
	out, err := NewPipe(stdout)
	if err != nil {
		return Result{}, err
	}
	errs, err := NewPipe(stderr)
	if err != nil {
		return Result{}, errors.Join(err, out.Finish(0))
	}
	result := Result{Start: time.Now()}
	process, err := r.start(spec.Command, env, out.WriteEnd, errs.WriteEnd)
	if err == nil {
		err = r.wait(ctx, process, spec.Timeout, &result)
	}
	return result, errors.Join(err, out.Finish(0), errs.Finish(0))
}

func (r *Runner) start(command string, env Env, stdout, stderr *os.File) (*os.Process, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, fmt.Errorf("start a step: %w", err)
	}
	defer null.Close()
	attr := &os.ProcAttr{Dir: r.dir, Env: env, Files: []*os.File{null, stdout, stderr}, Sys: ProcessAttributes()}
	if path, argv := r.shell.withoutShell(command); path != "" {
		if process, err := os.StartProcess(path, argv, attr); err == nil {
			return process, nil
		}
		// The shell knows what to do with a script without #!, and how to report the rest.
	}
	process, err := os.StartProcess(r.shell.path, []string{r.shell.path, "-c", "--", command}, attr)
	if err != nil {
		return nil, fmt.Errorf("start a step: %w", err)
	}
	return process, nil
}

func (r *Runner) wait(ctx context.Context, process *os.Process, timeout time.Duration, result *Result) error {
	limited := ctx
	if timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	ended, pid := make(chan struct{}), process.Pid
	cancelKill := context.AfterFunc(limited, func() {
		EndGroup(pid, r.grace)
		close(ended)
	})
	state, err := process.Wait()
	result.Runtime = time.Since(result.Start)
	if !cancelKill() {
		<-ended
		result.Exit, result.Signal = -1, int(syscall.SIGTERM)
		return ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("wait for a step: %w", err)
	}
	result.Exit, result.Signal = ExitOf(state)
	return nil
}

// ExitOf returns the exit code of a process, or else the signal that killed it.
func ExitOf(state *os.ProcessState) (exit, signal int) {
	if status, ok := state.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return 0, int(status.Signal())
	}
	return state.ExitCode(), 0
}

// StatusOf returns how a process ended, as a shell would give it.
func StatusOf(state *os.ProcessState) int {
	exit, signal := ExitOf(state)
	return Result{Exit: exit, Signal: signal}.Status()
}

// EndGroup sends a process group SIGTERM, and SIGKILL if any of it is left after grace.
func EndGroup(group int, grace time.Duration) {
	deadline := time.Now().Add(grace)
	for err := syscall.Kill(-group, syscall.SIGTERM); err == nil; err = syscall.Kill(-group, 0) {
		if time.Now().After(deadline) {
			_ = syscall.Kill(-group, syscall.SIGKILL) // It fails only if the group has just ended.
			return
		}
		time.Sleep(5 * time.Millisecond)
	}
}
