package tickets_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const get, post = http.MethodGet, http.MethodPost

func TestWithACLs(t *testing.T) {
	t.Parallel()
	hook := newReceiver(t)
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(2, 0), ACL: true, Controller: harness.ControllerSpec{Config: hook.config()}})
	// Where callers without a token may read, a token that Nomad took for none would pass its checks.
	_, err := c.API.ACLPolicies().Upsert(&api.ACLPolicy{Name: "anonymous", Rules: `namespace "default" { capabilities = ["read-job"] }`}, nil)
	require.NoError(t, err)

	c.Run("concurrent tickets", testConcurrentTickets)
	c.Together(map[string]harness.Subtest{
		"keys": testKeys, "own job": testOwnJob, "arrays": testArrays, "workloads submit": testWorkloadsSubmit, "waits": testWaits, "ends": hook.testEnds,
		"signals": testSignals,
	})
	c.Run("whole nodes", testWholeNodes)
	c.Run("failover", testFailover)
}

func testConcurrentTickets(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	assert.Equal(t, http.StatusForbidden, statusOfCall(c.User("reader", "read-job", "list-jobs"), post, "/v1/slurm/ticket"))
	for _, count := range []string{"0", "50002", "many"} {
		assert.Equal(t, http.StatusBadRequest, statusOfCall(alice, post, "/v1/slurm/ticket?count="+count))
	}
	ids := make([]int64, 150)
	var submitters sync.WaitGroup
	for i := range ids {
		submitters.Go(func() { ids[i] = takeTicket(alice, 1).ID })
	}
	submitters.Wait()
	slices.Sort(ids)
	for i, id := range ids {
		require.EqualValues(t, i+1, id)
	}
	register(alice, newJob("151", 1, "").SetMeta("gang_paused", "true"))
	c.Status("151")
	assert.EqualValues(t, 152, takeTicket(alice, 1).ID, "a jobspec has the next number as its ID")
}

func testKeys(t *testing.T, c *harness.Cluster) {
	dir, alice, bob := harness.TempDir(t), c.User("alice"), c.User("bob")
	first, second := takeTicket(alice, 1), takeTicket(alice, 1)
	require.NotEqual(t, first.Key, second.Key)
	register(alice, newSlurmJob(first, 2, dir))
	// This is a copy of the first under another ID.
	copied := newSlurmJob(first, 1, dir)
	copied.ID = new(second.job())
	register(alice, copied)
	register(alice, newJob("ordinary", 1, dir))

	members, other := asMembers(c, first.job(), 1, 2, dir), asMembers(c, second.job(), 1, 1, dir)[0]
	assert.Equal(t, first.Key, keyOf(members[0]))
	assert.Equal(t, first.Key, keyOf(members[1]))
	assert.Equal(t, second.Key, keyOf(other))
	for name, caller := range map[string]*harness.Cluster{
		"a reader": c.User("reader", "read-job", "list-jobs"), "the owner": alice, "an operator": c, "nobody": c.WithEnv("NOMAD_TOKEN="),
		"another kind of job": asMembers(c, "ordinary", 1, 1, dir)[0], "a false signature": withClaimsOf(members[0], other),
	} {
		assert.Equal(t, http.StatusForbidden, statusOfCall(caller, post, "/v1/slurm/key?id="+first.job()), name)
	}

	reader := c.UserWithRules("reader", `namespace "default" { policy = "read" }`)
	c.Nomad("var", "get", "caravan/slurm/secret")
	assert.Empty(t, reader.TryNomad("var", "get", "caravan/slurm/secret").Stdout)
	trusted := c.UserWithRules("trusted", `namespace "default" {
		policy = "read"
		variables {
			path "caravan/*" { capabilities = ["read", "list"] }
			path "caravan/slurm/*" { capabilities = ["deny"] }
		}
	}`)
	trusted.Nomad("var", "get", "caravan/leader")
	assert.Empty(t, trusted.TryNomad("var", "get", "caravan/slurm/secret").Stdout, "the policy that the manual advises")

	register(bob, newSlurmJob(second, 1, dir))
	assert.NotEqual(t, second.Key, keyOf(asMembers(c, second.job(), 2, 1, dir)[0]), "another user's jobspec under its ID")
	assert.Equal(t, http.StatusForbidden, statusOfCall(other, post, "/v1/slurm/key"), "a member that has ended")
	c.Gangctl("cancel", "id:"+first.job(), "id:"+second.job(), "id:ordinary")
	assert.Contains(t, alice.TryGangctl("rerun", first.job()).Stderr, "submit it again with sbatch")
}

