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

// backgroundOutputWait is how long output is awaited from processes that the command left behind.
const backgroundOutputWait = 10 * time.Second

// Run runs argv, copies its output to stdout and stderr and to the end of the file at path, and
// returns its exit status. It returns an error only if the file can't be opened.
func Run(path string, argv []string, stdin io.Reader, stdout, stderr io.Writer) (status int, err error) {
	file, err := open(path)
	if err != nil {
		return 0, fmt.Errorf("open the output file: %w", err)
	}
	defer file.Close()
	fileCopy := &bestEffortWriter{file: file, warnings: stderr}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.WaitDelay = stdin, backgroundOutputWait
	cmd.Stdout, cmd.Stderr = io.MultiWriter(fileCopy, stdout), io.MultiWriter(fileCopy, stderr)
	if err := step.RunRelayingSignals(cmd); cmd.ProcessState == nil {
		fmt.Fprintf(cmd.Stderr, "gangctl: %v\n", err)
		return step.StatusOfFailedStart(err), nil
	}
	return step.StatusOf(cmd.ProcessState), nil
}

func open(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
}

// bestEffortWriter writes to the output file. It warns of the first failure and never returns an
// error, since a full disk must not end a run.
type bestEffortWriter struct {
	file     io.Writer
	warnings io.Writer
	once     sync.Once
}

func (w *bestEffortWriter) Write(data []byte) (int, error) {
	if _, err := w.file.Write(data); err != nil {
		w.once.Do(func() { fmt.Fprintf(w.warnings, "gangctl: the output file is incomplete: %v\n", err) })
	}
	return len(data), nil
}
