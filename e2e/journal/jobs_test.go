package journal_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestEveryKindOfJob(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t)
	c := harness.Start(t, harness.Options{
		ACL: true, Nodes: harness.Nodes(1, 2), Controller: harness.ControllerSpec{Config: hook.config + `preemption { min_run_time = "0s" }`},
	})
	c.Together(map[string]harness.Subtest{
		"a gang that fails":        hook.testFailedGang,
		"an array":                 hook.testArray,
		"out of time":              hook.testWalltime,
		"requeued, paused, purged": hook.testInterruptions,
		"never started":            hook.testNeverStarted,
		"a service":                hook.testService,
		"dispatched and periodic":  hook.testLaunches,
	})
	c.Run("preempted", hook.testPreemption)
	assert.Empty(t, journalProblem(c))
}

func (r *receiver) testFailedGang(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	command := []string{"sh", "-c", `[ ${GANG_RANK} = 0 ] && exec sleep 600; seq 5000; echo 'out of luck' >&2; exit 7`, "e\u0301"}
	id := submit(alice, append([]string{"-gang", "-n", "2", "-gpus", "0.1", "-retries", "1", "-env", "KEY=${hidden}"}, command...)...)
	got := ended(alice, id, 4)
	assert.Equal(t, []any{"alice", "default", "failed", 7, command}, []any{got.User, got.Queue, got.State, got.ExitCode, got.Command})
	for i, b := range got.Bookings {
		assert.Equal(t, []any{1 + i/2, "node-1", "failure", 100}, []any{b.Attempt, b.Node, b.Cause, b.GPUs[0].Milli})
		assert.Contains(t, b.GPUs[0].Model, "H100")
		assert.Equal(t, b.Rank == 1, b.ExitCode != nil && *b.ExitCode == 7)
	}
	for _, kept := range keptOutput(alice, got, 2, "out of luck\n") {
		assert.Equal(t, []int{1, 8 << 10}, []int{kept.Rank, len(kept.Stdout)})
		assert.True(t, strings.HasSuffix(string(kept.Stdout), "4999\n5000\n"))
	}
	jobspec, err := get(alice, "/v1/history/jobspec", ofJob(id))
	require.NoError(t, err)
	assert.Contains(t, string(jobspec), "${meta.gang_admitted}", "the jobspec has its hold")
	checkAsTheManualDoes(c, r.expect(c, id, "alice", "started requeued:failure started failed"))
}

func (r *receiver) testArray(t *testing.T, c *harness.Cluster) {
	bob := c.User("bob")
	script := c.WriteFile("sweep.sh", "#!/bin/sh\n[ $GANG_INDEX = 4 ] || exit $GANG_INDEX\n")
	id := submit(bob, "-array", "4,17,23", "-gpus", "0.1", "-retries", "0", "-script", script, "fast")
	got := ended(bob, id, 3)
	assert.Equal(t, []any{"bob", "failed", "17,23", []string{"sweep.sh", "fast"}}, []any{got.User, got.State, got.FailedIndexes, got.Command})
	assert.JSONEq(t, `[{"index": 17, "exit_code": 17}, {"index": 23, "exit_code": 23}]`, string(got.FailedMembers))
	for _, b := range got.Bookings {
		assert.Equal(t, "bob", ended(bob, b.Job, 1).User)
		assert.Equal(t, map[int]int{0: 4, 17: 17, 23: 23}[*b.ExitCode], b.Rank)
		assert.Equal(t, id, r.expect(c, b.Job, "bob", map[bool]string{true: "started succeeded", false: "started failed"}[*b.ExitCode == 0]).Parent)
	}
	assert.Equal(t, "17,23", r.expect(c, id, "bob", "started failed").FailedIndexes)
}

func (r *receiver) testWalltime(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	id := submit(alice, "-walltime", "15s", "sh", "-c", "echo still waiting >&2; exec sleep 600")
	got := ended(alice, id, 1)
	assert.Contains(t, got.Reason, "walltime")
	keptOutput(alice, got, 1, "still waiting\n")
	r.expect(c, id, "alice", "started failed")
}

