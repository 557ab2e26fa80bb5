// Package tee runs a command and appends its output to a file, for gangctl submit -output.
package tee

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"caravan/gangctl/internal/member/step"
)

// lingering is how long output is awaited from processes that the command left behind.
const lingering = 10 * time.Second

// statusNotFound is a shell's exit status for a command that can't be started.
const statusNotFound = 127

// Run runs argv, copies its output to stdout and stderr and to the end of the file at path, and
// returns its exit status. It returns an error only if the file can't be opened.
func Run(path string, argv []string, stdin io.Reader, stdout, stderr io.Writer) (status int, err error) {
	file, err := open(path)
	if err != nil {
		return 0, fmt.Errorf("open the output file: %w", err)
	}
	defer file.Close()
	kept := &keeper{file: file, complaints: stderr}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.WaitDelay = stdin, lingering
	cmd.Stdout, cmd.Stderr = io.MultiWriter(kept, stdout), io.MultiWriter(kept, stderr)
	if err := step.RunRelayingSignals(cmd); cmd.ProcessState == nil {
		fmt.Fprintf(cmd.Stderr, "gangctl: %v\n", err)
		return statusNotFound, nil
	}
	return step.StatusOf(cmd.ProcessState), nil
}

func open(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// keeper writes to the file. It never fails, since a full disk must not end a run.
type keeper struct {
	file       io.Writer
	complaints io.Writer
	once       sync.Once
}

func (k *keeper) Write(data []byte) (int, error) {
	if _, err := k.file.Write(data); err != nil {
		k.once.Do(func() { fmt.Fprintf(k.complaints, "gangctl: the output file is incomplete: %v\n", err) })
	}
	return len(data), nil
}
