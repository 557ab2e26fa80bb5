package step

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// RunRelayingSignals runs a command that this process stands in for. It passes on the signals that
// a job may be sent, such as one to save a checkpoint. SIGURG is not among them, since Go's
// runtime sends that to itself.
func RunRelayingSignals(cmd *exec.Cmd) error {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2,
		syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGCONT, syscall.SIGWINCH)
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
