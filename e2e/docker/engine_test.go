//go:build docker

// Package docker_test runs held jobs under Nomad's docker driver and a real engine. NVML and
// NVIDIA's container runtime are stand-ins.
package docker_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/containers"
	"caravan/e2e/harness"
)

const (
	endpoint = "unix:///run/caravan-docker.sock"
	// pauseImage holds the network of a group in bridge mode. Nomad would pull its default one.
	pauseImage = "localhost/caravan-pause:1"
	// wrapperImage has an ENTRYPOINT that prepares and then runs its arguments, as NVIDIA's images do.
	wrapperImage = "localhost/caravan-wrapper:1"
	// programImage has an ENTRYPOINT that is a program of its own, as a model server's is.
	programImage = "localhost/caravan-program:1"
)

var entrypoints = map[string]string{
	containers.Image: `[]`,
	pauseImage:       `["/bin/sleep", "1d"]`,
	wrapperImage:     `["/bin/env", "PREPARED=yes"]`,
	programImage:     `["/bin/sh", "-c", "echo the program got $*; report", "program"]`,
}

func TestMain(m *testing.M) {
	if filepath.Base(os.Args[0]) == filepath.Base(runtimePath) {
		fmt.Fprintln(os.Stderr, "the stand-in for NVIDIA's runtime:", runAsRuntime(os.Args[1:]))
		os.Exit(1)
	}
	containers.Main(m, "docker")
}

const pluginBlock = `
plugin "docker" {
  config {
    endpoint    = %q
    infra_image = %q
    gc { image = false }
  }
}`

// startEngine starts an engine that has the images, and stops it when the test ends.
func startEngine(t *testing.T) containers.Engine {
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.MkdirAll(recordDir, 0o755))
	require.NoError(t, os.Symlink(self, runtimePath))

	dir := harness.TempDir(t)
	config := filepath.Join(dir, "daemon.json")
	require.NoError(t, os.WriteFile(config, []byte("{}"), 0o644))
	log, err := os.Create(filepath.Join(dir, "dockerd.log"))
	require.NoError(t, err)
	defer log.Close()
	// Its data goes to /var/lib/docker and /run/docker, which in these namespaces are in memory.
	engine := exec.Command("dockerd", "--config-file", config, "--host", endpoint, "--storage-driver", "vfs", "--add-runtime", "nvidia="+runtimePath)
	engine.Stdout, engine.Stderr = log, log
	engine.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	cgroupsBefore := engineCgroups(t)
	require.NoError(t, engine.Start())
	ended := make(chan error, 1)
	go func() { ended <- engine.Wait() }()
	t.Cleanup(func() {
		assert.NoError(t, engine.Process.Signal(syscall.SIGTERM))
		assert.NoError(t, <-ended)
		if len(cgroupsBefore) == 0 {
			for _, cgroup := range engineCgroups(t) {
				_ = os.Remove(cgroup) // One that is in use isn't ours.
			}
		}
	})
	harness.Poll(t, "the engine to answer; its log is "+log.Name(), func() error {
		require.Empty(t, ended, "dockerd has ended; see %s", log.Name())
		return exec.Command("docker", "--host", endpoint, "version").Run()
	})
	for image, entrypoint := range entrypoints {
		docker(t, "import", "--change", containers.ImageEnv, "--change", "ENTRYPOINT "+entrypoint, containers.RootFS, image)
	}
	t.Log("Docker", docker(t, "version", "--format", "{{.Server.Version}}"))
	return containers.Engine{Driver: "docker", PluginBlock: fmt.Sprintf(pluginBlock, endpoint, pauseImage)}
}

// engineCgroups returns the parents under which an engine puts its containers' cgroups.
func engineCgroups(t *testing.T) []string {
	underV1, err := filepath.Glob("/sys/fs/cgroup/*/docker")
	require.NoError(t, err)
	underV2, err := filepath.Glob("/sys/fs/cgroup/docker")
	require.NoError(t, err)
	return append(underV1, underV2...)
}

func docker(t testing.TB, args ...string) string {
	t.Helper()
	return strings.TrimSpace(containers.Run(t, "docker", append([]string{"--host", endpoint}, args...)...))
}
