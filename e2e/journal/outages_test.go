package journal_test

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// The database is down and the webhook hangs while jobs run, and then the leader is killed. Some jobs have been
// collected by then, one ends before the next controller leads, and one runs on.
func TestTheBillThroughAnOutageAndAFailover(t *testing.T) {
	t.Parallel()
	database, hook := harness.Postgres(t), newReceiver(t)
	controller := harness.ControllerSpec{Config: database.Config() + hook.config}
	c := harness.Start(t, harness.Options{ACL: true, Nodes: harness.Nodes(1, 4), Controller: controller})
	alice, bob, carol := c.User("alice"), c.User("bob"), c.User("carol")
	long := submit(alice, "-gpus", "2", "sleep", "600")
	runs(alice, long, 1)

	database.Stop()
	hook.hangs.Store(true)
	unwatched := submit(carol, "-gpus", "0.25", "sleep", "600")
	failing := submit(bob, "-gang", "-n", "2", "-gpus", "0.5", "-retries", "0", "sh", "-c", "sleep 2; [ $GANG_RANK = 0 ] || { echo lost >&2; exit 3; }")
	c.EndsAs(failing, "failed")
	c.WaitAllocs(unwatched, 1, "running")
	awaitProblem(c, "history: entries wait")
	awaitProblem(c, "webhook: entries wait")
	metrics, err := get(c, "/v1/metrics", nil)
	require.NoError(t, err)
	assert.Contains(t, string(metrics), `caravan_journal_failing{outbox="history"} 1`)
	assert.Contains(t, c.Controller().LogTail(1000), "could not send the journal's entries")
	assert.Contains(t, c.TryGangctl("doctor").Stdout, "entries wait")
	want := map[string]float64{"bob": 0.5 * taskHours(c, failing)}
	c.Collect(failing)

	c.Controller().Kill()
	c.StopJobs(unwatched)
	c.AddController(controller)
	awaitProblem(c, "history: entries wait")
	database.Start()
	hook.hangs.Store(false)
	c.StopJobs(long)
	want["alice"], want["carol"] = 2*taskHours(c, long), 0.25*taskHours(c, unwatched)

	assert.Len(t, ended(alice, long, 1).Bookings, 1)
	assert.Len(t, ended(carol, unwatched, 1).Bookings, 1)
	keptOutput(bob, ended(bob, failing, 2), 1, "lost\n")
	type bill struct {
		Lines []struct {
			User  string
			Hours float64 `json:"booked_gpu_hours"`
		}
	}
	billed := map[string]float64{}
	for _, line := range await(c, "the bill", "/v1/history/bill", url.Values{"namespace": {"default"}, "by": {"user"}}, func(bill) bool { return true }).Lines {
		billed[line.User] = line.Hours
		assert.InEpsilon(t, want[line.User], line.Hours, 0.001, line.User)
	}
	assert.Len(t, billed, len(want))
	hook.expect(c, long, "alice", "started cancelled")
	hook.expect(c, failing, "bob", "started failed")
	hook.expect(c, unwatched, "carol", "started cancelled")
	assert.Empty(t, journalProblem(c))
	c.Eventually("the backlog to leave Nomad", func() bool {
		variables, _, err := c.API.Variables().PrefixList("caravan/journal/", nil)
		return err == nil && !slices.ContainsFunc(variables, func(v *api.VariableMetadata) bool { return v.Path != "caravan/journal/cursor" })
	})
}

// taskHours adds up the times of a job's main tasks, as Nomad has them once all have ended.
func taskHours(c *harness.Cluster, job string) float64 {
	c.Eventually("the members of "+job+" to end", func() bool { return len(c.LiveAllocs(job)) == 0 })
	var sum time.Duration
	for _, alloc := range c.Allocs(job) {
		sum += alloc.TaskStates["main"].FinishedAt.Sub(alloc.TaskStates["main"].StartedAt)
	}
	return sum.Hours()
}

// The first controller has nowhere to write, and the second a damaged file. Both have a policy without read-logs.
func TestNoDiskThenADamagedFile(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{ACL: true, Nodes: harness.Nodes(1, 1), NoController: true})
	policy, err := os.ReadFile(harness.Example("config/controller-policy.hcl"))
	require.NoError(t, err)
	token := "NOMAD_TOKEN=" + c.Token("controller", strings.ReplaceAll(string(policy), `"read-logs", `, ""))
	damaged := c.WriteFile("history.db", strings.Repeat("no database ", 1000))

	first := c.AddController(harness.ControllerSpec{Env: []string{token, "CARAVAN_DATA_DIR=", "NOMAD_ALLOC_DIR=" + damaged}})
	alice := c.User("alice")
	earlier, running := submit(alice, "-gpus", "0.5", "true"), submit(alice, "-gpus", "0.5", "sleep", "600")
	c.EndsAs(earlier, "succeeded")
	c.WaitAllocs(running, 1, "running")
	assert.Contains(t, first.LogTail(1000), "no history is kept")
	assert.Empty(t, journalProblem(c))
	harness.Stop(first)

	c.AddController(harness.ControllerSpec{Env: []string{token, "CARAVAN_DATA_DIR=" + filepath.Dir(damaged)}})
	awaitProblem(c, "history: entries wait")
	failing := submit(alice, "-retries", "0", "false")
	c.EndsAs(failing, "failed")
	awaitProblem(c, "give the controller's token read-logs")
	c.StopJobs(running)
	c.EndsAs(running, "cancelled")
	held := taskHours(c, running)
	c.Collect(earlier, running, failing)

	require.NoError(t, os.Remove(damaged))
	for id, state := range map[string]string{earlier: "succeeded", running: "cancelled", failing: "failed"} {
		got := ended(alice, id, 1)
		assert.Equal(t, []any{"alice", state, 1}, []any{got.User, got.State, len(got.Bookings)})
	}
	booking := ended(alice, running, 1).Bookings[0]
	assert.InEpsilon(t, held, booking.Until.Sub(booking.From).Hours(), 0.001)
}
