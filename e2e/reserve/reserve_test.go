// Package reserve_test shows advance reservations, singletons and member-for-member dependencies on real agents.
package reserve_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestReservationsAndDependencies(t *testing.T) {
	t.Parallel()
	// Each test of a reservation keeps to the node with its GPU model.
	c := harness.Start(t, harness.Options{ACL: true, Nodes: []harness.NodeSpec{
		{GPUs: 2, GPUModel: "NVIDIA H100 80GB HBM3"}, {GPUs: 2, GPUModel: "NVIDIA A100-SXM4-80GB"},
	}})
	c.Together(map[string]harness.Subtest{
		"maintenance":  testMaintenance,
		"users' GPUs":  testGPUsOfUsers,
		"singleton":    testSingleton,
		"after member": testAfterMember,
	})
	c.Run("failover", testFailover)
}

// reservation is what `gangctl reserve list -json` promises to print of one.
type reservation struct {
	Name         string           `json:"name"`
	Active       bool             `json:"active"`
	NextStart    time.Time        `json:"next_start"`
	Picked       map[string][]int `json:"picked"`
	JobsInTheWay []string         `json:"jobs_in_the_way"`
	CreatedBy    string           `json:"created_by"`
}

func create(c *harness.Cluster, args string) (made reservation) {
	c.T().Helper()
	require.NoError(c.T(), json.Unmarshal([]byte(c.Gangctl(strings.Fields("reserve create -json "+args)...)), &made))
	return made
}

func refused(c *harness.Cluster, args, cause string) {
	c.T().Helper()
	result := c.TryGangctl(strings.Fields(args)...)
	assert.NotZero(c.T(), result.Code, args)
	assert.Contains(c.T(), result.Stderr, cause, args)
}

// submit runs a shell script, and returns the job's ID.
func submit(c *harness.Cluster, flags, script string) string {
	c.T().Helper()
	return strings.TrimSpace(c.Gangctl(append(strings.Fields("submit -memory 32M "+flags), "--", "sh", "-c", script)...))
}

const savesOnSignal = `trap 'echo saved; exit 0' USR1; echo ready; while :; do sleep 0.2; done`

func testMaintenance(t *testing.T, c *harness.Cluster) {
	const onNode = "-gpus 1 -gpu-model H100 "
	alice, olga := c.User("alice"), c.UserWithRules("olga", `operator { policy = "write" }`)
	running := submit(alice, onNode+"-checkpoint SIGUSR1@20s", savesOnSignal)
	alloc := c.WaitState(running, "running").Members[0].AllocID
	c.WaitStdout(alloc, "main", "ready")

	refused(alice, "reserve create mine -nodes node-1 -users alice -duration 1h", `operator = "write"`)
	refused(olga, "reserve create typo -nodes nod-1 -maintenance -duration 1h", `the nearest is "node-1"`)
	// It has only GPUs, so that the other tests' jobs may use the node.
	assert.Equal(t, "olga", create(olga, "later -nodes node-1 -gpus 2 -maintenance -start +1h -duration 1h -at-start requeue").CreatedBy)
	refused(olga, "reserve create twice -nodes node-1 -maintenance -start +90m -duration 1h", `overlaps the reservation "later" on node "node-1"`)
	refused(alice, "reserve delete later", `operator = "write"`)
	assert.Contains(t, alice.Gangctl("reserve", "list", "-json"), running, "it is in the way")
	assert.Contains(t, strings.Join(c.Status(running).Warnings, "\n"), "will be requeued")

	long := submit(alice, onNode+"-walltime 2h", "true")
	c.WaitReason(long, "queued", `the reservation "later" has 2 GPUs`)
	short := submit(alice, onNode+"-walltime 10m", "sleep 600")
	c.WaitState(short, "running")
	refused(alice, "update -walltime 3h "+short, `would then run in the reservation "later"`)
	alice.Gangctl("cancel", short)

	create(c, "soon -nodes node-1 -gpus 2 -maintenance -start +2s -duration 30m -at-start requeue")
	c.WaitStdout(alloc, "main", "saved")
	assert.Zero(t, c.WaitReason(running, "queued", `the reservation "soon" has 2 GPUs`).Restarts)
	assert.Empty(t, c.Allocs(long))

	olga.Gangctl("reserve", "delete", "soon", "later")
	c.WaitAttempt(running, 2)
	c.EndsAs(long, "succeeded")
	alice.Gangctl("cancel", running)
}

