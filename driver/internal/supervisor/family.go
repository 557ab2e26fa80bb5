package supervisor

import (
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"

	"caravan/driver/internal/cgroup"
	"caravan/driver/internal/proc"
	"caravan/driver/internal/state"
)

var errEnded = errors.New("the task has ended")

// family is all the processes of a task.
type family struct {
	spec Spec
	door *cgroup.Door
	// empty is closed when the family is closed and its last process is reaped.
	empty chan struct{}

	// mu is held while reaping, so an ID in children is never that of a stranger.
	mu       sync.Mutex
	children map[int]*child
	closed   bool
	done     bool
}

// child is a process that the supervisor started itself. It leads a process group.
type child struct {
	pid  int
	exit chan state.Exit
}

func newFamily(spec Spec, door *cgroup.Door) *family {
	f := &family{spec: spec, door: door, empty: make(chan struct{}), children: map[int]*child{}}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, syscall.SIGCHLD)
	go func() {
		for range deaths {
			f.reap()
		}
	}()
	return f
}

func (f *family) start(argv []string, stdio []*os.File, tty bool) (*child, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return nil, errEnded
	}
	pid, err := f.fork(argv, stdio, tty)
	if err != nil {
		return nil, err
	}
	f.children[pid] = &child{pid: pid, exit: make(chan state.Exit, 1)}
	return f.children[pid], nil
}

// close forbids new commands.
func (f *family) close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.reap()
}

func (f *family) reap() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WALL, nil)
		if errors.Is(err, syscall.ECHILD) && f.closed && !f.done {
			f.done = true
			close(f.empty)
		}
		if pid <= 0 {
			return
		}
		if c := f.children[pid]; c != nil {
			delete(f.children, pid)
			c.exit <- exitOf(status)
		}
	}
}

func exitOf(status syscall.WaitStatus) state.Exit {
	if status.Signaled() {
		return state.Killed(int(status.Signal()), "")
	}
	return state.Exit{Code: status.ExitStatus()}
}

// signal reaches a child that still runs, or with a negative ID its process group.
func (f *family) signal(pid int, sig syscall.Signal) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.children[max(pid, -pid)] == nil {
		return errEnded
	}
	return syscall.Kill(pid, sig)
}

// signalAll reports whether any process was left to get the signal.
func (f *family) signalAll(sig syscall.Signal) (reached bool) {
	for _, p := range proc.List().Family(os.Getpid()) {
		if syscall.Kill(p.PID, sig) == nil && !p.Zombie {
			reached = true
		}
	}
	return reached
}
