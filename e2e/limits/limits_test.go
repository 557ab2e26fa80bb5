package limits_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const config = `
preemption { min_run_time = "1s" }
queue "default" {}
queue "timed" {
  max_walltime = "1h"
  queue "short" { default_walltime = "2s" }
  queue "hour" {}
}
queue "users" {
  each_user {
    gpus         = 0.5
    running_jobs = 2
    waiting_jobs = 2
  }
}
queue "host" {
  cpu_limit    = 100
  memory_limit = 48
}
queue "borrower" {
  model "T4" { limit = 1 }
}
queue "lender" {
  model "T4" { quota = 2 }
}
queue "fair" {
  limit           = 0.5
  user_fair_share = true
}
`

func TestLimits(t *testing.T) {
	file := filepath.Join(t.TempDir(), "controller.hcl")
	require.NoError(t, os.WriteFile(file, []byte(config), 0o644))
	c := harness.Start(t, harness.Options{
		Nodes: []harness.NodeSpec{{GPUs: 2}, {GPUs: 2, GPUModel: "Tesla T4"}},
		ACL:   true, Proxy: true, Controller: harness.ControllerSpec{ConfigFile: file},
	})
	c.Together(map[string]harness.Subtest{
		"every way in refuses a long walltime": testRefusals,
		"the default walltime ends jobs":       testDefaultWalltime,
		"only an operator passes the longest":  testUpdate,
		"users":                                testUserLimits,
		"CPU and memory":                       testHostLimits,
		"models":                               testModels,
	})
	c.Run("a reload and a failover", func(t *testing.T, c *harness.Cluster) { testReloadAndFailover(t, c, file) })
	c.Run("a slow node uses up no walltime", testSlowNode)
}

func testRefusals(t *testing.T, c *harness.Cluster) {
	const cause = `its walltime of 2h is above 1h, the max_walltime of queue "timed"`
	alice := c.User("alice")
	long := jobspec("long", "batch", "gang_queue = \"hour\"\ngang_walltime = \"2h\"")
	file := c.WriteFile("long.nomad.hcl", long)
	assert.Contains(t, refusal(alice.Direct(), sleeperArgs("hour", 1, "-walltime", "2h")...), cause)
	assert.Contains(t, refusal(alice.Direct(), "run", "-detach", file), cause)
	assert.Contains(t, alice.TryGangctl("plan", file).Stdout, cause)
	assert.Contains(t, strings.Join(strings.Fields(alice.TryNomad("job", "run", "-detach", file).Stderr), " "), cause)
	service := c.WriteFile("service.nomad.hcl", jobspec("long", "service", `gang_queue = "hour"`))
	assert.Contains(t, refusal(alice.Direct(), "run", "-detach", service), "a service gets no default")
	_, _, err := c.API.Jobs().Info("long", nil)
	require.ErrorContains(t, err, "404", "nothing was registered")

	alice.Direct().Submit(long)
	alice.WaitReason("long", "invalid", cause)
	alice.Gangctl("update", "-walltime", "30m", "long")
	alice.WaitState("long", "running")
}

func testDefaultWalltime(t *testing.T, c *harness.Cluster) {
	single, array := sleeper(c, "short", 600), sleeper(c, "short", 600, "-n", "2")
	assert.Contains(t, c.EndsAs(single, "failed").Reason, "walltime of 2s")
	c.EndsAs(array, "failed")
}

