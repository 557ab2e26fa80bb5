package dev_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"caravan/e2e/harness"
	"caravan/internal/gpu/gputest"
	"caravan/internal/localcluster"
)

// withNVML makes a command load a stand-in for NVML.
func withNVML(cmd *exec.Cmd, nvml *gputest.StandIn, env ...string) *exec.Cmd {
	cmd.Env = append(append(cmd.Environ(), "LD_LIBRARY_PATH="+nvml.Dir), env...)
	return cmd
}

// submit runs `gangctl submit` in a folder, and returns what the job printed. The job must succeed.
func submit(dev *harness.Dev, folder string, args ...string) string {
	const script = `cd "$1"; shift; job=$(gangctl submit -retries 0 "$@"); gangctl wait "$job" >&2 || failed=1; gangctl logs -f "$job"; [ -z "$failed" ]`
	return dev.Shell(script, append([]string{folder}, args...)...)
}

func TestRealGPUs(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	gpus := gputest.GPUs(t.Name(), 4)
	gpus[0].UnlistedMiB, gpus[1].RemapFailed = 4096, true
	dir := harness.TempDir(t)
	command := exec.Command(harness.Programs(t).Gangctl, "dev", "-real-gpus", "-dir", dir)
	dev := harness.StartDev(t, withNVML(command, gputest.New(t, gpus), "CUDA_VISIBLE_DEVICES=0,1,"+gpus[3].UUID), dir)

	offered := regexp.MustCompile(`"uuid": *"(GPU-[^"]*)`).FindAllStringSubmatch(dev.Shell("gangctl gpus -json"), -1)
	require.Len(t, offered, 3)
	assert.ElementsMatch(t, []string{gpus[0].UUID, gpus[1].UUID, gpus[3].UUID}, []string{offered[0][1], offered[1][1], offered[2][1]})
	assert.Contains(t, submit(dev, dir, "-gpus", "1", "--", "sh", "-c", `echo "$NVIDIA_VISIBLE_DEVICES as $CUDA_VISIBLE_DEVICES"`), gpus[3].UUID+" as 3\n")

	require.NoError(t, dev.Stop(syscall.SIGINT))
	var machine unix.Sysinfo_t
	require.NoError(t, unix.Sysinfo(&machine))
	for _, line := range []string{
		`Nodes +1\n`,
		fmt.Sprintf(`Memory +%d MiB`, machine.Totalram*uint64(machine.Unit)>>20),
		gpus[0].UUID + ` takes no work: busy.*4096 MiB`,
		gpus[1].UUID + ` takes no work: `,
		gpus[2].UUID + ` is left out: it is not in CUDA_VISIBLE_DEVICES`,
		gpus[3].UUID + `\n`,
		`add -foreign-memory off`,
	} {
		assert.Regexp(t, line, dev.Output())
	}
	assert.NotContains(t, dev.Output(), "simulated")
}

func TestRealGPUsNeverFallBack(t *testing.T) {
	t.Parallel()
	nvml := gputest.New(t, nil)
	refusal := func(env ...string) string {
		dir := filepath.Join(t.TempDir(), "cluster")
		output, err := withNVML(exec.Command(harness.Programs(t).Gangctl, "dev", "-real-gpus", "-dir", dir), nvml, env...).CombinedOutput()
		require.Error(t, err)
		assert.NoDirExists(t, dir)
		assert.Contains(t, string(output), "-real-gpus found no GPU to use")
		return string(output)
	}
	assert.Contains(t, refusal(), "lists no GPU")

	nvml.Update(t, func(state *gputest.State) { state.GPUs = gputest.GPUs(t.Name(), 2) })
	assert.Contains(t, refusal("CUDA_VISIBLE_DEVICES=2"), `names "2", which is no GPU`)
	assert.Contains(t, refusal("CUDA_VISIBLE_DEVICES="), "GPU 1: it is not in CUDA_VISIBLE_DEVICES")

	nvml.Update(t, func(state *gputest.State) { state.GPUs[0].MIG, state.GPUs[1].Error = true, gputest.ErrorLost })
	assert.Contains(t, refusal(), "GPU 0: it is in MIG mode; GPU 1: the GPU is lost")

	nvml.Update(t, func(state *gputest.State) { state.InitError = gputest.ErrorDriverNotLoaded })
	assert.Contains(t, refusal(), "start NVML")

	require.NoError(t, os.WriteFile(nvml.Library(), []byte("no library"), 0o755))
	assert.Contains(t, refusal(), "load NVIDIA's library")
}

