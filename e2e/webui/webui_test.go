//go:build browser

// Package webui_test drives Nomad's own web UI through the proxy, in headless Chromium: make test-webui.
package webui_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/names"
)

// userRules let a user run jobs, and exec in tasks that have no isolation. They don't let the user read nodes.
const userRules = `namespace "default" {
  policy       = "write"
  capabilities = ["alloc-node-exec"]
}
`

var (
	gang      = job{id: "serve", kind: "service", count: 2, milli: 250}
	array     = job{id: "sweep", kind: "batch", count: 2, milli: 250, meta: `gang_mode = "independent"`}
	replicas  = job{id: "replicas", kind: "service", count: 2, milli: 250, meta: `gang_mode = "independent"`}
	waiting   = job{id: "large", kind: "batch", count: 2, milli: 1000}
	nomadsOwn = job{id: "plain", kind: "service", count: 2}
)

// The subtests share a cluster and a browser, and each goes on from the one before.
func TestWebUI(t *testing.T) {
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 2), ACL: true, Proxy: true})
	user, operator := c.Token("user", userRules), c.Token("operator", userRules+`node { policy = "read" }`)
	u := openUI(t, c.Controller().ProxyAddress)
	require.True(t, u.run("sign in", func(_ *testing.T, u ui) { u.signIn(user) }))

	u.run("an invalid key is refused", func(t *testing.T, u ui) { refusesInvalidKey(t, c.For(t), u) })
	require.True(t, u.run("run a gang", func(t *testing.T, u ui) { runsGang(t, c.For(t), u) }))
	for _, other := range []job{array, replicas, nomadsOwn} {
		c.Submit(other.hcl())
	}
	u.run("logs", func(t *testing.T, u ui) { showsLogs(t, c.For(t), u) })
	u.run("exec", func(t *testing.T, u ui) { execs(t, c.For(t), u) })
	u.run("stop and start", func(t *testing.T, u ui) { stopsAndStarts(t, c.For(t), u) })
	for _, running := range []job{gang, array, replicas} {
		u.run("pages of "+running.id, func(t *testing.T, u ui) {
			visitPages(t, u, running, runningMembers(c.For(t), running))
		})
	}
	u.run("a job that waits", func(t *testing.T, u ui) { showsWaitingJob(t, c.For(t), u) })
	u.run("a derived job", func(t *testing.T, u ui) { showsDerivedJob(t, c.For(t), u) })
	u.run("logs where the node is out of reach", func(t *testing.T, u ui) { fallsBackForLogs(t, c.For(t), u, operator) })

	// The UI has errors of its own. Only if there were any is it worth finding out which those are.
	if errors := u.scriptErrors.take(""); len(errors) > 0 {
		t.Logf("script errors: %q", errors)
		u.run("script errors are Nomad's own", func(t *testing.T, u ui) {
			assert.Subset(t, errorsWithoutProxy(t, c.For(t), u, user), errors)
		})
	}
}

// runningMembers waits until all members of a job run, and returns the IDs of their allocations by rank.
func runningMembers(c *harness.Cluster, j job) []string {
	c.T().Helper()
	status := c.WaitStatus(j.id, "all members to run", func(s harness.Status) bool {
		return s.State == "running" && strings.Count(strings.Join(s.MemberStatuses(), " "), "running") == j.count
	})
	ids := make([]string, j.count)
	for _, member := range status.Members {
		ids[member.Rank] = member.AllocID
	}
	return ids
}

func refusesInvalidKey(t *testing.T, c *harness.Cluster, u ui) {
	misspelt := gang
	misspelt.meta = `gang_waltime = "1h"`
	u.plan(misspelt.hcl())
	u.reads("Caravan refuses the job", "gang_waltime", "gang_walltime")
	u.Shoot("invalid")
	_, _, err := c.API.Jobs().Info(gang.id, c.Query())
	assert.ErrorContains(t, err, "404")
}

func runsGang(t *testing.T, c *harness.Cluster, u ui) {
	u.plan(gang.hcl())
	u.reads("All tasks successfully allocated", "Caravan: serve would start now")
	assert.NotContains(t, u.Eval(pageText), "gang_admitted")
	u.Shoot("plan")
	u.click("button", "Run")
	u.isAt("/jobs/serve")

	// The page follows the admission by itself.
	members := runningMembers(c, gang)
	u.reads("Status: Healthy", "2/2 Allocations Running", members[0][:8], members[1][:8])
	assert.Contains(t, c.Alloc(members[0]).TaskStates, names.GateTask, "Nomad has the gate")
	assert.NotContains(t, u.Eval(pageText), names.GateTask)
	u.Shoot("running")
}

func showsLogs(t *testing.T, c *harness.Cluster, u ui) {
	member := runningMembers(c, gang)[1]
	assert.Equal(t, []string{u.address}, readLogs(u, member), "a user who may not read nodes asks only the proxy")
	u.Shoot("logs")
}

// fallsBackForLogs is for a user who may read nodes, whose browser first asks the node itself.
func fallsBackForLogs(t *testing.T, c *harness.Cluster, u ui, token string) {
	u.signIn(token)
	u.block(c.Node(1).Address)
	assert.ElementsMatch(t, []string{c.Node(1).Address, u.address}, readLogs(u, runningMembers(c, gang)[1]))
}

// readLogs waits for the greeting of the gang's second member on its page of logs, and returns the addresses that were asked.
func readLogs(u ui, member string) (addresses []string) {
	u.t.Helper()
	u.openJob(gang.id)
	u.openAllocation(member)
	u.openTask(member)
	u.click(".is-subnav a", "Logs")
	u.reads("hello from rank 1 of 2")
	const route = "/v1/client/fs/logs/"
	for _, request := range u.requests.take(route) {
		address, _, _ := strings.Cut(request, route)
		addresses = append(addresses, address)
	}
	return slices.Compact(addresses)
}

