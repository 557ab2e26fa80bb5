// Package tee is gangctl member tee, which keeps the files of gangctl submit -output.
package tee

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/member/step"
)

// lingering is how long output is awaited from processes that the command left behind.
const lingering = 10 * time.Second

// Command returns "gangctl member tee".
func Command() cli.Command {
	return cli.Command{
		Name: "tee", Args: "FILE -- COMMAND [ARG...]",
		Summary: "Run COMMAND, and append its output to FILE as well.",
		Help:    "It passes signals on, and exits as COMMAND does. If FILE can't be written later on, COMMAND runs on.",
		Setup: func(*flag.FlagSet) cli.Action {
			return func(_ context.Context, std cli.Streams, args []string) error {
				if len(args) < 2 {
					return errors.New("give a file and a command")
				}
				file, err := open(args[0])
				if err != nil {
					return fmt.Errorf("open the output file: %w", err)
				}
				defer file.Close()
				kept := &keeper{file: file, complaints: std.Err}
				cmd := exec.Command(args[1], args[2:]...)
				cmd.Stdin, cmd.WaitDelay = std.In, lingering
				cmd.Stdout, cmd.Stderr = io.MultiWriter(kept, std.Out), io.MultiWriter(kept, std.Err)
				return run(cmd)
			}
		},
	}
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

func run(cmd *exec.Cmd) error {
	const statusNotFound = 127
	if err := step.RunRelayingSignals(cmd); cmd.ProcessState == nil {
		fmt.Fprintf(cmd.Stderr, "gangctl: %v\n", err)
		return cli.Exit(statusNotFound)
	}
	return cli.Exit(step.StatusOf(cmd.ProcessState))
}
