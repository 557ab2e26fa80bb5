package state

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"caravan/driver/internal/cgroup"
	"caravan/internal/booking"
)

const (
	startedFile = "started"
	stoppedFile = "stopped"
	provenFile  = "proven"
	runFile     = "run"
	earlierFile = "earlier-run"
	exitFile    = "exit"
)

// Task is the folder of one task of one allocation. It holds the latest run.
type Task struct{ Dir string }

// Run is written before a supervisor is told what to start.
type Run struct {
	// ID is Nomad's name for this start of the task.
	ID string `json:"id"`
	// BootID, PID and Started name the supervisor.
	BootID  string       `json:"boot_id"`
	PID     int          `json:"pid"`
	Started uint64       `json:"started"`
	Cgroup  cgroup.Group `json:"cgroup"`
	// OOMKills is the cgroup's count before this run.
	OOMKills uint64 `json:"oom_kills"`
	// HardLimited says that NVIDIA's driver keeps the run to its shares of GPU memory.
	HardLimited bool `json:"hard_limited,omitempty"`
	// PeerGPUs are the bookings of other tasks whose GPUs the run can open.
	PeerGPUs []booking.Booking `json:"peer_gpus,omitempty"`
}

// Exit is how a command ended. A task's is written once all its processes are gone.
type Exit struct {
	// Code is 128 plus Signal for a command that a signal ended.
	Code   int `json:"code"`
	Signal int `json:"signal,omitempty"`
	// Reason is set if the driver ended the task for a fault.
	Reason string `json:"reason,omitempty"`
}

// Killed is the exit by a signal.
func Killed(signal int, reason string) Exit {
	return Exit{Code: 128 + signal, Signal: signal, Reason: reason}
}

// ClaimStart reports whether id is the task's first start, or the one that ClaimRestart last
// allowed. It survives a power cut.
func (t Task) ClaimStart(id string) (bool, error) {
	holder, err := claim(t.Dir, startedFile, id)
	return holder == id, err
}

// MarkStopped records that Nomad stopped a start of the task before it had ended.
func (t Task) MarkStopped(id string) error { return replaceAt(t.Dir, stoppedFile, id) }

// MarkProven records that the controller has proven the user of a start of the task.
func (t Task) MarkProven(id string) error { return replaceAt(t.Dir, provenFile, id) }

// Proven reports whether any plugin process has called MarkProven for that start, and for no other since.
func (t Task) Proven(id string) bool {
	proven, found, err := loadAt[string](t.Dir, provenFile)
	return found && err == nil && proven == id
}

// ClaimRestart reports whether id may follow the latest start, which Nomad must have stopped.
// Each stop allows one more start.
func (t Task) ClaimRestart(id string) (bool, error) {
	lock, err := t.Lock()
	if err != nil {
		return false, err
	}
	defer lock.Close()
	started, _, startedErr := loadAt[string](t.Dir, startedFile)
	stopped, found, stoppedErr := loadAt[string](t.Dir, stoppedFile)
	if err := errors.Join(startedErr, stoppedErr); err != nil || !found || stopped != started {
		return false, err
	}
	return true, replaceAt(t.Dir, startedFile, id)
}

// Superseded reports whether another start than id has been claimed.
func (t Task) Superseded(id string) bool {
	started, found, err := loadAt[string](t.Dir, startedFile)
	return found && err == nil && started != id
}

// Lock keeps out other plugin processes until the result is closed. A plugin outlives a
// client that is killed, and the next client may start another beside it.
func (t Task) Lock() (io.Closer, error) { return lock(t.Dir) }

// Run reads the record of the latest run.
func (t Task) Run() (run Run, found bool, err error) { return loadAt[Run](t.Dir, runFile) }

// Exit reads how the latest run ended.
func (t Task) Exit() (exit Exit, found bool, err error) { return loadAt[Exit](t.Dir, exitFile) }

// SaveRun records a run.
func (t Task) SaveRun(run Run) error { return replaceAt(t.Dir, runFile, run) }

// SaveExit records the end of the latest run.
func (t Task) SaveExit(exit Exit) error { return replaceAt(t.Dir, exitFile, exit) }

// SaveExitIn is SaveExit for a process that holds the task's folder open but can't see it.
func SaveExitIn(dir *os.Root, exit Exit) error { return replace(dir, exitFile, exit) }

// Clear forgets the latest run, but not that the task has started, or that it has run.
func (t Task) Clear() error {
	err := os.Remove(filepath.Join(t.Dir, exitFile))
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = os.Rename(filepath.Join(t.Dir, runFile), filepath.Join(t.Dir, earlierFile))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (t Task) hasRun() bool { return exists(t.Dir, runFile) || exists(t.Dir, earlierFile) }

func loadAt[T any](path, name string) (value T, found bool, err error) {
	dir, err := os.OpenRoot(path)
	if err != nil {
		return value, false, err
	}
	defer dir.Close()
	return load[T](dir, name)
}

func replaceAt[T any](path, name string, value T) error {
	dir, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return replace(dir, name, value)
}
