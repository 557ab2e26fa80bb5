package supervisor

import (
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"caravan/driver/internal/state"
)

// sweepInterval is how often SIGKILL is repeated, for processes forked during a sweep.
const sweepInterval = 20 * time.Millisecond

type server struct {
	listener *net.UnixListener
	stateDir *os.Root
	family   *family
	main     *child

	mu sync.Mutex
	// killAt is zero until the task is told to stop.
	killAt time.Time
	reason string
	// waiter is the latest connection that waits for the task's end.
	waiter *net.UnixConn
}

// tell hands the exit to a waiting plugin, for when the disk is too full to take it.
func (s *server) tell(exit state.Exit) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.waiter != nil && send(s.waiter, reply{Exit: exit}) == nil
}

// wait returns the command's exit once no process of the task is left. If some outlasted the
// time that a stop gave them, the task counts as killed, however its command ended.
func (s *server) wait() state.Exit {
	exit := <-s.main.exit
	s.family.close()
	stopping := s.stopping()
	if s.timeLeft() > 0 {
		// A shell often dies of the signal at once, while its child still has work to save.
		s.family.signalAll(syscall.SIGTERM)
	}
	for {
		select {
		case <-s.family.empty:
			s.mu.Lock()
			defer s.mu.Unlock()
			exit.Reason = s.reason
			return exit
		case <-time.After(sweepInterval):
			if s.timeLeft() > 0 {
				continue
			}
			if killed := s.family.signalAll(syscall.SIGKILL); killed && stopping {
				exit = state.Killed(int(syscall.SIGKILL), "")
			}
		}
	}
}

func (s *server) stopping() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.killAt.IsZero()
}

func (s *server) timeLeft() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Until(s.killAt)
}

// stop keeps the earliest deadline, so that a restart of Nomad doesn't extend it.
func (s *server) stop(req request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reason == "" {
		s.reason = req.Reason
	}
	killAt := time.Now().Add(req.Timeout)
	if !s.killAt.IsZero() && s.killAt.Before(killAt) {
		return
	}
	s.killAt = killAt
	_ = s.family.signal(s.main.pid, req.Signal)
	time.AfterFunc(req.Timeout, func() { _ = s.family.signal(s.main.pid, syscall.SIGKILL) })
}

func (s *server) serve() {
	for {
		conn, err := s.listener.AcceptUnix()
		if err != nil {
			time.Sleep(sweepInterval) // Out of files; the task must go on.
			continue
		}
		go s.answer(conn)
	}
}

func (s *server) answer(conn *net.UnixConn) {
	defer conn.Close()
	var req request
	if _, err := receive(conn, &req); err != nil {
		return
	}
	var err error
	switch {
	case req.Version == wireVersion && req.Op == opWait:
		s.mu.Lock()
		s.waiter = conn
		s.mu.Unlock()
		awaitHangup(conn)
	case req.Version == wireVersion && req.Op == opSignal:
		err = s.family.signal(s.main.pid, req.Signal)
	case req.Version == wireVersion && req.Op == opStop:
		s.stop(req)
	case req.Version == wireVersion && req.Op == opExec:
		if err = s.exec(conn, req); err == nil {
			return
		}
	default:
		err = fmt.Errorf("the task's supervisor is too old for %q in format %d", req.Op, req.Version)
	}
	_ = send(conn, replyTo(err))
}

func awaitHangup(conn *net.UnixConn) { _, _ = conn.Read(make([]byte, 1)) }
