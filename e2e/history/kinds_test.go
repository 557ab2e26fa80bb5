package history_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// task returns a task block that runs a script, with more lines for the block and for its resources.
func task(name, script, more, resources string) string {
	return fmt.Sprintf(`task %q {
  driver = "caravan"
  %s
  config {
    command = "sh"
    args    = ["-c", %q]
  }
  resources {
    cpu    = 50
    memory = 64
    %s
  }
}`, name, more, script, resources)
}

// block returns a job or a group with some lines.
func block(kind, name string, lines ...string) string {
	return fmt.Sprintf("%s %q {\n%s\n}", kind, name, strings.Join(lines, "\n"))
}

func runJob(c *harness.Cluster, id string, lines ...string) {
	c.T().Helper()
	c.Gangctl("run", "-detach", c.WriteFile(id+".hcl", block("job", id, lines...)))
}

const (
	batch       = `type = "batch"`
	independent = `meta = { gang_mode = "independent", gang_max_restarts = "0" }`
)

func testRerunPipeline(t *testing.T, c *harness.Cluster) {
	hana, dir := c.User("hana"), harness.TempDir(t)
	require.NoError(t, os.Chmod(dir, 0o777))
	first := submit(hana, "-name", "prep", "-workdir", dir, "test", "-e", "input")
	post := submit(hana, "-name", "post", "-after-success", "prep", "true")
	c.EndsAs(post, "cancelled")
	// Another user's job of that name is no successor.
	submit(c.User("ivan"), "-name", "prep", "true")
	assert.Contains(t, refusal(hana, "rerun", "post"), "it waits for "+first+" to succeed, and that ended as failed: rerun that first")
	second := rerun(hana, "prep")
	c.EndsAs(second, "failed")
	assert.Contains(t, refusal(hana, "rerun", "post"), "your newer "+second+" as failed")

	require.NoError(t, os.WriteFile(filepath.Join(dir, "input"), nil, 0o600))
	third := rerun(hana, "prep")
	result := hana.TryGangctl("rerun", "-wait", "post")
	assert.Zero(t, result.Code, result)
	assert.Contains(t, result.Stderr, "waits for your newer job of that name, "+third)
}

func testRerunGroups(t *testing.T, c *harness.Cluster) {
	jana, dir := c.User("jana"), harness.TempDir(t)
	require.NoError(t, os.Chmod(dir, 0o777))
	hold := filepath.Join(dir, "hold")
	main := task("main", "sleep 2; while [ -e "+hold+" ]; do sleep 0.1; done; test $GANG_RANK != 2", "", "")
	ranks := func(want ...int) run {
		t.Helper()
		c.EndsAs("groups", "failed")
		return awaitRun(jana, "groups", fmt.Sprint("the ranks ", want), func(r run) bool { return r.State == "failed" && slices.Equal(r.ranks(), want) })
	}
	runJob(jana, "groups", batch, independent, block("group", "a", main), block("group", "b", "count = 2", main))
	whole := ranks(0, 1, 2)
	assert.InDelta(t, whole.RunSeconds, decode[run](jana, "status", "groups").RunSeconds, 0.01, "the time run has one meaning")
	assert.Greater(t, whole.RunSeconds, 1.0)

	require.NoError(t, os.WriteFile(hold, nil, 0o600))
	result := jana.TryGangctl("rerun", "-failed", "groups")
	require.Equal(t, "groups\n", result.Stdout, result)
	assert.Contains(t, result.Stderr, "gangctl rerun -run "+whole.Run)
	assert.Contains(t, refusal(jana, "rerun", "-run", whole.Run), "a later run of it is")
	require.NoError(t, os.Remove(hold))
	ranks(2)
	assert.Equal(t, "groups", rerun(jana, "-run", whole.Run))
	assert.NotEqual(t, whole.Run, ranks(0, 1, 2).Run)
}

func testNoRerun(t *testing.T, c *harness.Cluster) {
	kim := c.User("kim", "list-jobs", "parse-job", "read-job", "submit-job", "read-logs", "alloc-exec", "alloc-node-exec")
	kim.Gangctl("shell", "-gpus", "0.1", "-cpu", "50", "-memory", "64", "--", "true")
	kim.EndsAs("shell", "succeeded")
	assert.Contains(t, refusal(kim, "rerun", "shell"), "would have no terminal")

	for id, launcher := range map[string]string{"yearly": `periodic { crons = ["0 0 1 6 *"] }`, "on-demand": "parameterized {}"} {
		runJob(kim, id, batch, launcher, block("group", "main", task("main", "true", "", "")))
		c.WaitState(id, "running")
		assert.Contains(t, refusal(kim, "rerun", id), "nomad job dispatch")
		assert.Contains(t, refusal(kim, "history", id), "IDs that begin with "+id+"/")
	}
}

