package supervisor

import (
	"errors"
	"net"
	"syscall"
	"time"

	"caravan/driver/internal/proc"
	"caravan/driver/internal/state"
)

// Client is the plugin's side of one supervisor, which may have ended.
type Client struct {
	dir state.Task
	Run state.Run
}

// Attach returns the client for a run, whichever plugin process started it.
func Attach(dir state.Task, run state.Run) *Client { return &Client{dir: dir, Run: run} }

// Wait blocks until no process of the task is left. A task whose supervisor was killed has
// its processes killed too, and counts as failed.
func (c *Client) Wait() state.Exit {
	for {
		if conn, err := c.dial(request{Op: opWait}); err == nil {
			var answer reply
			_, err := receive(conn, &answer)
			_ = conn.Close()
			if err == nil && answer.Error == "" {
				return answer.Exit
			}
		}
		alive := c.Alive()
		exit, found, err := c.dir.Exit()
		switch {
		case found && err == nil:
			return exit
		case alive:
			time.Sleep(sweepInterval)
		case c.Run.BootID != proc.BootID():
			return state.Killed(int(syscall.SIGKILL), "the task was lost when its node restarted")
		default:
			c.killStrays()
			return state.Killed(int(syscall.SIGKILL), "the task's supervisor ended without recording an exit code, so the task was killed")
		}
	}
}

// Signal sends a signal to the task's command.
func (c *Client) Signal(signal syscall.Signal) error {
	return c.call(request{Op: opSignal, Signal: signal})
}

// Stop signals the command, and has the supervisor kill what is left after timeout. It doesn't
// wait. A reason marks the task as failed.
func (c *Client) Stop(signal syscall.Signal, timeout time.Duration, reason string) error {
	err := c.call(request{Op: opStop, Signal: signal, Timeout: timeout, Reason: reason})
	if _, ended, _ := c.dir.Exit(); ended || !c.Alive() {
		return nil
	}
	return err
}

// Processes returns the task's processes, without the supervisor.
func (c *Client) Processes(table func() proc.Table) []proc.Process {
	if !c.Run.Cgroup.Exists() {
		return table().Family(c.Run.PID)
	}
	var processes []proc.Process
	for _, pid := range c.Run.Cgroup.PIDs() {
		if p, err := proc.Read(pid); err == nil && pid != c.Run.PID {
			processes = append(processes, p)
		}
	}
	return processes
}

// Owns reports whether a process belongs to the task. Orphans do: the supervisor adopts them.
func (c *Client) Owns(pid int) bool {
	for pid > 1 {
		p, err := proc.Read(pid)
		if err != nil {
			return false
		}
		if pid = p.Parent; pid == c.Run.PID {
			return true
		}
	}
	return false
}

// OOMKilled reports whether the kernel has killed a process of this run for memory.
func (c *Client) OOMKilled() bool { return c.Run.Cgroup.OOMKills() > c.Run.OOMKills }

// Alive reports whether the supervisor still runs, as it does while any process of the task is left.
func (c *Client) Alive() bool {
	p, err := proc.Read(c.Run.PID)
	return err == nil && p.Started == c.Run.Started && !p.Zombie && c.Run.BootID == proc.BootID()
}

func (c *Client) killStrays() {
	if latest, _, _ := c.dir.Run(); latest.ID != c.Run.ID {
		return // The cgroup is another run's by now.
	}
	if p, err := proc.Read(c.Run.PID); err == nil && p.Started != c.Run.Started && !c.Run.Cgroup.Exists() {
		return // The ID is in use again, so the task's session is empty.
	}
	for {
		c.Run.Cgroup.Kill()
		left := 0
		for _, p := range c.Processes(proc.List) {
			if !p.Zombie && syscall.Kill(p.PID, syscall.SIGKILL) == nil {
				left++
			}
		}
		if left == 0 {
			return
		}
		time.Sleep(sweepInterval)
	}
}

func (c *Client) dial(req request) (*net.UnixConn, error) {
	conn, err := atSocket(c.dir.Dir, func(addr *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix(addr.Net, nil, addr)
	})
	if errors.Is(err, syscall.ECONNREFUSED) {
		return nil, errEnded
	}
	if err != nil {
		return nil, err
	}
	req.Version = wireVersion
	if err := send(conn, req); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

func (c *Client) call(req request) error {
	conn, err := c.dial(req)
	if err != nil {
		return err
	}
	defer conn.Close()
	var answer reply
	if _, err := receive(conn, &answer); err != nil {
		return errEnded
	}
	return answer.err()
}
