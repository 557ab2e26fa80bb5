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

// run serves steps and keeps daemons running until the leader's main program has ended, and
// returns its result there. A daemon that ends earlier fails the member.
func (l *Launcher) run(ctx context.Context, daemons []program, main program) error {
	// These are for the main program, and must not end the members that only work for it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP, syscall.SIGQUIT)

	ctx, cancel := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel(nil)
	for _, daemon := range daemons {
		running.Go(func() { cancel(l.keep(ctx, daemon)) })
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
	if l.gang.Leads() && len(main.argv) > 0 {
		err = l.lead(ctx, main)
	} else {
		// A framework's processes must live on while its program saves.
		if len(daemons) == 0 && l.env.Get(gate.EnvFramework) != "mpi" {
			server.LeaveAtCheckpoint(ctx)
		}
		if err := server.Follow(ctx, startLimit); err != nil {
			fmt.Fprintln(l.stderr, "gangctl member:", err)
		}
		err = context.Cause(ctx)
	}
	// What still runs for the program that has ended, such as Open MPI's daemons, gets time to follow it.
	server.Stop()
	defer time.AfterFunc(daemonGrace, func() { cancel(nil) }).Stop()
	return cmp.Or(server.Wait(), err)
}

func (l *Launcher) lead(ctx context.Context, main program) error {
	cmd, err := l.command(ctx, main)
	if err != nil {
		return err
	}
	cmd.Stdin = l.stdin
	cmd.Cancel = func() error {
		if errors.Is(context.Cause(ctx), errDaemon) {
			return cmd.Process.Signal(syscall.SIGTERM)
		}
		return nil // It gets the signal that ended ctx, and the task's driver decides how long it may take.
	}
	err = step.RunRelayingSignals(cmd)
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, errDaemon):
		return cause
	case cmd.ProcessState == nil:
		return err
	case !cmd.ProcessState.Success():
		// The others stay: the gang has failed, and is stopped as a whole.
		return ExitStatus(step.StatusOf(cmd.ProcessState))
	case cause == nil:
		if err := l.gang.Release(context.WithoutCancel(ctx), true, releaseWait, nil); err != nil {
			fmt.Fprintln(l.stderr, "gangctl member:", err)
		}
	}
	return nil
}

var errDaemon = errors.New("ended before the job did")

// keep runs a daemon until ctx ends. One that says when it has started gets three tries at that:
// Ray gives its own processes a fixed time, which a cold or busy machine may need more than.
func (l *Launcher) keep(ctx context.Context, daemon program) error {
	const tries = 3
	err := l.runDaemon(ctx, daemon)
	for try := 1; try < tries && ctx.Err() == nil && daemon.stdout != nil && daemon.stdout.words != nil; try++ {
		fmt.Fprintf(l.stderr, "gangctl member: %s did not start; trying again\n", daemon.argv[0])
		daemon.after = nil
		err = l.runDaemon(ctx, daemon)
	}
	if err == nil {
		return fmt.Errorf("%s %w", daemon.argv[0], errDaemon)
	}
	return fmt.Errorf("%s %w: %w", daemon.argv[0], errDaemon, err)
}

// runDaemon ends all that the daemon started before it returns.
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
