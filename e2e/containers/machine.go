//go:build docker || podman

// Package containers has what the tests under Docker and under Podman share: a private view of
// the machine, an image, a node with stand-in GPUs, and the tests that are the same for both.
package containers

import (
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const (
	// NodeAddress is on nodeInterface. It can't be a loopback one, which a container takes for its own.
	NodeAddress   = "192.0.2.1"
	nodeInterface = "caravan0"
	// RootFS is an archive of an image's files: BusyBox, and the program "report".
	RootFS = "/run/image.tar"

	insideEnv = "CARAVAN_CONTAINER_TEST_INSIDE"
)

//go:embed set-up.sh
var setUpScript string

// Main is a TestMain. It runs the tests again in network and mount namespaces of their own, so that
// bridges, firewall rules and the engine's files never touch the machine's. There the Debian
// packages under .tools/ENGINE appear to be installed.
func Main(m *testing.M, engine string) {
	if os.Getenv(insideEnv) != "" {
		os.Exit(m.Run())
	}
	args := []string{"-c", setUpScript, "set-up.sh", harness.Path(".tools", engine), nodeInterface, NodeAddress, RootFS}
	cmd := exec.Command("sh", append(args, os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), insideEnv+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	if err := cmd.Run(); err != nil {
		fmt.Fprintf(os.Stderr, "the %[1]s tests, which need root and `make test-%[1]s`: %v\n", engine, err)
		os.Exit(1)
	}
}

// Run runs a program that must succeed, and returns its output.
func Run(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	require.NoError(t, err, "%s %q: %s", program, args, output)
	return string(output)
}
