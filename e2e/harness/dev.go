package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/internal/localcluster"
)

// Dev is a running `gangctl dev`.
type Dev struct {
	t      testing.TB
	cmd    *exec.Cmd
	dir    string
	done   chan struct{}
	err    error
	output strings.Builder
}

// StartDev starts a `gangctl dev` whose -dir is dir, and waits for its env file. It stops when the test ends.
func StartDev(t testing.TB, cmd *exec.Cmd, dir string) *Dev {
	t.Helper()
	dev := &Dev{t: t, cmd: cmd, dir: dir, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &dev.output, &dev.output
	require.NoError(t, cmd.Start())
	go func() {
		dev.err = cmd.Wait()
		close(dev.done)
	}()
	t.Cleanup(func() {
		if err := dev.Stop(syscall.SIGTERM); t.Failed() {
			t.Logf("%s ended with %v:\n%s", cmd, err, &dev.output)
		}
	})
	Poll(t, "the env file", func() error {
		select {
		case <-dev.done:
			t.Fatalf("%s has ended", cmd)
		default:
		}
		_, err := os.Stat(filepath.Join(dir, "env"))
		return err
	})
	return dev
}

// Stop sends a signal, and returns how the command ended.
func (d *Dev) Stop(signal syscall.Signal) error {
	_ = d.cmd.Process.Signal(signal) // It fails only if the command has ended.
	<-d.done
	return d.err
}

// Output returns all that the command printed. It waits for the command to end.
func (d *Dev) Output() string {
	<-d.done
	return d.output.String()
}

// Shell runs a script that must succeed, after sourcing the env file, and returns its standard
// output. The script finds args in $1 and on, and can call nomad and this gangctl.
func (d *Dev) Shell(script string, args ...string) string {
	d.t.Helper()
	nomad, err := localcluster.FindNomad()
	require.NoError(d.t, err)
	const prelude = `. "$ENV_FILE"; nomad() { "$NOMAD" "$@"; }; gangctl() { timeout 300 "$GANGCTL" "$@"; }; `
	cmd := exec.Command("sh", append([]string{"-ec", prelude + script, "sh"}, args...)...)
	cmd.Env = append(localcluster.HostEnv(), "ENV_FILE="+filepath.Join(d.dir, "env"), "NOMAD="+nomad, "GANGCTL="+d.gangctl())
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(d.t, err, "%s\n%s%s", script, stdout, &stderr)
	return string(stdout)
}

// gangctl returns the word before "dev", since another program may have started it.
func (d *Dev) gangctl() string {
	if i := slices.Index(d.cmd.Args, "dev"); i > 1 {
		return d.cmd.Args[i-1]
	}
	return d.cmd.Path
}