func testOwnJob(t *testing.T, c *harness.Cluster) {
	dir, alice := harness.TempDir(t), c.User("alice")
	own, neighbour := takeTicket(alice, 1), takeTicket(alice, 1)
	register(alice, newSlurmJob(own, 1, dir))
	register(alice, newSlurmJob(neighbour, 1, dir).SetMeta("gang_paused", "true"))
	register(alice, newJob("no-slurm", 1, dir))
	member, ordinary := asMembers(c, own.job(), 1, 1, dir)[0], asMembers(c, "no-slurm", 1, 1, dir)[0]

	for _, route := range []string{"GET job", "GET job/progress", "GET history/job", "POST job/cancel", "POST job/pause", "POST job/resume", "POST job/requeue", "POST slurm/signal"} {
		method, path, _ := strings.Cut(route, " ")
		assert.Equal(t, http.StatusForbidden, statusOfCall(member, method, "/v1/"+path+"?id="+neighbour.job()), route)
		assert.Equal(t, http.StatusForbidden, statusOfCall(member, method, "/v1/"+path+"?namespace=other&id="+own.job()), route)
		assert.Equal(t, http.StatusForbidden, statusOfCall(ordinary, method, "/v1/"+path+"?id=no-slurm"), route)
		if method == get {
			assert.Equal(t, http.StatusOK, statusOfCall(member, get, "/v1/"+path+"?id="+own.job()), route)
		}
	}
	for _, route := range []string{"GET jobs", "GET history", "POST slurm/ticket", "POST reservations"} {
		method, path, _ := strings.Cut(route, " ")
		assert.Equal(t, http.StatusForbidden, statusOfCall(member, method, "/v1/"+path), route)
	}
	assert.Contains(t, member.TryGangctl("update", "-walltime", "1h", neighbour.job()).Stderr, "permission denied")
	assert.Contains(t, member.TryGangctl("update", "-walltime", "3h", own.job()).Stderr, `operator = "write"`, "the queue's longest is 2 hours")

	member.Gangctl("update", "-walltime", "1h", own.job())
	member.Gangctl("requeue", own.job())
	asMembers(c, own.job(), 2, 1, dir)[0].Gangctl("cancel", own.job())
	assert.Equal(t, "[{alice update} {alice requeue} {alice cancel}]", fmt.Sprint(factsOf(c, c.EndsAs(own.job(), "cancelled")).Changes))
	c.Gangctl("cancel", "id:no-slurm")
}

func testArrays(t *testing.T, c *harness.Cluster) {
	dir, alice := harness.TempDir(t), c.User("alice")
	array := takeTicket(alice, 3)
	register(alice, newSlurmJob(array, 2, dir).SetMeta("gang_mode", "independent"))
	tasks := asMembers(c, array.job(), 1, 2, dir)
	assert.Equal(t, array.Key, keyOf(tasks[0]))
	assert.Equal(t, array.Key, keyOf(tasks[1]))
	assert.True(t, ask[facts](tasks[1], post, "/v1/job/pause?id="+array.job()).Paused)
	c.Gangctl("cancel", "id:"+array.job())
}