func testSlowNode(t *testing.T, c *harness.Cluster) {
	const walltime = 2 * time.Second
	signalNodes := func(signal syscall.Signal) {
		for _, node := range c.Nodes {
			node.Signal(signal)
		}
	}
	signalNodes(syscall.SIGSTOP)
	defer signalNodes(syscall.SIGCONT)
	id := sleeper(c, "short", 600)
	c.Consistently("the job doesn't fail", walltime+time.Second, func() bool { return c.Status(id).State != "failed" })
	signalNodes(syscall.SIGCONT)

	status := c.EndsAs(id, "failed")
	assert.Contains(t, status.Reason, "walltime of 2s")
	c.Eventually("its member to stop", func() bool { return len(c.LiveAllocs(id)) == 0 })
	task := c.Alloc(status.Members[0].AllocID).TaskStates["main"]
	require.NotZero(t, task.StartedAt)
	assert.GreaterOrEqual(t, task.FinishedAt.Sub(task.StartedAt), walltime)
}

func testUpdate(t *testing.T, c *harness.Cluster) {
	const daily = `namespace "default" { capabilities = ["list-jobs", "parse-job", "read-job", "submit-job"] }` + "\n"
	alice := c.User("alice")
	id := sleeper(alice, "hour", 600)
	alice.WaitState(id, "running")
	assert.InDelta(t, 3600, walltimeOf(c, id), 0, "the longest is the default")
	before, _, err := c.API.Operator().SchedulerGetConfiguration(nil)
	require.NoError(t, err)

	assert.Contains(t, refusal(alice, "update", "-walltime", "2h", id), "only an operator")
	assert.Contains(t, refusal(alice, "update", "-walltime", "0", id), "without a walltime")
	assert.Contains(t, refusal(c.UserWithRules("reader", daily+`operator { policy = "read" }`), "update", "-walltime", "2h", id), "only an operator")
	c.UserWithRules("olga", daily+`operator { policy = "write" }`).Gangctl("update", "-walltime", "3h", id)
	alice.Gangctl("update", "-priority", "60", id)
	alice.Gangctl("update", "-walltime", "2h", id)
	assert.Contains(t, refusal(alice, "update", "-walltime", "3h", id), "only an operator")
	alice.Gangctl("requeue", id)
	alice.WaitAttempt(id, 2)
	assert.InDelta(t, 7200, walltimeOf(c, id), 0)

	after, _, err := c.API.Operator().SchedulerGetConfiguration(nil)
	require.NoError(t, err)
	assert.Equal(t, before.SchedulerConfig, after.SchedulerConfig, "the check of the right writes nothing")

	unlimited := sleeper(alice, "default", 600)
	alice.WaitState(unlimited, "running")
	assert.Contains(t, refusal(alice, "update", "-queue", "hour", unlimited), "without a walltime")
	alice.Gangctl("update", "-queue", "hour", "-walltime", "1h", unlimited)
}

func testUserLimits(t *testing.T, c *harness.Cluster) {
	carol, dave := c.User("carol"), c.User("dave")
	half := []string{"-gpus", "0.5", "-gpu-model", "H100"}
	first := sleeper(carol, "users", 600, half...)
	carol.WaitState(first, "running")
	second := sleeper(carol, "users", 600, half...)
	carol.WaitReason(second, "queued", `needs 0.5 GPUs, and user "carol" holds 0.5 of their limit of 0.5 GPUs in queue "users"`)
	carol.WaitReason(sleeper(carol, "users", 600, "-gpus", "1"), "queued", "can never start under the limit of 0.5 GPUs")

	// An array's members each count as running, and together as one waiting job.
	array := sleeper(carol, "users", 600, "-n", "4")
	carol.Eventually("one member to run", func() bool { return tryQueue(c, "users").user("carol") == user{"carol", 0.5, 2, 2, 0} })
	carol.WaitReason(sleeper(carol, "users", 600), "queued", `user "carol" has 2 jobs waiting before it`)
	assert.Contains(t, carol.Status(array).JSON, "may run 2 at once")
	assert.Regexp(t, `users +carol +0.5 of 0.5 +2 of 2`, carol.Gangctl("queues"))

	daves := sleeper(dave, "users", 600, half...)
	dave.WaitState(daves, "running")
	elsewhere := sleeper(dave, "default", 600, half...)
	dave.WaitState(elsewhere, "running")
	assert.Contains(t, refusal(dave, "update", "-queue", "users", elsewhere), `1 GPU, above the limit of 0.5 GPUs of user "dave"`)
	dave.Gangctl("cancel", daves, elsewhere)

	carol.Gangctl("cancel", first)
	carol.WaitState(second, "running")
}

