package owners_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// untilFile returns a script that waits, and the function that lets it go on.
func untilFile(t *testing.T) (script string, release func()) {
	path := harness.TempDir(t) + "/go"
	return fmt.Sprintf("until test -e %s; do sleep 0.2; done", path), func() { require.NoError(t, os.WriteFile(path, nil, 0o644)) }
}

func testPausedGang(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	script, release := untilFile(t)
	run(alice, job{id: "first", script: script, count: 2, meta: `gang_max_restarts = "0"`})
	run(alice, job{id: "dependent", script: "true", meta: `gang_after_success = "first"`})
	submitted := waitRunning(c, "first", 1, 2).Submitted
	alice.Gangctl("pause", "first")
	waitIdle(c, "first")
	c.WaitReason("first", "queued", "it was paused by alice, and 0 of 2 members start")
	c.WaitReason("dependent", "queued", "first")
	assert.Contains(t, alice.TryGangctl("plan", c.WriteFile("first.nomad.hcl", job{id: "first", script: "true"}.String())).Stdout, "paused by alice")

	release()
	alice.Gangctl("resume", "first")
	assert.Equal(t, submitted, decode(c, c.EndsAs("first", "succeeded")).Submitted)
	c.EndsAs("dependent", "succeeded")
}

// The node has one GPU, which only this test uses.
func testPlaceInLine(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	submit := func(name string) {
		alice.Gangctl("submit", "-name", name, "-gpus", "1", "-memory", "32", "sleep", "600")
	}
	submit("blocker")
	alice.WaitState("blocker", "running")
	submit("older")
	alice.Gangctl("pause", "older")
	submit("younger")
	alice.Gangctl("resume", "older")
	alice.Gangctl("cancel", "blocker")
	alice.WaitState("older", "running")
	assert.Equal(t, "queued", alice.Status("younger").State)
	alice.Gangctl("cancel", "younger", "older")
}

func testArray(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	script, release := untilFile(t)
	run(alice, job{
		id: "array", count: 4, script: "test $GANG_INDEX = 4 && exit 0; " + script + "; exit $((GANG_INDEX % 30))",
		meta: independent + "gang_array = \"4,17,23-30:7\"\ngang_max_restarts = \"0\"\ngang_max_parallel = \"2\"",
	})
	c.WaitReason("array", "running", "2 of 4 members run, 1 wait, 1 have succeeded")
	members := waitRunning(c, "array", 1, 2).derivedJobs()
	alice.Gangctl("requeue", "array")
	for _, id := range members[1:] {
		waitRunning(c, id, 2, 1)
	}
	alice.Gangctl("requeue", members[1])
	waitRunning(c, members[1], 3, 1)
	assert.Equal(t, 2, c.Status(members[2]).Attempt)
	assert.Contains(t, refusal(alice, "pause", members[1]), "is a part of array: pause that")

	alice.Gangctl("pause", "array")
	waitIdle(c, members...)
	c.WaitReason("array", "queued", "paused by alice, and 0 of 3 members start until it is resumed; 1 have succeeded")
	release()
	alice.Gangctl("resume", "array")
	assert.Equal(t, []failedMember{{17, 17}, {23, 23}}, decode(c, c.EndsAs("array", "failed")).Failed)
	assert.Len(t, c.Allocs(members[0]), 1, "a member that has finished never runs again")
}

func testService(t *testing.T, c *harness.Cluster) {
	alice, bob := c.User("alice"), c.User("bob")
	service := job{id: "service", script: sleep, service: true, meta: independent, blocks: "update {\nmin_healthy_time = \"1s\"\n}"}
	run(alice, service)
	replicas := waitRunning(c, "service", 1, 1).derivedJobs()
	bob.Gangctl("requeue", "id:service")
	waitRunning(c, "service", 2, 1)
	bob.Gangctl("pause", "id:service")
	waitIdle(c, replicas...)
	bob.Gangctl("resume", "id:service")
	assert.Equal(t, "alice", waitRunning(c, "service", 3, 1).User)

	service.script += "0"
	run(bob, service)
	replaced := waitRunning(c, "service", 1, 1)
	assert.Equal(t, []string{"bob", "bob", "alice"}, []string{replaced.User, statusOf(c, replaced.derivedJobs()[0]).User, statusOf(c, replicas[0]).User})
	assert.Equal(t, []string{"bob requeue", "bob pause", "bob resume", "bob submit"}, replaced.changes())
	c.StopJobs("service")
}

func testRefusals(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	run(alice, job{id: "ended", script: "true"})
	run(alice, job{id: "waiting", script: "true", count: 2, blocks: `datacenters = ["nowhere"]`})
	alice.Direct().Submit(job{id: "invalid", script: "true", meta: independent + `gang_array = "0-999999999"`}.String())
	c.EndsAs("ended", "succeeded")
	c.WaitReason("invalid", "invalid", "give at most 50000 indexes")
	for _, command := range []string{"pause", "resume", "requeue"} {
		assert.Contains(t, refusal(alice, command, "ended"), "job ended has ended")
	}
	assert.Contains(t, refusal(alice, "pause", "invalid"), "is invalid")
	assert.Contains(t, refusal(alice, "requeue", "waiting"), "isn't running")
	for _, command := range []string{"resume", "pause", "pause"} {
		alice.Gangctl(command, "waiting")
	}
	assert.Contains(t, refusal(alice, "requeue", "waiting"), "is paused: resume it")

	alice.Gangctl("cancel", "waiting", "invalid")
	assert.Equal(t, []string{"alice pause", "alice cancel"}, decode(c, c.EndsAs("waiting", "cancelled")).changes())
	assert.Equal(t, "the job was stopped by alice", c.EndsAs("invalid", "cancelled").Reason)
}
