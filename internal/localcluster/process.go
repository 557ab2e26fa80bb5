package localcluster

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"caravan/internal/localcluster/proctree"
)

const (
	pollInterval = 50 * time.Millisecond
	startTimeout = 3 * time.Minute
	stopTimeout  = 30 * time.Second
)

// Process is a server, a client or a controller. It can be started again after it has ended.
type Process struct {
	Name string
	// LogFile gets the output of all its runs.
	LogFile string
	// Args is the command line, and Env the environment, for the next Start.
	Args, Env []string

	exits chan<- *Process

	mu       sync.Mutex
	process  *os.Process
	done     chan struct{}
	expected bool
}

func (c *Cluster) newProcess(name string, args, env []string) *Process {
	own := []string{proctree.OwnerKey + "=" + c.statePath(name)}
	// Plugins that are killed leave their sockets behind. A socket's path has at most 107 bytes.
	if sockets := c.statePath("sockets"); len(sockets) < 80 {
		own = append(own, "PLUGIN_UNIX_SOCKET_DIR="+sockets)
	}
	p := &Process{
		Name:    name,
		LogFile: filepath.Join(c.LogDir(), name+".log"),
		Args:    args,
		Env:     slices.Concat(HostEnv(), own, env),
		exits:   c.exits,
	}
	c.processes = append(c.processes, p)
	return p
}

// Start runs the process, and doesn't wait for it to be ready.
func (p *Process) Start() error {
	if p.Running() {
		return fmt.Errorf("start %s: it is running", p.Name)
	}
	log, err := os.OpenFile(p.LogFile, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	defer log.Close()
	cmd := exec.Command(p.Args[0], p.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = p.Env, log, log
	// A group of its own keeps the terminal's Ctrl-C from it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	started := make(chan error)
	go p.supervise(cmd, started)
	if err := <-started; err != nil {
		return fmt.Errorf("start %s: %w", p.Name, err)
	}
	return nil
}

func (p *Process) supervise(cmd *exec.Cmd, started chan<- error) {
	// Pdeathsig fires when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		started <- err
		return
	}
	done := make(chan struct{})
	p.mu.Lock()
	p.process, p.done, p.expected = cmd.Process, done, false
	p.mu.Unlock()
	started <- nil

	_ = cmd.Wait() // The log says why it ended.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.process = nil
	close(done)
	if !p.expected {
		select {
		case p.exits <- p:
		default:
		}
	}
}

// PID returns 0 unless the process is running.
func (p *Process) PID() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.process == nil {
		return 0
	}
	return p.process.Pid
}

// Running reports whether the process has started and not ended. A paused one is running.
func (p *Process) Running() bool { return p.PID() != 0 }

// Signal sends a signal to the process alone, if it is running.
func (p *Process) Signal(signal syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.process != nil {
		_ = p.process.Signal(signal) // It fails only if the process has just ended.
	}
}

// Kill ends the process with SIGKILL and waits for that. A client's plugins and tasks go on.
func (p *Process) Kill() {
	if done := p.expectExit(); done != nil {
		p.Signal(syscall.SIGKILL)
		<-done
	}
}

// expectExit returns a channel that is closed at the end of the last run, or nil if there was none.
func (p *Process) expectExit() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expected = true
	return p.done
}

// LogTail returns the last lines of the log.
func (p *Process) LogTail(lines int) string {
	data, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// waitUntil polls ready until it returns nil. It gives up when the process ends.
func (p *Process) waitUntil(ctx context.Context, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := ready(ctx)
		switch {
		case err == nil:
			return nil
		case !p.Running():
			return fmt.Errorf("%s ended while starting; the end of %s:\n%s", p.Name, p.LogFile, p.LogTail(15))
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w: %w; the end of %s:\n%s", p.Name, ctx.Err(), err, p.LogFile, p.LogTail(15))
		case <-time.After(pollInterval):
		}
	}
}
