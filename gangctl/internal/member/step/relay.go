package step

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// RelayedSignals returns those that a job may be sent, such as one to save a checkpoint. SIGURG is not among them, since
// Go's runtime sends that to itself.
func RelayedSignals() []os.Signal {
	return []os.Signal{
		syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGCONT, syscall.SIGWINCH,
	}
}

// RunRelayingSignals runs a command that this process stands in for, and passes the RelayedSignals on to it.
func RunRelayingSignals(cmd *exec.Cmd) error {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, RelayedSignals()...)
	defer close(signals)
	defer signal.Stop(signals)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s) // It fails only if the command has ended.
		}
	}()
	return cmd.Wait()
}

// StatusOfFailedStart returns a shell's exit status for a command that can't be found, or else can't be executed.
func StatusOfFailedStart(err error) int {
	const cannotExecute, notFound = 126, 127
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return notFound
	}
	return cannotExecute
}
