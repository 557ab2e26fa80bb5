package owners_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestOwnersAndTheirRequests(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{ACL: true, Proxy: true, Nodes: harness.Nodes(1, 1)})
	c.Together(map[string]harness.Subtest{
		"each way in":             testEachWayIn,
		"a token's first use":     testFirstUseOfAToken,
		"a takeover":              testTakeover,
		"launches":                testLaunches,
		"changes by another user": testChanges,
		"rights":                  testRights,
		"a paused gang":           testPausedGang,
		"a place in line":         testPlaceInLine,
		"an array":                testArray,
		"a service":               testService,
		"refusals":                testRefusals,
	})
	// Nomad itself replaces these members, and may give a new one the port of the one that still stops. It places
	// nothing on the node until that has ended, which would cost the other subtests' jobs an attempt.
	c.Run("imitations", testImitations)
	c.Run("a failover", testFailover)
}

func testEachWayIn(t *testing.T, c *harness.Cluster) {
	// This claims a login name, which counts only without ACLs.
	const claim = "constraint {\nattribute = \"caravan-login:bob\"\noperator = \"is_set\"\n}"
	named, unseen := c.User("ann"), c.User("ann")
	run(named, job{id: "by-gangctl", script: "true", blocks: claim})
	c.User("ann").Submit(job{id: "by-proxy", script: "true", blocks: claim}.String())
	named.Direct().Submit(job{id: "by-known-token", script: "true"}.String())
	unseen.Direct().Submit(job{id: "by-unseen-token", script: "true", blocks: claim}.String())
	for id, owner := range map[string]string{"by-gangctl": "ann", "by-proxy": "ann", "by-known-token": "ann", "by-unseen-token": accessorOf(unseen)} {
		s := decode(c, c.EndsAs(id, "succeeded"))
		assert.Equal(t, owner, s.User, id)
		assert.False(t, s.Unverified, id)
	}
	unseen.Gangctl("status", "-mine")
	assert.Equal(t, "ann", statusOf(c, "by-unseen-token").User)
}

func testFirstUseOfAToken(t *testing.T, c *harness.Cluster) {
	dave := c.User("dave")
	dave.Direct().Submit(job{id: "daves", script: sleep}.String())
	waitRunning(c, "daves", 1, 1)
	assert.Equal(t, "daves is cancelled\n", dave.Gangctl("cancel", "-mine"))
}

func testTakeover(t *testing.T, c *harness.Cluster) {
	alice, bob := c.User("alice"), c.User("bob")
	file := func(script string) string {
		return c.WriteFile("taken.nomad.hcl", job{id: "taken", script: script}.String())
	}
	run(alice, job{id: "taken", script: sleep})
	waitRunning(c, "taken", 1, 1)
	const warning = "taken is the ID of a job of %s's"
	assert.NotContains(t, fmt.Sprint(alice.TryGangctl("plan", file(sleep+"1"))), "is the ID of")
	assert.Contains(t, fmt.Sprint(bob.TryGangctl("plan", file(sleep+"1"))), fmt.Sprintf(warning, "alice"))
	assert.Contains(t, bob.TryGangctl("run", "-detach", file(sleep+"1")).Stderr, fmt.Sprintf(warning, "alice"))
	waitRunning(c, "taken", 2, 1)
	assert.Contains(t, fmt.Sprint(alice.TryNomad("job", "run", "-detach", file(sleep+"2"))), fmt.Sprintf(warning, "bob"))
	c.StopJobs("taken")
}