func testGPUsOfUsers(t *testing.T, c *harness.Cluster) {
	const onNode = "-gpus 1 -gpu-model A100"
	carol, dave := c.User("carol"), c.User("dave")
	daves := []string{submit(dave, onNode, "sleep 600"), submit(dave, onNode, "sleep 600")}
	for _, id := range daves {
		c.WaitState(id, "running")
	}
	refused(c, "reserve create greedy -gpus 3 -gpu-model A100 -users carol -duration 1h", "only 2 in service")
	made := create(c, "course -gpus 1 -gpu-model A100 -users carol -start +2s -duration 1h -at-start stop")
	require.Len(t, made.JobsInTheWay, 1)
	assert.Len(t, made.Picked["node-2"], 1)
	stopped := strings.TrimPrefix(made.JobsInTheWay[0], "default/")
	assert.Contains(t, c.EndsAs(stopped, "cancelled").Reason, `stopped for the reservation "course"`)

	next := submit(dave, onNode, "true")
	c.WaitReason(next, "queued", `the reservation "course" has 1 GPU`)
	c.EndsAs(submit(carol, onNode, "true"), "succeeded")
	assert.Empty(t, c.Allocs(next))

	c.Gangctl("reserve", "delete", "course")
	c.EndsAs(next, "succeeded")
	c.StopJobs(daves...)
}

func testFailover(t *testing.T, c *harness.Cluster) {
	weekly := create(c, "weekly -nodes all -maintenance -start +3h -duration 1h -weekly -zone Europe/Berlin -drain 1h")
	made := create(c, "brief -nodes all -maintenance -duration 12s")
	require.True(t, made.Active)
	c.AddController(harness.ControllerSpec{})
	harness.Stop(c.Controller())

	// No job starts until the end, when the new leader wakes by itself.
	id := submit(c, "", "true")
	c.EndsAs(id, "succeeded")
	assert.False(t, time.Unix(0, c.Allocs(id)[0].CreateTime).Before(made.NextStart.Add(12*time.Second)))
	var list []reservation
	require.NoError(t, json.Unmarshal([]byte(c.Gangctl("reserve", "list", "-json")), &list))
	require.Len(t, list, 1)
	assert.True(t, list[0].NextStart.Equal(weekly.NextStart))
	assert.Regexp(t, `weekly +upcoming .* CES?T +weekly in Europe/Berlin +maintenance +leave +1h0m0s +0 +all nodes`, c.Gangctl("reserve"))
	c.WaitReason(submit(c, "-walltime 4h", "true"), "queued", `2 in the reservation "weekly"`)
}

// gates returns a folder that tasks can see with the flag, and a function that makes a file in it.
func gates(t *testing.T) (dir, flag string, open func(name string)) {
	dir = harness.TempDir(t)
	return dir, " -unveil r:" + dir + " ", func(name string) { require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o644)) }
}

func testSingleton(t *testing.T, c *harness.Cluster) {
	erin, frank := c.User("erin"), c.User("frank")
	first := submit(erin, "-name nightly", "sleep 600")
	second := submit(erin, "-name nightly -singleton", "sleep 600")
	third := submit(erin, "-name nightly -singleton -n 2", "true")
	c.EndsAs(submit(frank, "-name nightly -singleton", "true"), "succeeded")
	c.WaitReason(second, "queued", first+`" to end, which has its name and its owner`)

	erin.Gangctl("cancel", first)
	c.WaitState(second, "running")
	c.WaitReason(third, "queued", second+`" to end`)
	erin.Gangctl("cancel", second)
	c.EndsAs(third, "succeeded")
}

func testAfterMember(t *testing.T, c *harness.Cluster) {
	dir, unveil, open := gates(t)
	// Member 3 succeeds, 4 fails, and 5 takes its time.
	prepare := submit(c, "-name prepare -array 3-5 -retries 0"+unveil,
		`case $GANG_INDEX in 4) exit 1;; 5) until [ -e `+dir+`/go ]; do sleep 0.2; done;; esac`)
	train := submit(c, "-array 3-5 -after-member prepare", "true")
	c.WaitReason(train, "running", `1 have succeeded and 1 have failed; 1 wait for the members with their indexes of job "`+prepare)

	open("go")
	status := c.EndsAs(train, "failed")
	assert.Contains(t, status.Reason, "1 of 3 members failed; the first was rank 4 (a dependency can never be met")
	assert.Len(t, status.Members, 2)
	refused(c, "submit -after-member prepare true", "is for arrays")
}