func execs(t *testing.T, c *harness.Cluster, u ui) {
	member := runningMembers(c, gang)[1]
	require.Zero(t, c.TryExec(member, "main", "/bin/true").Code)
	// The button Exec opens this page in a window of its own.
	u.load("/exec/serve/shard/main?namespace=default&allocation=" + member[:8])
	defer u.leaveTerminal()
	u.terminalShows("/bin/bash")
	assert.NotContains(t, u.Eval(pageText), names.GateTask)
	u.enterInTerminal("")
	// The shell's prompt is the first thing after the command.
	u.Wait(terminalText, func(t assert.TestingT, text string) { assert.Regexp(t, `/bin/bash\s+\S`, text) })
	u.enterInTerminal("echo rank $GANG_RANK says $((6*7))")
	u.terminalShows("rank 1 says 42")
	u.Shoot("exec")
	sockets := u.requests.take("ws://")
	require.Len(t, sockets, 1)
	assert.Contains(t, sockets[0], strings.Replace(u.address, "http", "ws", 1)+"/v1/client/allocation/"+member+"/exec")
}

func stopsAndStarts(t *testing.T, c *harness.Cluster, u ui) {
	before := runningMembers(c, gang)
	u.openJob(gang.id)
	u.confirm("Stop Job")
	c.EndsAs(gang.id, "cancelled")
	u.reads("Status: Stopped")
	u.Shoot("stopped")

	u.confirm("Start Job")
	after := runningMembers(c, gang)
	for _, member := range after {
		assert.NotContains(t, before, member)
		assert.Contains(t, c.Alloc(member).TaskStates, names.GateTask, "Caravan has admitted the member")
	}
	u.reads("Status: Healthy", after[0][:8], after[1][:8])
	u.Shoot("started")
}

// showsDerivedJob checks that a member is its parent's only where that helps.
func showsDerivedJob(t *testing.T, c *harness.Cluster, u ui) {
	member := c.Alloc(runningMembers(c, array)[0])
	require.NotEqual(t, array.id, member.JobID)
	toOthers, _, err := c.ProxyAPI().Allocations().Info(member.ID, c.Query())
	require.NoError(t, err)
	assert.Equal(t, member.JobID, toOthers.JobID)

	u.load("/jobs/" + url.PathEscape(member.JobID) + "@default")
	u.reads("Status: Running", member.ID[:8])
	u.Shoot("derived")

	// The list can still be searched, although the proxy adds a filter of its own.
	u.load("/jobs?filter=" + url.QueryEscape(`Name contains "sweep" or Name contains "serve"`))
	u.listsOnce(array.id, "2/2")
	u.Has("tbody tr", 2)
}

func showsWaitingJob(t *testing.T, c *harness.Cluster, u ui) {
	u.plan(waiting.hcl())
	u.reads("Caravan job:", "Caravan: large would wait")
	u.Shoot("large-plan")
	u.click("button", "Run")
	u.isAt("/jobs/large")
	c.WaitState(waiting.id, "queued")
	// An open page keeps the reason that it got first, which may be from before the controller saw the job.
	u.load("/jobs/large")
	u.reads("Placement Failures", "Caravan job: queued at position 1 in line")
	visitPages(t, u, waiting, nil)
}

// visitPages opens a job's pages, and those of its first member. members has the IDs of its allocations.
func visitPages(t *testing.T, u ui, j job, members []string) {
	shows := func(page string, texts ...string) {
		t.Helper()
		u.reads(texts...)
		for _, added := range []string{names.GateTask, names.KeepTask, "gang_admitted"} {
			assert.NotContains(t, u.Eval(pageText), added, "on the page %q", page)
		}
		u.Shoot(j.id + "-" + page)
	}
	var shortIDs []string
	for _, member := range members {
		shortIDs = append(shortIDs, member[:8])
	}
	u.openJobList()
	u.listsOnce(j.id, fmt.Sprintf("%d/%d", len(members), j.count))
	shows("list")
	u.openJob(j.id)
	shows("overview", append(shortIDs, "Task Groups", "shard", fmt.Sprintf("%d Running", len(members)))...)
	u.openTab(j.id, "Definition")
	shows("definition", `job "`+j.id+`"`, `task "main"`)
	u.openTab(j.id, "Versions")
	shows("versions", "Version #0")
	u.openTab(j.id, "Evaluations")
	shows("evaluations", "job-register")
	u.openTab(j.id, "Allocations")
	if len(members) == 0 {
		shows("allocations", "No Allocations")
		return
	}
	shows("allocations", shortIDs...)
	u.openAllocation(members[0])
	shows("allocation", "Tasks", "main")
	u.openTask(members[0])
	shows("task", "Recent Events", "Task started by client")

	// The breadcrumbs lead back to the user's job, also from a member of a derived job.
	u.click(fmt.Sprintf(`.breadcrumb a[href$="/%s@default"]`, j.id), "")
	u.isAt("/jobs/" + j.id)
	u.reads(shortIDs...)
}

// errorsWithoutProxy returns the script errors of the pages of an ordinary job, at Nomad's own address.
func errorsWithoutProxy(t *testing.T, c *harness.Cluster, u ui, token string) []string {
	u.address = c.Servers[0].Address
	u.signIn(token)
	var members []string
	for _, alloc := range c.WaitAllocs(nomadsOwn.id, nomadsOwn.count, "running") {
		members = append(members, alloc.ID)
	}
	visitPages(t, u, nomadsOwn, members)
	return u.scriptErrors.take("")
}
