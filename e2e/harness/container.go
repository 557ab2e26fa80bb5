package harness

import (
	"os"
	"os/exec"
	"testing"
)

// NeedRoot skips a test unless it runs as root.
func NeedRoot(t testing.TB) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("this test needs root")
	}
}

// AsContainerRoot prepares a command that runs as root does in a container: it can neither mount,
// nor make namespaces, nor look into other users' processes.
func AsContainerRoot(command ...string) *exec.Cmd {
	return exec.Command("setpriv", append([]string{"--bounding-set=-sys_admin,-sys_ptrace,-dac_read_search"}, command...)...)
}

// WithoutCgroups prepares a command that runs as root on a machine that has no cgroups mounted.
func WithoutCgroups(command ...string) *exec.Cmd {
	const script = `umount --recursive /sys/fs/cgroup && exec "$@"`
	return exec.Command("unshare", append([]string{"--mount", "--propagation=private", "sh", "-c", script, "sh"}, command...)...)
}