func testLaunches(t *testing.T, c *harness.Cluster) {
	alice, bob := c.User("alice"), c.User("bob")
	run(alice, job{id: "periodic", script: sleep, blocks: "periodic {\ncrons = [\"0 0 29 2 *\"]\n}"})
	run(alice, job{id: "parameterized", script: sleep, blocks: "parameterized {}"})
	bob.Nomad("job", "periodic", "force", "-detach", "periodic")
	bob.Nomad("job", "dispatch", "-detach", "parameterized")
	for _, parent := range []string{"periodic", "parameterized"} {
		launches, _, err := c.API.Jobs().PrefixList(parent + "/")
		require.NoError(t, err)
		launch := launches[0].ID
		s := waitRunning(c, launch, 1, 1)
		assert.Equal(t, []string{"alice", "alice"}, []string{s.User, statusOf(c, s.derivedJobs()[0]).User}, parent)
		assert.Contains(t, refusal(alice, "pause", parent), "only launches others")

		alice.Gangctl("pause", launch)
		waitIdle(c, s.derivedJobs()...)
		assert.True(t, statusOf(c, launch).Paused)
		alice.Gangctl("resume", launch)
		waitRunning(c, launch, 2, 1)
		c.StopJobs(launch)

		bob.Gangctl("cancel", "id:"+parent)
		assert.Equal(t, "the job was stopped by bob", c.EndsAs(parent, "cancelled").Reason)
		c.Eventually("the cancel to be among the changes", func() bool { return slices.Equal(statusOf(c, parent).changes(), []string{"bob cancel"}) })
	}
	run(bob, job{id: "parameterized", script: sleep, blocks: "parameterized {}"})
	c.WaitStatus("parameterized", "to be bob's", func(s harness.Status) bool { return s.State == "running" && decode(c, s).User == "bob" })
}

func testChanges(t *testing.T, c *harness.Cluster) {
	alice, bob, carol := c.User("alice"), c.User("bob"), c.User("carol", "list-jobs", "read-job", "scale-job", "read-job-scaling")
	run(alice, job{id: "shared", script: sleep})
	waitRunning(c, "shared", 1, 1)
	bob.Gangctl("update", "-priority", "60", "id:shared")
	carol.Nomad("job", "scale", "-detach", "shared", "2")
	assert.Equal(t, "alice", waitRunning(c, "shared", 2, 2).User)

	bob.Direct().Submit(job{id: "shared", script: sleep + "0"}.String())
	assert.Equal(t, "bob", waitRunning(c, "shared", 3, 1).User)
	alice.Nomad("job", "stop", "-detach", "shared")
	ended := c.EndsAs("shared", "cancelled")
	assert.Equal(t, "the job was stopped by alice", ended.Reason)
	assert.Equal(t, []string{"bob update", "carol scale", "bob submit", "alice cancel"}, decode(c, ended).changes())

	run(alice, job{id: "shared", script: sleep + "0"})
	waitRunning(c, "shared", 1, 1)
	bob.Direct().Nomad("job", "stop", "-detach", "shared")
	again := decode(c, c.EndsAs("shared", "cancelled"))
	assert.Equal(t, "alice", again.User)
	assert.Equal(t, []string{" cancel"}, again.changes(), "Nomad doesn't say who has stopped a job")
}

func testImitations(t *testing.T, c *harness.Cluster) {
	alice, mallory := c.User("alice"), c.User("mallory")
	mallory.Gangctl("status", "-mine")
	run(alice, job{id: "admitted", script: sleep, count: 2})
	run(alice, job{id: "parent", script: sleep, meta: independent})
	waitRunning(c, "admitted", 1, 2)
	derived := waitRunning(c, "parent", 1, 1).derivedJobs()[0]
	assert.Equal(t, "alice", statusOf(c, derived).User)

	for id, original := range map[string]string{"copy": "admitted", derived: derived} {
		imitate(mallory, original, id, "true")
	}
	imitate(mallory, "admitted", "admitted", "true")
	for _, id := range []string{"copy", "admitted", derived} {
		assert.Equal(t, "mallory", decode(c, c.EndsAs(id, "succeeded")).User, id)
	}
}

