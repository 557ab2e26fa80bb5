package tasks

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"caravan/gangctl/internal/member/step"
)

// runTask runs a command on this process's own streams, and passes signals on to it. signalled says that there were any.
func runTask(argv, env []string, signals <-chan os.Signal) (result step.Result, signalled bool) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	if err := cmd.Start(); err != nil {
		fmt.Fprintf(os.Stderr, "gangctl: %v\n", err)
		return step.Result{Exit: step.StatusOfFailedStart(err)}, false
	}
	defer func() { _ = cmd.Process.Release() }() // It fails only if it has been released.
	exited := make(chan step.Result, 1)
	go func() { exited <- reapUntil(cmd.Process.Pid) }()
	for {
		select {
		case s := <-signals:
			signalled = true
			_ = cmd.Process.Signal(s) // It fails only if the command has ended.
		case result := <-exited:
			return result, signalled || len(signals) > 0
		}
	}
}

// reapUntil returns how one child has ended. It also reaps the orphans that end meanwhile, as init would.
func reapUntil(pid int) step.Result {
	for {
		var status syscall.WaitStatus
		switch reaped, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			fmt.Fprintf(os.Stderr, "gangctl: wait for the task: %v\n", err)
			return step.Result{Exit: 1}
		case reaped == pid && status.Signaled():
			return step.Result{Signal: int(status.Signal())}
		case reaped == pid:
			return step.Result{Exit: status.ExitStatus()}
		}
	}
}

// killLeftovers kills what a task has left running, as the end of its allocation would. It reports whether all is gone.
func killLeftovers() bool {
	const patience = 5 * time.Second
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		reaped, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
		if errors.Is(err, syscall.ECHILD) {
			return true
		}
		if reaped > 0 {
			continue
		}
		// Their own children then become ours, and have their turn next.
		for _, child := range step.Children()[os.Getpid()] {
			_ = syscall.Kill(child.PID, syscall.SIGKILL) // One that can't be killed is still there at the deadline.
		}
		time.Sleep(time.Millisecond)
	}
	return false
}
