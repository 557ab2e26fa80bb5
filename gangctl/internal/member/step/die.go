package step

import (
	"fmt"
	"syscall"
)

// DieOf ends this process by a signal, so that its parent sees what killed the command that it stands in for. Go's
// runtime catches or ignores many signals, so a shell takes the process over. DieOf returns only if that fails.
func DieOf(signal int) {
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$; exit %d", signal, Result{Signal: signal}.Status())}, nil)
}
