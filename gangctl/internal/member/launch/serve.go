package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"caravan/gangctl/internal/member/step"
	"caravan/internal/gate"
)

const (
	// releaseWait is how long the leader tries to tell a member that the work is over.
	releaseWait = 30 * time.Second
	// startLimit is how long another member may take to start serving.
	startLimit = 10 * time.Minute
	// daemonGrace is how long a daemon may take to stop.
	daemonGrace = 10 * time.Second
)

// Serve runs the command on the leading member. All members serve its steps until it has ended.
func (l *Launcher) Serve(ctx context.Context) error {
	if l.env.Get(gate.EnvFramework) == "mpi" {
		return l.serveMPI(ctx)
	}
	return l.run(ctx, nil, program{argv: l.args})
}

// run serves steps and keeps the daemons running until the leader's main program has ended. On the
// leader it returns that program's result. A daemon that ends earlier fails the member.
func (l *Launcher) run(ctx context.Context, daemons []program, main program) error {
	// These signals are meant for the main program. They must not end a member that only serves steps
	// for it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGQUIT)

	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel(nil)
	for _, daemon := range daemons {
		running.Go(func() { cancel(l.superviseDaemon(ctx, daemon)) })
		// The master serves once its daemons have started, which is how the others learn of that.
		if daemon.stdout != nil && l.isMaster() {
			if err := daemon.stdout.wait(ctx); err != nil {
				return err
			}
		}
	}
	server, err := l.gang.Serve(ctx, false)
	if err != nil {
		return err
	}
	if l.gang.IsLeader() && len(main.argv) > 0 {
		err = l.runMain(ctx, main)
	} else {
		// A framework's processes must live on while its program saves.
		if len(daemons) == 0 && l.env.Get(gate.EnvFramework) != "mpi" {
			server.LeaveAtCheckpoint(ctx)
		}
		if err := server.WaitForRelease(ctx, startLimit); err != nil {
			fmt.Fprintln(l.stderr, "gangctl member:", err)
		}
		err = context.Cause(ctx)
	}
	// Steps that outlive the main program, such as Open MPI's daemons, get daemonGrace to exit by
	// themselves.
	server.Stop()
	defer time.AfterFunc(daemonGrace, func() { cancel(nil) }).Stop()
	return cmp.Or(server.Wait(), err)
}

func (l *Launcher) runMain(ctx context.Context, main program) error {
	cmd, err := l.command(ctx, main)
	if err != nil {
		return err
	}
	cmd.Stdin = l.stdin
	cmd.Cancel = func() error {
		if errors.Is(context.Cause(ctx), errDaemonEnded) {
			return cmd.Process.Signal(syscall.SIGTERM)
		}
		return nil // It gets the signal that ended ctx, and the task's driver decides how long it may take.
	}
	err = step.RunRelayingSignals(cmd)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errDaemonEnded):
		return cause
	case cmd.ProcessState == nil && cause != nil:
		return err
	case cmd.ProcessState == nil:
		fmt.Fprintln(l.stderr, "gangctl member:", err)
		return ExitStatus(step.StatusOfFailedStart(err))
	case !cmd.ProcessState.Success():
		// The other members are not released: the gang has failed, and is stopped as a whole.
		return ExitStatus(step.StatusOf(cmd.ProcessState))
	case cause == nil:
		if err := l.gang.Release(context.WithoutCancel(ctx), true, releaseWait, nil); err != nil {
			fmt.Fprintln(l.stderr, "gangctl member:", err)
		}
	}
	return nil
}

var errDaemonEnded = errors.New("ended before the job did")

// superviseDaemon runs a daemon until ctx ends. A daemon that announces its start gets three tries to
// start, because Ray allows its own processes a fixed time, which can be too short on a cold or busy
// machine.
func (l *Launcher) superviseDaemon(ctx context.Context, daemon program) error {
	const tries = 3
	err := l.runDaemon(ctx, daemon)
	for try := 1; try < tries && ctx.Err() == nil && daemon.stdout != nil && daemon.stdout.phrase != nil; try++ {
		fmt.Fprintf(l.stderr, "gangctl member: %s did not start; trying again\n", daemon.argv[0])
		daemon.waitUntilReady = nil
		err = l.runDaemon(ctx, daemon)
	}
	if err == nil {
		return fmt.Errorf("%s %w", daemon.argv[0], errDaemonEnded)
	}
	return fmt.Errorf("%s %w: %w", daemon.argv[0], errDaemonEnded, err)
}

// runDaemon runs a daemon once. Before it returns, it ends all processes in the daemon's group.
func (l *Launcher) runDaemon(ctx context.Context, daemon program) error {
	cmd, err := l.command(ctx, daemon)
	if err != nil {
		return err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = daemonGrace
	if err := cmd.Start(); err != nil {
		return err
	}
	defer step.EndGroup(cmd.Process.Pid, time.Second)
	return cmd.Wait()
}
