package submit_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func testSharedNode(t *testing.T, c *harness.Cluster) {
	const may, do, shape = "Warning: members may share a node", "Warning: members share a node", "(submit -n 1 -gpus 4)"
	try := func(flags string) harness.Result {
		result := c.TryGangctl(strings.Fields("submit " + flags + " true")...)
		require.Zero(t, result.Code, result.Stderr)
		return result
	}
	placed := try("-wait -P small -gang -n 4 -gpus 1")
	assert.Equal(t, []int{1, 0}, []int{strings.Count(placed.Stderr, do), strings.Count(placed.Stderr, may)}, placed.Stderr)
	assert.Contains(t, placed.Stderr, shape)
	id := strings.TrimSpace(placed.Stdout)
	assert.Contains(t, c.Gangctl("status", id), id+": members share a node")
	printed := c.WriteFile("job.hcl", try("-print -P small -gang -n 2 -gpus 2").Stdout)
	assert.Regexp(t, do+".*-n 1 -gpus 4", c.Gangctl("plan", printed))

	joined := try("-wait -P small -gang -n 2 -gpus 2 -ipc shared")
	assert.NotContains(t, joined.Stderr, "Warning")

	blocker := submit(t, c, "-P", "small", "-gpus", "4", "sleep", "600")
	c.WaitState(blocker, "running")
	for flags, warns := range map[string]bool{
		"-P small -gang -n 2 -gpus 2": true, "-P small -gang -n 2 -gpus 3": false, "-P small -n 2 -gpus 1": false, "-P small -gang -n 2": false,
		"-P small -gang -n 2 -gpus 1 -memory 9G": false, "-gang -n 2 -gpus 1 -after-any " + blocker: false,
	} {
		detached := try(flags)
		id := strings.TrimSpace(detached.Stdout)
		assert.Equal(t, warns, strings.Contains(detached.Stderr, "share a node"), "%s: %s", flags, detached.Stderr)
		assert.Equal(t, warns, strings.Contains(c.Gangctl("status", id), "members may share a node"), flags)
		c.Gangctl("cancel", id)
	}

	// It says what it knows at once, and the rest when the job is placed.
	notes := filepath.Join(t.TempDir(), "notes")
	file, err := os.Create(notes)
	require.NoError(t, err)
	defer file.Close()
	waiting := c.Command("gangctl", strings.Fields("submit -wait -P small -gang -n 2 -gpus 2 true")...)
	waiting.Stderr = file
	require.NoError(t, waiting.Start())
	c.Eventually("the job to wait", func() bool { return strings.Contains(readFile(t, notes), "is queued") })
	c.Gangctl("cancel", blocker)
	require.NoError(t, waiting.Wait())
	assert.Regexp(t, "(?s)^"+may+".*is queued.*"+do, readFile(t, notes))
}

func testOrdinals(t *testing.T, c *harness.Cluster) {
	c.Gangctl("run", c.WriteFile("job.hcl", `job "ordinals" {
  type = "batch"
  meta { gang_gpu_ids = "ordinals" }
  constraint {
    attribute = "${meta.rack}"
    value     = "r2"
  }
  group "w" {
    count = 2
    task "main" {
      driver = "raw_exec"
      config {
        command = "sh"
        args    = ["-c", "echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER $NVIDIA_VISIBLE_DEVICES"]
      }
      resources {
        device "nvidia/gpu" {}
      }
    }
  }
}`))
	members := c.Status("ordinals").Members
	for rank, place := range places(t, c, members) {
		_, index, _ := strings.Cut(place, "/")
		assert.Equal(t, fmt.Sprintln(index, "PCI_BUS_ID", members[rank].GPUs[0].UUID), c.Output(members[rank].AllocID, "main"))
	}
}

func testLoginShell(t *testing.T, c *harness.Cluster) {
	// The profile replaces PATH as Debian's does, whatever this machine has.
	home := filepath.Dir(c.WriteFile(".bash_profile", "PATH=/usr/bin:/bin\n"))
	version := "[0] " + strings.TrimSpace(c.Gangctl("version"))
	script := c.WriteFile("job.sh", "#!/bin/bash -l\ntimeout 60 gangctl version\n")
	for _, args := range [][]string{
		{"bash", "-lc", "gangctl version"}, {"-script", script}, {"-n", "2", "-steps", "bash", "-lc", "gangctl parallel 'bash -lc {}' ::: 'gangctl version'"},
	} {
		id := submit(t, c, append([]string{"-retries", "0", "-env", "HOME=" + home}, args...)...)
		assert.Equal(t, []string{version}, output(c, id), args)
	}
	byHand := plain("by-hand", "exec gangctl member serve -- bash -lc 'gangctl version'", "", fmt.Sprintf("env { HOME = %q }", home))
	c.Gangctl("run", "-detach", c.WriteFile("job.hcl", byHand))
	assert.Equal(t, []string{version}, output(c, "by-hand"))
}

func testSizes(t *testing.T, c *harness.Cluster) {
	for flags, want := range map[string]string{
		"-gpus 2":                       `memory = 32768 device "nvidia/milligpu" { count = 2000 }`,
		"-gpu-memory 20GiB":             "memory = 4",
		"-gpus 2 -P small":              "memory = 4096 ",
		"-gpus 0.25 -P small":           "memory = 1024 ",
		"-gpus all -exclusive -P small": `memory = 8192 device "nvidia/milligpu" { count = 4000 }`,
		"-gpus all -exclusive -P all":   "count = 4000",
	} {
		result := c.TryGangctl(strings.Fields("submit -print " + flags + " true")...)
		assert.Contains(t, strings.Join(strings.Fields(result.Stdout), " "), want, flags)
		assert.Equal(t, strings.HasSuffix(flags, "-P all"), result.Stderr != "", result.Stderr)
	}
	for flags, cause := range map[string]string{
		"-P all -gang -n 2": "the nodes differ in their GPUs (1 with 4, 3 with 2), and too few", "-gpu-model V100": "no node suits the job",
		"-P smal": "no node pool", "-queue missing": "missing",
	} {
		result := c.TryGangctl(strings.Fields("submit -gpus all -exclusive " + flags + " true")...)
		assert.Equal(t, 1, result.Code, flags)
		assert.Contains(t, result.Stderr, cause)
	}
	id := submit(t, c, "-n", "3", "-gang", "-gpus", "all", "-exclusive", "sh", "-c", "echo $CARAVAN_GPU_MILLI $NOMAD_MEMORY_LIMIT")
	assert.Equal(t, []string{"[0] 1000,1000 32768", "[1] 1000,1000 32768", "[2] 1000,1000 32768"}, output(c, id))
}
