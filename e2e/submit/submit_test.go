// Package submit_test drives gangctl submit, and the commands that follow a job, on one cluster.
package submit_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestSubmit(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{ACL: true, Controller: harness.ControllerSpec{Config: queues}, Nodes: []harness.NodeSpec{
		{GPUs: 2},
		{GPUs: 2, GPUModel: "NVIDIA A100-SXM4-40GB", GPUMemory: "40GiB", Pool: "gpu-a100"},
	}})
	c.Run("bad input registers nothing", testBadInput)
	c.Together(map[string]harness.Subtest{
		"arguments arrive byte for byte":      testArguments,
		"nomad job run takes what is printed": testPrint,
		"files travel":                        testFiles,
		"a gang gets what it asks for":        testGang,
		"dependencies take names":             testDependencies,
		"an array":                            testArray,
		"a gang of steps":                     testSteps,
		"logs follow a restart":               testFollow,
		"exec and cancel":                     testExec,
	})
	c.Together(map[string]harness.Subtest{
		"the stored source has the hold":  testStoredSource,
		"a slow start":                    testSlowStart,
		"warnings":                        testWarnings,
		"any job ID":                      testIDs,
		"update keeps to a queue's rules": testUpdate,
		"fine-grained rights":             testRights,
		"logs follow rotation":            testRotation,
		"a member is told to stop":        testKill,
	})
	c.Run("output outlives garbage collection", testOutput)
	c.Run("stored statistics", testStatistics)
}

// submit returns the ID, which must be all that gangctl submit prints.
func submit(t *testing.T, c *harness.Cluster, args ...string) string {
	t.Helper()
	out := c.Gangctl(append([]string{"submit"}, args...)...)
	require.Regexp(t, `^[\w-]+\n$`, out)
	return strings.TrimSpace(out)
}

// output waits for a job's success, and returns the lines that its members printed, sorted.
func output(c *harness.Cluster, job string) []string {
	out := c.Gangctl("logs", "-f", job)
	c.Gangctl("wait", job)
	return sortedLines(out)
}

func sortedLines(text string) []string {
	return slices.Sorted(slices.Values(strings.Split(strings.TrimSuffix(text, "\n"), "\n")))
}

func readFile(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(content)
}

func testBadInput(t *testing.T, c *harness.Cluster) {
	for flags, cause := range map[string]string{
		"-n 0":                      "1 or more",
		"-gpus 1.5":                 "one GPU",
		"-P gpu-a10":                `no node pool "gpu-a10"; the nearest is "gpu-a100"`,
		"-after-success missing":    `-after-success: there is no Caravan job with the ID or the name "missing"`,
		"-queue missing":            "missing",
		"-topology shelf":           "shelf",
		"-walltime 1m -warn SIG@1s": "gang_warn",
	} {
		result := c.TryGangctl(slices.Concat([]string{"submit"}, strings.Fields(flags), []string{"true"})...)
		assert.Equal(t, 1, result.Code, flags)
		assert.Empty(t, result.Stdout, flags)
		assert.Contains(t, result.Stderr, cause, flags)
	}
	jobs, _, err := c.API.Jobs().List(c.Query())
	require.NoError(t, err)
	assert.Empty(t, jobs)
}

