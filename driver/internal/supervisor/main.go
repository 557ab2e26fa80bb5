package supervisor

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"caravan/driver/internal/state"
)

// Main is the whole life of a supervisor, and returns its exit status.
func Main() int {
	withholdFiles()
	// Catching these, unlike ignoring them, leaves them at their defaults in the task.
	signal.Notify(make(chan os.Signal, 1), unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT)

	s, err := begin()
	started := os.NewFile(fdStarted, "started")
	_ = json.NewEncoder(started).Encode(replyTo(err))
	_ = started.Close()
	if err != nil {
		return 1
	}
	if s.main == nil {
		return 0
	}
	go s.serve()
	time.AfterFunc(trimDelay, trim)
	exit := s.wait()
	for state.SaveExitIn(s.stateDir, exit) != nil && !s.tell(exit) {
		time.Sleep(time.Second)
	}
	return 0
}

// withholdFiles keeps every inherited file from the task. The agent's launcher or NVIDIA's library
// may have left some open, and an open folder or device leads out of any sandbox.
func withholdFiles() {
	for fd := fdSpec; fd <= fdStderr; fd++ {
		syscall.CloseOnExec(fd)
	}
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > fdStderr {
			syscall.CloseOnExec(fd)
		}
	}
}

func begin() (*server, error) {
	var spec Spec
	specFile := os.NewFile(fdSpec, "spec")
	defer specFile.Close()
	if err := json.NewDecoder(specFile).Decode(&spec); err != nil {
		return nil, fmt.Errorf("read the task from the plugin: %w", err)
	}
	s, err := newServer(spec)
	if err != nil {
		return nil, err
	}
	if err := dropOOMShield(); err != nil {
		return nil, fmt.Errorf("let the kernel kill the task for memory: %w", err)
	}
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("adopt the task's orphans: %w", err)
	}
	spec.spreadPIDs()
	if spec.Sandbox != nil {
		if err := spec.Sandbox.Enter(); err != nil {
			return nil, err
		}
	}
	if spec.Find != "" {
		_, err := spec.program(spec.Find)
		return s, err
	}
	if len(spec.Argv) == 0 {
		return s, nil
	}
	stdout, stderr := os.NewFile(fdStdout, "stdout"), os.NewFile(fdStderr, "stderr")
	defer closeAll(stdout, stderr)
	s.main, err = s.family.start(spec.Argv, []*os.File{os.Stdin, stdout, stderr}, false)
	return s, err
}

// newServer opens all that the supervisor needs of the host, before a sandbox hides it.
func newServer(spec Spec) (*server, error) {
	socket := os.NewFile(fdListener, socketName)
	defer socket.Close()
	listener, err := net.FileListener(socket)
	if err != nil {
		return nil, err
	}
	stateDir, err := os.OpenRoot(spec.StateDir)
	if err != nil {
		return nil, err
	}
	door, err := spec.Cgroup.OpenDoor()
	if err != nil {
		return nil, err
	}
	return &server{listener: listener.(*net.UnixListener), stateDir: stateDir, family: newFamily(spec, door)}, nil
}

// dropOOMShield undoes what Nomad's service unit does to keep the OOM killer from the agent. A
// task that inherited that would hang at its memory limit.
func dropOOMShield() error {
	const scoreFile = "/proc/self/oom_score_adj"
	if score, _ := os.ReadFile(scoreFile); strings.HasPrefix(string(score), "-") {
		return os.WriteFile(scoreFile, []byte("0"), 0)
	}
	return nil
}