func TestIsolationUnderSudo(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	harness.TakeSlot(t)
	const sudoer = 4321
	home := harness.TempDir(t)
	project, python := filepath.Join(home, "my project"), filepath.Join(home, "conda", "python")
	dir := filepath.Join(project, "cluster")
	require.NoError(t, os.Mkdir(project, 0o700))
	require.NoError(t, os.Chown(project, sudoer, sudoer))
	require.NoError(t, os.Mkdir(filepath.Dir(python), 0o755))
	require.NoError(t, os.WriteFile(python, []byte("#!/bin/sh\necho python ran\n"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(home, "diary"), nil, 0o644))
	gpus := gputest.GPUs(t.Name(), 1)
	gpus[0].UnlistedMiB = 4096

	command := exec.Command("sh", "-c", `umask 077; exec "$@"`, "sh", harness.Programs(t).Gangctl, "dev", "-dir", dir, "-acl",
		"-real-gpus", "-foreign-memory", "off", "-isolation", "required", "-unveil", "rx:../conda", "-unveil", "rw:.")
	command.Dir = project
	dev := harness.StartDev(t, withNVML(command, gputest.New(t, gpus), "SUDO_USER=someone", "SUDO_UID=4321", "SUDO_GID=4321", "SECRET=x"), dir)

	read := exec.Command("cat", filepath.Join(dir, "env"))
	read.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: sudoer, Gid: sudoer}}
	require.NoError(t, read.Run(), "the user's own shell must be able to source the file")

	const script = `"$0"; gangctl version >/dev/null && echo gangctl ran; id -u >"result-$RANK"
		echo "home has" $(ls ..); echo "cluster has [$(cat cluster/env; ls cluster/logs)$SECRET]"`
	output := submit(dev, project, "-n", "2", "-gang", "-gpus", "0.5", "-memory", "256", "--", "sh", "-c", script, python)
	for _, line := range []string{"python ran", "gangctl ran", "home has conda my project\n", "cluster has []"} {
		assert.Equal(t, 2, strings.Count(output, line), "%q in %s", line, output)
	}
	result, err := os.ReadFile(filepath.Join(project, "result-1"))
	require.NoError(t, err)
	assert.Equal(t, "4321\n", string(result))
	assert.Equal(t, "caravan", strings.TrimSpace(dev.Shell(
		`nomad node status -t '{{range .}}{{range $name, $driver := .Drivers}}{{if $driver.Detected}}{{$name}} {{end}}{{end}}{{end}}'`,
	)), "raw_exec would be a way round the isolation")

	require.NoError(t, dev.Stop(syscall.SIGINT))
	assert.Contains(t, dev.Output(), "full; tasks run as someone")
	assert.Empty(t, harness.Leftovers(t, dir))
}

func TestIsolationNeedsRoot(t *testing.T) {
	t.Parallel()
	command := unprivileged(t, harness.TempDir(t))
	for _, level := range []string{"required", "partial"} {
		output, err := command("dev", "-isolation", level).CombinedOutput()
		require.Error(t, err)
		assert.Equal(t, "gangctl dev: -isolation "+level+" needs root; run it under sudo\n", string(output))
	}
}

func TestIsolationWithoutCgroups(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	harness.TakeSlot(t)
	dir := harness.TempDir(t)
	command := func(level string) *exec.Cmd {
		return harness.WithoutCgroups(harness.Programs(t).Gangctl, "dev", "-nodes", "1", "-gpus", "0", "-dir", dir, "-user", "root", "-isolation", level)
	}
	output, err := command("required").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "-isolation required can't work: tasks can't be limited")

	dev := harness.StartDev(t, command("partial"), dir)
	assert.Contains(t, submit(dev, "/", "--", "sh", "-c", `echo "user $(id -u)"; ! test -e "$0"`, harness.Path("go.mod")), "user 0")
	require.NoError(t, dev.Stop(syscall.SIGINT))
	assert.Contains(t, dev.Output(), "partial; tasks run as root")
}

func TestAsRootOfAContainer(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	harness.TakeSlot(t)
	home := harness.TempDir(t)
	require.NoError(t, os.Chmod(home, 0o700))
	dir, gangctl := filepath.Join(harness.TempDir(t), "cluster"), filepath.Join(home, "gangctl")
	programs := harness.Programs(t)
	require.NoError(t, exec.Command("cp", programs.Gangctl, programs.DevicePlugin, programs.DriverPlugin, home).Run())
	require.NoError(t, os.Symlink(programs.Nomad, filepath.Join(home, "nomad")))

	output, err := harness.AsContainerRoot(gangctl, "dev", "-isolation", "partial").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "-isolation partial can't work: root can't mount")

	command := harness.AsContainerRoot(gangctl, "dev", "-real-gpus", "-dir", dir)
	command.Env = append(localcluster.HostEnv(), "PATH=/usr/bin:/bin") // Nomad is beside gangctl.
	dev := harness.StartDev(t, withNVML(command, gputest.New(t, gputest.GPUs(t.Name(), 1))), dir)
	assert.Contains(t, submit(dev, "/", "-gpus", "0.5", "--", "id", "-u"), "65534")
	require.NoError(t, dev.Stop(syscall.SIGINT))
	assert.Contains(t, dev.Output(), "Going on without root")
	assert.Empty(t, harness.Leftovers(t, dir))
}