func testGang(t *testing.T, c *harness.Cluster) {
	id := submit(t, c, "-N", "2", "-gang", "-gpus", "0.5", "-gpu-model", "a100", "-P", "gpu-a100", "-name", "my gang",
		"-memory", "2G", "-cpu", "250", "-priority", "70", "-walltime", "1h", "-exclusive", "-framework", "pytorch", "-workdir", "/usr",
		"--", "sh", "-c", "echo $RANK/$PET_NNODES $CARAVAN_GPU_MILLI $NOMAD_MEMORY_LIMIT $NOMAD_CPU_LIMIT $PWD")
	assert.Equal(t, []string{"[0] 0/2 500 2048 250 /usr", "[1] 1/2 500 2048 250 /usr"}, output(c, "my gang"))
	status := c.Status(id)
	assert.Equal(t, "node-2", status.Members[0].Node)
	assert.Contains(t, status.JSON, `"priority": 70`)
	assert.Contains(t, status.JSON, `"walltime_seconds": 3600`)

	id = submit(t, c, "-gpu-memory", "10GiB", "-gpu-model", "V100,A100", "-pool", "gpu-a100", "sh", "-c", "echo $CARAVAN_GPU_MILLI $PWD")
	assert.Equal(t, []string{"[0] 250 " + harness.Path()}, output(c, id))
	id = submit(t, c, "-gpus", "2", "-gpu-memory", "80GiB", "sh", "-c", "echo $CARAVAN_GPU_MILLI")
	assert.Equal(t, []string{"[0] 1000,1000"}, output(c, id))
}

func testDependencies(t *testing.T, c *harness.Cluster) {
	older := submit(t, c, "-name", "prepare", "true")
	release := filepath.Join(t.TempDir(), "release")
	newer := submit(t, c, "-name", "prepare", "-retries", "0", "sh", "-c", `until [ -e "$0" ]; do sleep 0.1; done; exit 7`, release)
	require.NotEqual(t, older, newer)
	rescue := submit(t, c, "-after-failure", "prepare", "-after-any", older+","+newer, "true")
	doomed := submit(t, c, "-after-success", "prepare", "true")

	c.Gangctl("wait", older)
	assert.Equal(t, 124, c.TryGangctl("wait", "-timeout", "500ms", rescue).Code)
	assert.Equal(t, "queued", c.Status(rescue).State)
	require.NoError(t, os.WriteFile(release, nil, 0o644))
	assert.Equal(t, 7, c.TryGangctl("wait", rescue, "prepare", doomed).Code)
	assert.Equal(t, "succeeded", c.Status(rescue).State)
	assert.Equal(t, "cancelled", c.Status(doomed).State)
}

func testArray(t *testing.T, c *harness.Cluster) {
	const shard = `mkdir "$0/busy" || exit; echo $GANG_RANK of $GANG_SIZE, attempt $GANG_ATTEMPT; rmdir "$0/busy"; [ $GANG_RANK.$GANG_ATTEMPT != 1.1 ]`
	dir := t.TempDir()
	id := submit(t, c, "-n", "3", "-max-parallel", "1", "-retries", "1", "-output", dir+"/%r.log", "sh", "-c", shard, dir)
	assert.Equal(t, []string{"[0] 0 of 3, attempt 1", "[1] 1 of 3, attempt 1", "[1] 1 of 3, attempt 2", "[2] 2 of 3, attempt 1"}, output(c, id))
	assert.Equal(t, "2 of 3, attempt 1\n", readFile(t, dir, "2.log"))
	assert.Equal(t, 9, c.TryGangctl("submit", "-wait", "-n", "2", "-retries", "0", "sh", "-c", "exit $((GANG_RANK * 9))").Code)

	id = submit(t, c, "-n", "1", "sh", "-c", "echo $GANG_RANK $GANG_SIZE $GANG_INDEX $GANG_COUNT")
	assert.Equal(t, []string{"[0] 0 1 0 1"}, output(c, id))
}

func testSteps(t *testing.T, c *harness.Cluster) {
	// Each step waits for the other, and each member has one slot.
	script := c.WriteFile("steps.sh", `#!/bin/bash
meet() { touch "$DIR/$1"; until [ -e "$DIR/a" -a -e "$DIR/b" ]; do sleep 0.1; done; echo "on $GANG_RANK"; }
export -f meet
gangctl parallel -j 1 meet ::: "$@"
`)
	id := submit(t, c, "-n", "2", "-steps", "-env", "DIR="+t.TempDir(), "-script", script, "a", "b")
	assert.Equal(t, []string{"[0] on 0", "[0] on 1"}, output(c, id))
}