func testFailedPrestart(t *testing.T, c *harness.Cluster) {
	fetch := task("fetch", "exit 9", `lifecycle { hook = "prestart" }`, "")
	runJob(c, "unprepared", batch, `meta = { gang_max_restarts = "0" }`, block("group", "main", fetch, task("main", "true", "", "")))
	r := awaitRun(c, "unprepared", "a member's end", func(r run) bool { return len(r.Bookings) > 0 && !r.Bookings[0].Until.IsZero() })
	assert.Equal(t, 9, r.Bookings[0].ExitCode)
}

func testReplicas(t *testing.T, c *harness.Cluster) {
	replicas := func(count int) {
		runJob(c, "replicas", independent, block("group", "main", fmt.Sprint("count = ", count), task("main", "exec sleep 600", "", "")))
		c.WaitStatus("replicas", "its replicas", func(s harness.Status) bool { return len(s.Members) == count })
	}
	submitted := time.Now()
	replicas(3)
	r := awaitRun(c, "replicas", "three replicas", func(r run) bool { return len(r.Bookings) == 3 && r.RunSeconds > 3 })
	assert.Equal(t, []int{0, 1, 2}, r.ranks())
	before := decode[run](c, "status", "replicas").RunSeconds
	assert.Less(t, before, time.Since(submitted).Seconds())
	replicas(1)
	assert.Greater(t, decode[run](c, "status", "replicas").RunSeconds, before)
	c.Gangctl("cancel", "replicas")
}

func testMovedAndPaused(t *testing.T, c *harness.Cluster) {
	lena := c.User("lena")
	id := submit(lena, "-gpus", "0.1", "sleep", "600")
	awaitRun(lena, id, "the start", func(r run) bool { return len(r.Bookings) == 1 })
	lena.Gangctl("update", "-queue", "vision", id)
	awaitRun(lena, id, "the move", func(r run) bool { return r.Queue == "vision" })
	assert.Contains(t, words(lena.Gangctl("history", id)), "Queue = vision Billed to = default")
	assert.Equal(t, []string{id}, listed(lena, "-mine", "-queue", "vision"))
	assert.Contains(t, lena.Gangctl("usage", "-by", "job", "-queue", "default"), id)
	for _, command := range []string{"history", "usage"} {
		result := lena.TryGangctl(command, "-queue", "visoin")
		assert.Zero(t, result.Code)
		assert.Contains(t, result.Stderr, `no queue "visoin" now; the nearest is "vision"`)
		assert.Empty(t, lena.TryGangctl(command, "-queue", "vision").Stderr)
	}

	lena.Gangctl("pause", id)
	c.Eventually("Nomad to collect the member", func() bool {
		require.NoError(t, c.API.System().GarbageCollect())
		allocs, _, err := c.API.Jobs().Allocations(id, true, nil)
		return err == nil && len(allocs) == 0
	})
	assert.Contains(t, refusal(lena, "logs", id), "is paused, and Nomad has no logs of it any more")

	lena.Gangctl("cancel", id)
	c.EndsAs(id, "cancelled")
	result := lena.TryGangctl("rerun", id)
	assert.Contains(t, result.Stderr, "not what gangctl update had changed: queue vision")
	lena.Gangctl("cancel", "-mine")
}

func testShrunk(t *testing.T, c *harness.Cluster) {
	// Once this has run, no earlier test's member holds a GPU.
	c.EndsAs(submit(c, "-gpus", "2", "true"), "succeeded")
	main := task("main", "exec sleep 600", "", `device "nvidia/milligpu" { count = 1000 }`)
	runJob(c, "elastic", batch, "priority = 30", block("group", "main", "count = 2", `meta = { gang_min = "1" }`, main))
	awaitRun(c, "elastic", "both members", func(r run) bool { return len(r.Bookings) == 2 })
	c.EndsAs(submit(c, "-gpus", "1", "-priority", "80", "true"), "succeeded")
	c.Gangctl("pause", "elastic")
	r := awaitRun(c, "elastic", "the pause", func(r run) bool { return r.Bookings[0].Cause == "paused" })
	assert.Equal(t, []any{1, "shrunk"}, []any{r.Bookings[1].Rank, r.Bookings[1].Cause})
	c.Gangctl("cancel", "elastic")
}