// post calls the controller's API with the view's token, and returns the status and the user that the answer names.
func post(c *harness.Cluster, path string) (status int, user string) {
	request, err := http.NewRequestWithContext(c.T().Context(), http.MethodPost, c.Controller().Address+path, nil)
	require.NoError(c.T(), err)
	request.Header.Set("X-Nomad-Token", c.OwnToken())
	request.Header.Set("X-Caravan-Login", "root")
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.T(), err)
	defer response.Body.Close()
	var answer struct{ User string }
	_ = json.NewDecoder(response.Body).Decode(&answer) // A refusal names nobody.
	return response.StatusCode, answer.User
}

func testRights(t *testing.T, c *harness.Cluster) {
	run(c.User("alice"), job{id: "guarded", script: sleep})
	waitRunning(c, "guarded", 1, 1)
	reader, unknown := c.User("reader", "list-jobs", "read-job"), c.WithEnv("NOMAD_TOKEN=00000000-0000-4000-8000-000000000000")
	for name, caller := range map[string]*harness.Cluster{
		"a reader": reader, "an unknown token": unknown, "no token": c.WithEnv("NOMAD_TOKEN="), "another namespace's user": c.In("other").User("alice"),
	} {
		for _, route := range []string{"cancel", "pause", "resume", "requeue", "announce-cancel", "announce-scale"} {
			code, _ := post(caller, "/v1/job/"+route+"?namespace=default&id=guarded")
			assert.Equal(t, http.StatusForbidden, code, "%s by %s", route, name)
		}
	}
	code, _ := post(unknown, "/v1/identity")
	assert.Equal(t, http.StatusForbidden, code)
	_, user := post(reader, "/v1/identity")
	assert.Equal(t, "reader", user)
	assert.Empty(t, waitRunning(c, "guarded", 1, 1).Changes)
	c.StopJobs("guarded")
}

func testFailover(t *testing.T, c *harness.Cluster) {
	alice := c.User("alice")
	run(alice, job{id: "runs-on", script: sleep, count: 2})
	run(alice, job{id: "set-aside", script: sleep, count: 2, meta: independent})
	before, members := waitRunning(c, "runs-on", 1, 2), waitRunning(c, "set-aside", 1, 2).derivedJobs()
	alice.Gangctl("pause", "set-aside")
	harness.Stop(c.Controller())
	alice.Direct().Submit(job{id: "meanwhile", script: "true"}.String())
	c.Restart(c.Controller())

	assert.Equal(t, "alice", decode(c, c.EndsAs("meanwhile", "succeeded")).User)
	assert.Equal(t, before, statusOf(c, "runs-on"))
	waitIdle(c, members...)
	assert.True(t, statusOf(c, "set-aside").Paused)
	alice.Gangctl("resume", "set-aside")
	assert.Equal(t, "alice", waitRunning(c, "set-aside", 2, 2).User)
}

func TestWithoutACLsAnOwnerIsALoginName(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Proxy: true, Nodes: harness.Nodes(1, 1)})
	login := strings.TrimSpace(c.Must(c.Command("id", "-un")))
	// gangctl is given the proxy's address here.
	c.Gangctl("run", "-detach", c.WriteFile("job.nomad.hcl", job{id: "array", script: sleep, meta: independent}.String()))
	run(c, job{id: "parameterized", script: "true", blocks: "parameterized {}"})
	c.Submit(job{id: "by-nomad", script: "true"}.String())
	launch := regexp.MustCompile(`parameterized/\S+`).FindString(c.Nomad("job", "dispatch", "-detach", "parameterized"))

	derived := waitRunning(c, "array", 1, 1).derivedJobs()[0]
	c.EndsAs(launch, "succeeded")
	c.Gangctl("cancel", "array")
	assert.Equal(t, []string{login + " cancel"}, decode(c, c.EndsAs("array", "cancelled")).changes())
	for _, id := range []string{"array", derived, launch} {
		s := statusOf(c, id)
		assert.Equal(t, login, s.User, id)
		assert.True(t, s.Unverified, id)
	}
	assert.Empty(t, decode(c, c.EndsAs("by-nomad", "succeeded")).User)
}
