// Package dev_test runs `gangctl dev` and `make demo` as a new user does.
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

	"caravan/e2e/harness"
)

const sleeper = `
job "sleeper" {
  type = "batch"
  dynamic "group" {
    for_each = ["caravan", "raw_exec"]
    labels   = [group.value]
    content {
      task "main" {
        driver = group.value
        config {
          command = "/bin/sh"
          args    = ["-c", "setsid sleep 3600 & exec sleep 3600"]
        }
      }
    }
  }
}`

func runSleeper(t *testing.T, dev *harness.Dev) (allocIDs []string) {
	dev.Shell(`echo "$1" | nomad job run -detach -`, sleeper)
	harness.Poll(t, "both sleepers", func() error {
		allocIDs = strings.Fields(dev.Shell(`nomad job allocs -t '{{range .}}{{if eq .ClientStatus "running"}}{{.ID}} {{end}}{{end}}' sleeper`))
		if len(allocIDs) != 2 {
			return fmt.Errorf("these run: %v", allocIDs)
		}
		return nil
	})
	return allocIDs
}

func TestDevRunsTheExampleAndLeavesNothing(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	dir := filepath.Join(harness.TempDir(t), "it's a $dir")
	config := filepath.Join(t.TempDir(), "controller.hcl")
	require.NoError(t, os.WriteFile(config, []byte(`state_namespace = "ops"`), 0o644))
	dev := harness.StartDev(t, exec.Command(harness.Programs(t).Gangctl, "dev", "-nodes", "2", "--gpus", "1", "-acl", "-config", config, "-dir", dir), dir)

	assert.Contains(t, dev.Shell("CARAVAN_ADDR= gangctl queues"), "default", "the leader is found through Nomad, and answers at once")
	assert.Len(t, regexp.MustCompile(`"uuid": *"GPU-`).FindAllString(dev.Shell("gangctl gpus -json"), -1), 2)
	assert.Contains(t, dev.Shell("NOMAD_TOKEN= nomad node status 2>&1 || true"), "Permission denied")
	dev.Shell(`gangctl run "$1"`, harness.Example("train.nomad.hcl"))
	assert.Regexp(t, `"state": *"succeeded"`, dev.Shell("gangctl status -json train"))

	output, err := exec.Command(harness.Programs(t).Gangctl, "dev", "-dir", dir).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "another cluster is running")

	allocIDs := runSleeper(t, dev)
	require.NotEmpty(t, harness.Leftovers(t, dir))
	require.NoError(t, dev.Stop(syscall.SIGINT))
	assert.Empty(t, harness.Leftovers(t, dir, allocIDs...))
	assert.NoFileExists(t, filepath.Join(dir, "env"))
}

func TestDevWithTheProxy(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	dir := harness.TempDir(t)
	dev := harness.StartDev(t, exec.Command(harness.Programs(t).Gangctl, "dev", "-proxy", "-nodes", "1", "-gpus", "1", "-acl", "-dir", dir), dir)

	addresses := strings.Fields(dev.Shell(`echo "$NOMAD_ADDR" "$CARAVAN_NOMAD_ADDR"`))
	require.Len(t, addresses, 2)
	proxy, nomad := addresses[0], addresses[1]
	assert.NotEqual(t, proxy, nomad)
	assert.Contains(t, dev.Shell("nomad node status"), "node-1")
	assert.Contains(t, dev.Shell(`nomad node status -address "$CARAVAN_NOMAD_ADDR"`), "node-1")
	assert.Contains(t, dev.Shell("gangctl doctor"), "The proxy at "+proxy)

	require.NoError(t, dev.Stop(syscall.SIGINT))
	assert.Regexp(t, `Proxy +`+proxy+` \(NOMAD_ADDR.*\n +Nomad +`+nomad+` \(CARAVAN_NOMAD_ADDR`, dev.Output())
}

func TestDevWithoutRootClearsAwayAKilledCluster(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	home := harness.TempDir(t)
	dir := filepath.Join(home, "cluster")
	command := unprivileged(t, home)
	start := func() *harness.Dev {
		return harness.StartDev(t, command("dev", "-nodes", "1", "-gpus", "1", "-no-controller", "-dir", dir), dir)
	}

	dev := start()
	assert.NotContains(t, dev.Shell("env"), "CARAVAN_ADDR")
	allocIDs := runSleeper(t, dev)
	require.Error(t, dev.Stop(syscall.SIGKILL))
	require.NoError(t, os.Remove(filepath.Join(dir, "env")))

	dev = start()
	assert.Contains(t, dev.Shell("nomad job status"), "No running jobs")
	require.NoError(t, dev.Stop(syscall.SIGTERM))
	assert.Empty(t, harness.Leftovers(t, dir, allocIDs...))
}

