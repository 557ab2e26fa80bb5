package daily_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// terminal is a gangctl shell in a real terminal.
type terminal struct {
	t      *testing.T
	cmd    *exec.Cmd
	pty    *os.File
	closed chan struct{}

	mu    sync.Mutex
	shown strings.Builder
}

func openShell(t *testing.T, c *harness.Cluster, args ...string) *terminal {
	s := &terminal{t: t, cmd: c.WithEnv("TERM=vt100").Command("gangctl", append([]string{"shell"}, args...)...), closed: make(chan struct{})}
	var err error
	s.pty, err = pty.StartWithSize(s.cmd, &pty.Winsize{Rows: 31, Cols: 101})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.pty.Close() })
	go func() {
		_, _ = io.Copy(s, s.pty) // A terminal ends with an error, not with EOF.
		close(s.closed)
	}()
	return s
}

func (s *terminal) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.Write(data)
}

func (s *terminal) text() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.shown.String()
}

// await waits until the terminal shows a pattern, and returns the pattern's last group.
func (s *terminal) await(pattern string) (group string) {
	s.t.Helper()
	harness.Poll(s.t, "the terminal to show "+pattern, func() error {
		closed := s.isClosed()
		match := regexp.MustCompile(pattern).FindStringSubmatch(s.text())
		if match == nil {
			require.False(s.t, closed, "it has closed without showing %s:\n%s", pattern, s.text())
			return fmt.Errorf("it shows %q", s.text())
		}
		group = match[len(match)-1]
		return nil
	})
	return group
}

func (s *terminal) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

func (s *terminal) job() string { return s.await(`(shell-\w+) is `) }

func (s *terminal) awaitPrompt() { s.await(`(?s)Leaving ends the job.*[$#] `) }

func (s *terminal) press(keys string) {
	_, err := s.pty.WriteString(keys)
	require.NoError(s.t, err)
}

func (s *terminal) exitCode() int {
	_ = s.cmd.Wait() // The code says it.
	<-s.closed
	return s.cmd.ProcessState.ExitCode()
}

// startRelay passes connections on to an address, until silence is called. From then on it drops all
// bytes and closes nothing, as a network does that has failed.
func startRelay(t *testing.T, target string) (address string, silence func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var silent atomic.Bool
	pass := func(to, from net.Conn) {
		for buffer := make([]byte, 4096); ; {
			n, err := from.Read(buffer)
			if silent.Load() {
				<-t.Context().Done()
			}
			if _, errWrite := to.Write(buffer[:n]); err != nil || errWrite != nil || silent.Load() {
				_ = to.Close()
				return
			}
		}
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			if server, err := net.Dial("tcp", strings.TrimPrefix(target, "http://")); err == nil {
				go pass(client, server)
				go pass(server, client)
			}
		}
	}()
	return "http://" + listener.Addr().String(), func() { silent.Store(true) }
}
