// Package slurm starts clusters of real Slurm, and of Caravan in the same shape, for tests and benchmarks that compare them.
//
// Slurm's programs are Debian's, which `make slurm` unpacks under .tools/. Slurm's commands look for a
// controller in DNS, so all of them run in a network namespace that has only loopback.
package slurm

import (
	"bytes"
	"crypto/rand"
	"embed"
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
	//go:embed config
	configTemplates embed.FS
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
	if _, err := os.Stat(installed("usr", "sbin", "slurmdbd")); err != nil {
		return errors.New("it isn't installed; `make slurm` unpacks Debian's packages")
	}
	if output, err := exec.Command("unshare", "--net", "--pid", "--fork", "--mount-proc", "true").CombinedOutput(); err != nil {
		return fmt.Errorf("it needs root, for namespaces of its own: %w: %s", err, bytes.TrimSpace(output))
	}
	return nil
}

// shape is what a cluster of Slurm is made of.
type shape struct {
	Nodes []node
	// Accounts turn accounting on, with the QOS normal and high. The first is the default.
	Accounts []string
	// Settings are further lines of slurm.conf.
	Settings []string
}

// node has nodeCPUs and nodeMemoryMiB. Its Features are a list with commas.
type node struct {
	Name, Partition, GPUType, Features string
	GPUs, Shards                       int
}

// daemons are a controller and some nodes, without cgroups.
type daemons struct {
	shape
	dir string
	// libraries is the folder with the shared libraries that came with the packages.
	libraries string
}

// Start starts a cluster without accounting, whose nodes n1, n2 and so on have some GPUs each, and waits
// until all are idle. Settings are further lines of slurm.conf. The cluster and its jobs end with the test.
func Start(t testing.TB, nodes, gpus int, settings ...string) *Cluster {
	t.Helper()
	s := shape{Settings: settings}
	for i := range nodes {
		s.Nodes = append(s.Nodes, node{Name: fmt.Sprint("n", i+1), Partition: defaultPartition, GPUs: gpus})
	}
	return start(t, s)
}

func start(t testing.TB, s shape) *Cluster {
	t.Helper()
	require.NoError(t, Available(), "start Slurm")
	plugins, err := filepath.Glob(installed("usr", "lib", "*", "slurm-wlm"))
	require.NoError(t, err)
	require.Len(t, plugins, 1, "the folders with Slurm's plugins")
	d := daemons{shape: s, dir: harness.TempDir(t), libraries: filepath.Dir(plugins[0])}
	d.writeConfig(t)
	enter := []string{"nsenter", "--target", strconv.Itoa(d.start(t)), "--net", "--uts"}
	c := &Cluster{t: t, Bin: installed("usr", "bin"), dir: d.dir, env: d.env(), enter: enter}
	harness.Poll(t, "Slurm's nodes to be idle", func() error {
		output, err := c.Command("sinfo", "--noheader", "--format=%t %D").CombinedOutput()
		if err != nil || strings.TrimSpace(string(output)) != fmt.Sprint("idle ", len(s.Nodes)) {
			return errors.Join(err, fmt.Errorf("sinfo says %q, and the logs are in %s", output, d.dir))
		}
		return nil
	})
	return c
}

func (d daemons) writeConfig(t testing.TB) {
	partitions := map[string][]string{}
	for _, n := range d.Nodes {
		partitions[n.Partition] = append(partitions[n.Partition], n.Name)
	}
	templates, err := template.New("").Funcs(template.FuncMap{
		"join": strings.Join,
		"last": func(count int) int { return count - 1 },
		"port": func(i int) int { return firstNodePort + i },
	}).ParseFS(configTemplates, "config/*")
	require.NoError(t, err)
	for _, name := range []string{"slurm.conf", "slurmdbd.conf", "gres.conf", "hosts"} {
		var text bytes.Buffer
		require.NoError(t, templates.ExecuteTemplate(&text, name+".tmpl", map[string]any{
			"Dir": d.dir, "Libraries": d.libraries, "Nodes": d.Nodes, "CPUs": nodeCPUs, "MemoryMiB": nodeMemoryMiB,
			"Partitions": partitions, "Accounts": d.Accounts, "Settings": d.Settings,
		}))
		require.NoError(t, os.WriteFile(filepath.Join(d.dir, name), text.Bytes(), 0o600))
	}
	require.NoError(t, os.WriteFile(filepath.Join(d.dir, "munge.key"), []byte(rand.Text()+rand.Text()), 0o600))
}

// start returns the ID of a process in the cluster's namespaces, once those exist. The daemons have a PID
// namespace too, so that the end of its first process ends them and every job.
func (d daemons) start(t testing.TB) (pid int) {
	log, err := os.Create(filepath.Join(d.dir, "start.log"))
	require.NoError(t, err)
	defer log.Close()
	first := exec.Command("sh", "-c", startScript, "start.sh", installed("usr", "sbin"), strings.Join(d.Accounts, " "))
	for _, n := range d.Nodes {
		first.Args = append(first.Args, n.Name)
	}
	first.Dir, first.Env, first.Stdout, first.Stderr = d.dir, d.env(), log, log
	first.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig: syscall.SIGKILL,
	}
	require.NoError(t, first.Start())
	t.Cleanup(func() {
		require.NoError(t, first.Process.Kill())
		_ = first.Wait() // It reports the kill.
	})
	return first.Process.Pid
}

func (d daemons) env() []string {
	return []string{
		"SLURM_CONF=" + filepath.Join(d.dir, "slurm.conf"),
		"PATH=" + installed("usr", "bin") + ":" + systemPath,
		"LD_LIBRARY_PATH=" + d.libraries + ":" + filepath.Join(d.libraries, "slurm-wlm") + ":" + filepath.Join(d.libraries, "libmariadb3"),
	}
}