func testHostLimits(t *testing.T, c *harness.Cluster) {
	first := sleeper(c, "host", 600)
	c.WaitState(first, "running")
	second := sleeper(c, "host", 600)
	c.WaitReason(second, "queued", `needs 32 MiB, and queue "host" holds 32 of its limit of 48 MiB`)
	c.WaitReason(sleeper(c, "host", 1, "-cpu", "200"), "queued", "needs 200 MHz, and can never start under the limit of 100 MHz")
	assert.Regexp(t, `host .*10 of 100 +32 of 48`, c.Gangctl("queues"))
	c.Gangctl("cancel", first)
	c.WaitState(second, "running")
}

func testModels(t *testing.T, c *harness.Cluster) {
	oneT4 := []string{"-gpus", "1", "-gpu-model", "T4"}
	borrower := sleeper(c, "borrower", 600, oneT4...)
	c.WaitState(borrower, "running")
	c.WaitReason(sleeper(c, "borrower", 600, oneT4...), "queued", `queue "borrower" holds 1 of its limit of 1 GPU of model "T4"`)
	assert.Regexp(t, `borrower +T4 +0 +1 +1 +Tesla T4`, c.Gangctl("queues"))

	c.WaitState(sleeper(c, "lender", 600, "-gpus", "2", "-gpu-model", "T4"), "running")
	assert.Equal(t, "queued", c.Status(borrower).State)
}

func testReloadAndFailover(t *testing.T, c *harness.Cluster, file string) {
	erin, frank := c.User("erin"), c.User("frank")
	half := []string{"-gpus", "0.5", "-gpu-model", "H100"}
	erin.EndsAs(sleeper(erin, "fair", 1, half...), "succeeded")
	running := sleeper(c, "default", 600)
	holder := sleeper(c, "fair", 600, half...)
	c.WaitState(running, "running")
	c.WaitState(holder, "running")
	older, younger := sleeper(erin, "fair", 600, half...), sleeper(frank, "fair", 600, half...)
	erin.WaitReason(older, "queued", "younger jobs of other users go first")

	require.NoError(t, os.WriteFile(file, []byte(strings.Replace(config, `"default" {}`, `"default" { max_walltime = "1s" }`, 1)), 0o644))
	c.Controller().Signal(syscall.SIGHUP)
	c.Eventually("the reload", func() bool { return strings.Contains(c.Gangctl("queues", "-json"), `"max_walltime_seconds": 1`) })
	c.EndsAs(sleeper(c, "default", 600), "failed")

	spent := tryQueue(c, "fair").user("erin").RecentGPUHours
	require.Positive(t, spent)
	c.AddController(harness.ControllerSpec{ConfigFile: file})
	harness.Stop(c.Controller())
	c.Eventually("the next controller to lead", func() bool { return len(tryQueue(c, "fair").Users) > 0 })
	assert.InEpsilon(t, spent, tryQueue(c, "fair").user("erin").RecentGPUHours, 0.01)
	c.Gangctl("cancel", holder)
	frank.WaitState(younger, "running")
	assert.Equal(t, "queued", erin.Status(older).State)
	assert.Equal(t, "running", c.Status(running).State, "a reload gives no walltime to what runs")

	pods := filepath.Join(t.TempDir(), "pods.csv")
	c.Gangctl("sim", "export", "-nodes", filepath.Join(t.TempDir(), "nodes.csv"), "-pods", pods)
	exported, err := os.ReadFile(pods)
	require.NoError(t, err)
	assert.Regexp(t, `,fair,.*,erin`, string(exported))
}