// unprivileged returns a maker of gangctl commands. Under root they run as nobody, from copies in home.
func unprivileged(t *testing.T, home string) func(args ...string) *exec.Cmd {
	programs := harness.Programs(t)
	if os.Geteuid() != 0 {
		return func(args ...string) *exec.Cmd { return exec.Command(programs.Gangctl, args...) }
	}
	const nobody = 65534
	require.NoError(t, os.Chown(home, nobody, nobody))
	require.NoError(t, exec.Command("cp", programs.Gangctl, programs.DevicePlugin, programs.DriverPlugin, home).Run())
	require.NoError(t, exec.Command("cp", programs.Nomad, filepath.Join(home, "nomad")).Run())
	return func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(home, "gangctl"), args...)
		cmd.Dir, cmd.Env = home, []string{"HOME=" + home, "PATH=" + home + ":/usr/bin:/bin"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd
	}
}

func TestDevRefusesBadInput(t *testing.T) {
	t.Parallel()
	gangctl := harness.Programs(t).Gangctl
	occupied := t.TempDir()
	precious := filepath.Join(occupied, "logs")
	require.NoError(t, os.WriteFile(precious, nil, 0o644))
	elsewhere := filepath.Join(t.TempDir(), "elsewhere.hcl")
	require.NoError(t, os.WriteFile(elsewhere, []byte(`proxy { nomad_address = "http://127.0.0.1:1" }`), 0o644))
	alone := filepath.Join(t.TempDir(), "gangctl")
	require.NoError(t, exec.Command("cp", gangctl, alone).Run())

	for says, args := range map[string][]string{
		"-nodes must be 1 to 64, not 0":  {gangctl, "dev", "-nodes", "0"},
		"-gpus must be 0 to 64, not 999": {gangctl, "dev", "-gpus", "999"},
		"missing.hcl: no such file":      {gangctl, "dev", "-config", "missing.hcl"},
		precious + " is in the way":      {gangctl, "dev", "-dir", occupied},
		"NOMAD_BIN is not a program":     {"env", "NOMAD_BIN=" + precious, gangctl, "dev"},
		"set NOMAD_BIN":                  {"env", "NOMAD_BIN=", "PATH=" + occupied, gangctl, "dev"},
		"find nomad-device-caravan":      {alone, "dev"},

		"-proxy can't go with -no-controller":     {gangctl, "dev", "-proxy", "-no-controller"},
		"elsewhere.hcl: -proxy serves plain HTTP": {gangctl, "dev", "-proxy", "-config", elsewhere},

		"-nodes must be 1 with -real-gpus, not 2": {gangctl, "dev", "-real-gpus", "-nodes", "2"},
		"-gpus describes simulated GPUs":          {gangctl, "dev", "-real-gpus", "-gpus", "4"},
		"-gpu-model describes simulated GPUs":     {gangctl, "dev", "-real-gpus", "-gpu-model", "H100"},
		"-gpu-memory describes simulated GPUs":    {gangctl, "dev", "-real-gpus", "-gpu-memory", "80GiB"},
		"-foreign-memory must be a size":          {gangctl, "dev", "-real-gpus", "-foreign-memory", "much"},
		"-foreign-memory needs -real-gpus":        {gangctl, "dev", "-foreign-memory", "off"},
		`required, partial or none, not "full"`:   {gangctl, "dev", "-isolation", "full"},
		"-unveil is for isolated tasks":           {gangctl, "dev", "-unveil", "r:."},
		"-user is for isolated tasks":             {gangctl, "dev", "-user", "nobody"},
		"-unveil /opt: write MODE:PATH":           {gangctl, "dev", "-isolation", "required", "-unveil", "/opt"},
		"-unveil rx:: write MODE:PATH":            {gangctl, "dev", "-isolation", "required", "-unveil", "rx:"},
		"-unveil r:/: that would undo":            {gangctl, "dev", "-isolation", "required", "-unveil", "r:/"},
		"/missing: no such file":                  {gangctl, "dev", "-isolation", "required", "-unveil", "r:missing"},
		"-user no-such-user: ":                    {gangctl, "dev", "-isolation", "required", "-user", "no-such-user"},
	} {
		output, err := exec.Command(args[0], args[1:]...).CombinedOutput()
		assert.Error(t, err, says)
		assert.Contains(t, string(output), says)
	}
	assert.FileExists(t, precious)
}

func TestDemo(t *testing.T) {
	t.Parallel()
	harness.TakeSlot(t)
	tmp := harness.TempDir(t)
	// The programs are built, and other tests are running them.
	demo := exec.Command("make", "-C", harness.Path(), "--old-file=build", "demo")
	demo.Env = append(os.Environ(), "TMPDIR="+tmp, "CARAVAN_E2E_BIN="+filepath.Dir(harness.Programs(t).Gangctl))
	output, err := demo.CombinedOutput()
	require.NoError(t, err, "%s", output)

	assert.Contains(t, string(output), "Dashboard: http://127.0.0.1:")
	assert.Regexp(t, `\$ nomad job run -var name=notebook .*\n(.*\n)*.*finished with status "complete"`, string(output))
	assert.Contains(t, string(output), "3 of 4")
	assert.Equal(t, 4, strings.Count(string(output), "step 3: the ranks sum to 6"), "%s", output)
	assert.Empty(t, harness.Leftovers(t, tmp))
	left, err := os.ReadDir(tmp)
	require.NoError(t, err)
	assert.Empty(t, left)
}