func (r *receiver) testInterruptions(t *testing.T, c *harness.Cluster) {
	carol := c.User("carol")
	id := submit(carol, "-gpus", "0.1", "sleep", "600")
	runs(carol, id, 1)
	carol.Gangctl("requeue", id)
	runs(carol, id, 2)
	carol.Gangctl("pause", id)
	c.WaitState(id, "queued")
	carol.Gangctl("resume", id)
	runs(carol, id, 3)
	carol.Nomad("job", "stop", "-purge", "-detach", id)
	got := ended(carol, id, 3)
	assert.Equal(t, []string{"requeued", "paused", "cancelled"}, got.causes())
	assert.Contains(t, got.Reason, "purged")
	r.expect(c, id, "carol", "started requeued:requeued started requeued:paused started cancelled")
}

func (r *receiver) testNeverStarted(t *testing.T, c *harness.Cluster) {
	bob := c.User("bob")
	cancelled, purged := submit(bob, "-gpus", "4", "true"), submit(bob, "-gpus", "4", "true")
	c.WaitState(purged, "queued")
	bob.Gangctl("cancel", cancelled)
	bob.Nomad("job", "stop", "-purge", "-detach", purged)
	for id, reason := range map[string]string{cancelled: "the job was stopped by bob", purged: "the job was purged"} {
		got := ended(bob, id, 0)
		assert.Equal(t, []any{"bob", "cancelled", reason, 0}, []any{got.User, got.State, got.Reason, len(got.Bookings)})
		r.expect(c, id, "bob", "cancelled")
	}
}

// jobspec takes an ID, lines for the job, and the time to sleep.
const jobspec = `job %q {
  %s
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  group "g" {
    task "main" {
      driver = "caravan"
      config {
        command = "/bin/sleep"
        args    = ["%d"]
      }
      resources {
        memory = 64
        device "nvidia/milligpu" { count = 100 }
      }
    }
  }
}`

func (r *receiver) testService(t *testing.T, c *harness.Cluster) {
	carol := c.User("carol")
	carol.Gangctl("run", "-detach", c.WriteFile("served.hcl", fmt.Sprintf(jobspec, "served", `meta { gang_mode = "independent" }`, 600)))
	runs(carol, "served", 1)
	carol.Gangctl("cancel", "served")
	got := ended(carol, "served", 1)
	assert.Equal(t, []any{"carol", []string{"/bin/sleep", "600"}, []string{"cancelled"}}, []any{got.User, got.Command, got.causes()})
	r.expect(c, "served", "carol", "started cancelled")
}

func (r *receiver) testLaunches(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	// The controller learns the name of a token from its first use of gangctl.
	submit(alice, "true")
	alice.Submit(fmt.Sprintf(jobspec, "asked", "type = \"batch\"\nparameterized {}", 1))
	alice.Submit(fmt.Sprintf(jobspec, "yearly", "type = \"batch\"\nperiodic { crons = [\"0 0 29 2 *\"] }", 1))
	dispatched := regexp.MustCompile(`asked/dispatch-\S+`).FindString(alice.Nomad("job", "dispatch", "-detach", "asked"))
	evaluation, _, err := c.API.Jobs().PeriodicForce("yearly", nil)
	require.NoError(t, err)
	forced, _, err := c.API.Evaluations().Info(evaluation, nil)
	require.NoError(t, err)
	for _, id := range []string{dispatched, forced.JobID} {
		got := ended(alice, id, 1)
		assert.Equal(t, []any{"alice", "succeeded", []string{"succeeded"}}, []any{got.User, got.State, got.causes()}, id)
		r.expect(c, id, "alice", "started succeeded")
	}
}

func (r *receiver) testPreemption(t *testing.T, c *harness.Cluster) {
	alice, bob := c.User("alice"), c.User("bob")
	low := submit(alice, "-gpus", "2", "-priority", "10", "sh", "-c", `[ $GANG_ATTEMPT = 2 ] || exec sleep 600`)
	runs(alice, low, 1)
	high := submit(bob, "-gpus", "2", "-priority", "90", "true")
	assert.Equal(t, []string{"preempted", "succeeded"}, ended(alice, low, 2).causes())
	r.expect(c, low, "alice", "started preempted:preempted started succeeded")
	r.expect(c, high, "bob", "started succeeded")
}
