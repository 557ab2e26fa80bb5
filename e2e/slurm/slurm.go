// Package slurm starts a cluster of real Slurm, for tests and benchmarks that compare Caravan with it.
//
// The programs are Debian's, which `make slurm` unpacks under .tools/. Slurm's commands look for a
// controller in DNS, so all of them run in a network namespace that has only loopback.
package slurm

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"text/template"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

var (
	//go:embed slurm.conf.tmpl
	configTemplate string
	//go:embed start.sh
	startScript string
)

// firstNodePort is where the first node listens. No other process shares the network namespace.
const firstNodePort = 17001

func installed(elements ...string) string {
	return filepath.Join(harness.Path(".tools", "slurm"), filepath.Join(elements...))
}

// Available returns why Start can't work on this machine, or nil.
func Available() error {
	if _, err := os.Stat(installed("packages")); err != nil {
		return errors.New("it isn't installed; `make slurm` unpacks Debian's packages")
	}
	if output, err := exec.Command("unshare", "--net", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
		return fmt.Errorf("it needs root, for namespaces of its own: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

// Cluster is a controller and some nodes, without cgroups or accounting.
// Every method fails the test on an error.
type Cluster struct {
	t   testing.TB
	dir string
	// libraries is the folder with the shared libraries that came with the packages.
	libraries string
	// pid is that of a process in the cluster's namespaces.
	pid int
}

// Start starts a cluster whose nodes n1, n2 and so on have some GPUs each, and waits until all are
// idle. Settings are further lines of slurm.conf. The cluster and its jobs end with the test.
func Start(t testing.TB, nodes, gpus int, settings ...string) *Cluster {
	t.Helper()
	require.NoError(t, Available(), "start Slurm")
	plugins, err := filepath.Glob(installed("usr", "lib", "*", "slurm-wlm"))
	require.NoError(t, err)
	require.Len(t, plugins, 1, "the folders with Slurm's plugins")
	c := &Cluster{t: t, dir: harness.TempDir(t), libraries: filepath.Dir(plugins[0])}
	c.writeConfig(nodes, gpus, settings)
	c.startDaemons(nodes)
	harness.Poll(t, "Slurm's nodes to be idle", func() error {
		output, err := c.Command("sinfo", "--noheader", "--format=%t %D").CombinedOutput()
		if err != nil || strings.TrimSpace(string(output)) != fmt.Sprint("idle ", nodes) {
			return errors.Join(err, fmt.Errorf("sinfo says %q, and the logs are in %s", output, c.dir))
		}
		return nil
	})
	return c
}

func (c *Cluster) writeConfig(nodes, gpus int, settings []string) {
	ports := map[string]int{}
	for i := range nodes {
		ports[fmt.Sprint("n", i+1)] = firstNodePort + i
	}
	var config bytes.Buffer
	require.NoError(c.t, template.Must(template.New("slurm.conf").Parse(configTemplate)).Execute(&config, map[string]any{
		"Dir": c.dir, "Libraries": c.libraries, "Ports": ports, "GPUs": gpus, "Settings": settings,
	}))
	for name, content := range map[string]string{
		"slurm.conf": config.String(),
		// Slurm counts only GPUs whose device files exist, and any character devices will do.
		"gres.conf": fmt.Sprintf("Name=gpu File=/dev/tty[0-%d]\n", gpus-1),
		"munge.key": rand.Text() + rand.Text(),
	} {
		require.NoError(c.t, os.WriteFile(filepath.Join(c.dir, name), []byte(content), 0o600))
	}
}

// startDaemons returns once the namespaces exist. The daemons have a PID namespace too, so that
// the end of its first process ends them and every job.
func (c *Cluster) startDaemons(nodes int) {
	log, err := os.Create(filepath.Join(c.dir, "start.log"))
	require.NoError(c.t, err)
	defer log.Close()
	daemons := exec.Command("sh", "-c", startScript, "start.sh", installed("usr", "sbin"), strconv.Itoa(nodes))
	daemons.Dir, daemons.Env, daemons.Stdout, daemons.Stderr = c.dir, c.env(), log, log
	daemons.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig: syscall.SIGKILL,
	}
	require.NoError(c.t, daemons.Start())
	c.pid = daemons.Process.Pid
	c.t.Cleanup(func() {
		require.NoError(c.t, daemons.Process.Kill())
		_ = daemons.Wait() // It reports the kill.
	})
}

func (c *Cluster) env() []string {
	return []string{
		"SLURM_CONF=" + filepath.Join(c.dir, "slurm.conf"),
		"PATH=" + installed("usr", "bin") + ":/usr/sbin:/usr/bin:/sbin:/bin",
		"LD_LIBRARY_PATH=" + c.libraries + ":" + filepath.Join(c.libraries, "slurm-wlm"),
	}
}

// Command prepares one of Slurm's commands, such as sbatch, to run against the cluster, from the
// cluster's folder. It is killed when the test ends.
func (c *Cluster) Command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	c.t.Cleanup(cancel)
	enter := []string{"--target", strconv.Itoa(c.pid), "--net", "--uts", installed("usr", "bin", program)}
	cmd := exec.CommandContext(ctx, "nsenter", append(enter, args...)...)
	cmd.Dir, cmd.Env = c.dir, c.env()
	return cmd
}

// Run runs one of Slurm's commands, which must succeed, and returns its standard output.
func (c *Cluster) Run(program string, args ...string) string {
	c.t.Helper()
	var stderr strings.Builder
	cmd := c.Command(program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	require.NoError(c.t, err, "%s %q: %s", program, args, stderr.String())
	return string(stdout)
}