func testWorkloadsSubmit(t *testing.T, c *harness.Cluster) {
	dir, alice := harness.TempDir(t), c.User("alice")
	parent := takeTicket(alice, 1)
	allowSubmitting(c, parent.job())
	allowSubmitting(c, "pipeline")
	register(alice, newSlurmJob(parent, 1, dir))
	register(alice, newJob("pipeline", 1, dir))
	member, pipeline := asMembers(c, parent.job(), 1, 1, dir)[0], asMembers(c, "pipeline", 1, 1, dir)[0]
	defer c.Gangctl("cancel", "id:"+parent.job(), "id:pipeline")
	sbatch := func(submitter *harness.Cluster, args ...string) string {
		args = append([]string{"slurm", "sbatch", "--parsable", "--mem=64M", "--chdir", dir, "--wrap", "true"}, args...)
		return strings.TrimSpace(submitter.Gangctl(args...))
	}
	child, held, others := sbatch(member), sbatch(member, "--hold"), sbatch(pipeline)
	assert.Equal(t, "alice", factsOf(c, c.EndsAs(child, "succeeded")).User)
	assert.Equal(t, "workload:pipeline", factsOf(c, c.EndsAs(others, "succeeded")).User)

	assert.Equal(t, "alice", factsOf(c, c.Status(held)).User)
	stored, _, err := c.API.Jobs().Info(held, nil)
	require.NoError(t, err)
	stored.TaskGroups[0].Tasks[0].Env["BASH_ENV"] = "/tmp/other"
	register(pipeline, stored)
	assert.Empty(t, factsOf(c, c.Status(held)).User, "the claim is copied, and the code is changed")
}

func testWholeNodes(t *testing.T, c *harness.Cluster) {
	system := newJob("system", 1, harness.TempDir(t))
	system.Type, system.Constraints, system.TaskGroups[0].Tasks[0].Driver = new(api.JobTypeSystem), nil, "raw_exec"
	system.TaskGroups[0].Tasks[0].Resources = &api.Resources{CPU: new(640), MemoryMB: new(100)}
	register(c, system)
	type cluster struct {
		Kinds []struct {
			Nodes, CPUs int
			MHz         int `json:"mhz_per_cpu"`
			Memory      int `json:"memory_mib"`
		} `json:"node_kinds"`
	}
	reader := c.User("reader", "read-job")
	c.Eventually("the system job to count on both nodes", func() bool {
		return fmt.Sprint(ask[cluster](reader, get, "/v1/slurm/cluster")) == "{[{2 32 3980 524188}]}"
	})
	assert.Equal(t, http.StatusForbidden, statusOfCall(c.User("stranger", "list-jobs"), get, "/v1/slurm/cluster"))

	whole := newJob("whole", 2, "").SetMeta("gang_exclusive", "true")
	whole.TaskGroups[0].Tasks[0].Config = map[string]any{"command": "true"}
	whole.TaskGroups[0].Tasks[0].Resources = &api.Resources{CPU: new(32 * 3980), MemoryMB: new(524188)}
	register(c, whole)
	c.EndsAs("whole", "succeeded")
}

func testFailover(t *testing.T, c *harness.Cluster) {
	dir, alice := harness.TempDir(t), c.User("alice")
	leader, standby := c.Controller(), c.AddController(harness.ControllerSpec{})
	var before ticket
	c.Eventually("a ticket to name both controllers", func() bool {
		before = takeTicket(alice, 1)
		return slices.Equal(before.Controllers, []string{leader.Address, standby.Address})
	})
	register(alice, newSlurmJob(before, 1, dir))
	member := asMembers(c, before.job(), 1, 1, dir)[0].WithEnv("CARAVAN_ADDR=" + strings.Join(before.Controllers, ","))
	stillPaused, resumed := submit(c, "-paused", "true"), submit(c, "-paused", "-begin", "+1h", "true")
	c.Gangctl("resume", resumed)

	harness.Stop(leader)
	c.Eventually("the standby to lead", func() bool { return statusOfCall(alice, get, "/v1/slurm/cluster") == http.StatusOK })
	assert.Greater(t, takeTicket(alice, 1).ID, before.ID)
	assert.Equal(t, before.Key, keyOf(member))
	assert.Equal(t, "running", member.Status(before.job()).State)
	assert.Equal(t, "paused", factsOf(c, c.Status(stillPaused)).WaitCause)
	assert.Equal(t, "begin", factsOf(c, c.Status(resumed)).WaitCause)
}
