package proxy_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestCommands(t *testing.T) {
	t.Parallel()
	c := startSecure(t, harness.Nodes(2, 1), "")
	c.Run("an elastic group", elasticGroup)
	c.Run("a steady index", indexOutlastsNomadsVersions)
	c.Together(map[string]harness.Subtest{
		"stop, start, revert and scale": stopStartRevertScale,
		"restart":                       restart,
		"inspect, logs, exec, signal":   inspectAndReachTasks,
		"an array":                      array,
		"replicas":                      replicas,
		"dispatch":                      dispatch,
	})
}

// stillRuns checks that a job runs at once after a command, and returns its members' allocations.
func stillRuns(c *harness.Cluster, job string) (allocs []string) {
	c.T().Helper()
	status := c.Status(job)
	require.Equal(c.T(), "running", status.State)
	for _, member := range status.Members {
		allocs = append(allocs, member.AllocID)
	}
	return allocs
}

func stopStartRevertScale(t *testing.T, c *harness.Cluster) {
	job := spec{id: "web", kind: "service", script: "echo first; exec sleep 600", inGroup: "scaling {\nmin = 0\nmax = 3\n}"}
	mustRun(c, job)
	admitted := fmt.Sprint(*storedJob(c, job.id).Version)
	job.script = "echo second; exec sleep 600"
	mustRun(c, job)

	c.Nomad("job", "revert", job.id, admitted)
	c.WaitStdout(stillRuns(c, job.id)[0], "main", "first")
	assert.Contains(t, c.Nomad("job", "inspect", "-hcl", job.id), "echo first")

	assert.Contains(t, c.Nomad("job", "scale", job.id, "3"), "all of them are stopped first")
	three := stillRuns(c, job.id)
	require.Len(t, three, 3)
	c.Nomad("job", "scale", job.id, "3")
	assert.Equal(t, three, stillRuns(c, job.id))
	refused := c.TryNomad("job", "scale", job.id, "4")
	assert.Equal(t, 1, refused.Code)
	assert.Contains(t, refused.Stderr, "allows 0 to 3 members, and not 4")

	job.script = "echo third; exec sleep 600"
	assert.Len(t, mustRun(c, job, "-preserve-counts").Members, 3)

	assert.NotContains(t, c.Nomad("job", "stop", job.id), "eployment")
	c.WaitState(job.id, "cancelled")
	if c.NomadBefore("1.10.0") {
		mustRun(c, job)
	} else {
		c.Nomad("job", "start", job.id)
		c.WaitStdout(stillRuns(c, job.id)[0], "main", "third")
		assert.True(t, isGang(storedJob(c, job.id)))
	}
	c.Nomad("job", "scale", job.id, "0")
	assert.Empty(t, c.LiveAllocs(job.id))
	assert.NotContains(t, c.Nomad("job", "scale", job.id, "1"), "start it again")
	assert.Len(t, stillRuns(c, job.id), 1)
	c.Nomad("job", "stop", "-purge", job.id)
}

func restart(t *testing.T, c *harness.Cluster) {
	mustRun(c, spec{id: "restarted", kind: "service", count: 3})
	// The wait lets the gang stop before the command gets to the other members.
	assert.Contains(t, c.Nomad("job", "restart", "-on-error=fail", "-batch-wait=3s", "restarted"), "Job restarted successfully")
	c.WaitAttempt("restarted", 2)
	c.WaitAllocs("restarted", 3, "running")

	output := c.Nomad("job", "restart", "-on-error=fail", "-reschedule", "restarted")
	for _, alloc := range stillRuns(c, "restarted") {
		assert.Contains(t, output, fmt.Sprintf("Allocation %q is \"running\"", alloc[:8]))
	}
	status := c.Status("restarted")
	assert.Equal(t, []int{3, 0}, []int{status.Attempt, status.Restarts})

	c.Nomad("alloc", "stop", status.Members[0].AllocID)
	assert.NotContains(t, stillRuns(c, "restarted"), status.Members[1].AllocID)
	c.StopJobs("restarted")

	// An allocation that has merely ended can't be restarted.
	ended := mustRun(c, spec{id: "not-restarted"}).Members[0].AllocID
	c.StopJobs("not-restarted")
	assert.Equal(t, 1, c.TryNomad("alloc", "restart", ended).Code)
}

// withoutServerFields returns the output of "nomad job inspect" without what differs between any two jobs.
func withoutServerFields(t *testing.T, inspected string) *api.Job {
	var out struct{ Job *api.Job }
	require.NoError(t, json.Unmarshal([]byte(inspected), &out))
	job := out.Job
	job.ID, job.Name, job.Status, job.Version, job.SubmitTime, job.NomadTokenID = nil, nil, nil, nil, nil, nil
	job.CreateIndex, job.ModifyIndex, job.JobModifyIndex = nil, nil, nil
	return job
}

func inspectAndReachTasks(t *testing.T, c *harness.Cluster) {
	job := spec{id: "reached", script: "trap 'echo got it' USR1; echo up; while :; do sleep 0.2; done"}
	alloc := mustRun(c, job).Members[0].AllocID
	twin := job
	twin.id = "reached-plain"
	c.Direct().Submit(twin.String())
	assert.Equal(t, withoutServerFields(t, c.Direct().Nomad("job", "inspect", twin.id)), withoutServerFields(t, c.Nomad("job", "inspect", job.id)))

	c.WaitStdout(alloc, "main", "up")
	assert.Equal(t, "up\n", c.Nomad("alloc", "logs", alloc))
	assert.Contains(t, c.Direct().TryNomad("alloc", "logs", alloc).Stderr, "Please specify the task")
	c.TryExec(alloc, "main", "true")
	assert.Equal(t, "2\n", c.Nomad("alloc", "exec", "-i=false", "-t=false", alloc, "printenv", "WORLD_SIZE"))
	assert.NotContains(t, c.Nomad("alloc", "status", alloc), "gang-gate")
	c.Nomad("alloc", "signal", "-s", "SIGUSR1", alloc)
	assert.Equal(t, 1, strings.Count(c.WaitStdout(alloc, "main", "got it"), "got it"))

	// Caravan's own commands see the job as it is stored.
	assert.Contains(t, c.Gangctl("logs", job.id), "got it")
	c.StopJobs(job.id, twin.id)
	assert.Equal(t, 1, c.TryNomad("alloc", "signal", "-s", "SIGUSR1", alloc).Code)
}

func array(t *testing.T, c *harness.Cluster) {
	// The ID has what a filter or a pattern could trip over, and begins like another's.
	job := spec{id: `sweep.+"`, count: 3, meta: `gang_mode = "independent"`, script: `echo member; [ $GANG_INDEX = 0 ] || exec sleep 600`}
	mustRun(c, job)
	mustRun(c, spec{id: job.id + "2", count: 1, meta: job.meta})
	c.WaitReason(job.id, "running", "2 of 3 members run, 0 wait, 1 have succeeded")
	status := c.Nomad("job", "status", job.id)
	assert.Regexp(t, `Status += running`, status)
	assert.Regexp(t, `(?m)^g +0 +0 +2 +0 +1 `, status)
	assert.NotContains(t, status, "Placement Failure")
	assert.Len(t, regexp.MustCompile(`(?m)^\w{8} +\w{8} +g `).FindAllString(status, -1), 3, status)
	c.Eventually("a member's output", func() bool { return c.TryNomad("alloc", "logs", "-job", job.id).Stdout == "member\n" })

	c.Nomad("job", "stop", job.id)
	for _, member := range c.Status(job.id).Members {
		assert.Equal(t, "dead", *storedJob(c, c.Alloc(member.AllocID).JobID).Status)
	}
	c.StopJobs(job.id + "2")
}

func replicas(t *testing.T, c *harness.Cluster) {
	job := spec{id: "replicas", kind: "service", meta: `gang_mode = "independent"`, inGroup: "update {\nmin_healthy_time = \"1s\"\nauto_revert = true\nmax_parallel = 3\n}"}
	first := mustRun(c, job).Members
	require.Len(t, first, 2)
	job.count = 3
	expect(c, 1, job, "plan", "(1 create, 2 ignore)")
	c.Nomad("job", "scale", job.id, "3")
	assert.Len(t, stillRuns(c, job.id), 3)
	assert.Equal(t, first, c.Status(job.id).Members[:2])
	assert.Regexp(t, `(?m)^g +0 +0 +3 `, c.Nomad("job", "status", job.id))

	job.script = "exit 1"
	code, output := onJob(c, job, "run")
	assert.Equal(t, 2, code, output)
	assert.Regexp(t, "replaced by another version, or reverted|is unhealthy", output)
	// The replica that failed is still listed, and is not restarted.
	c.WaitReason(job.id, "running", "3 of 3 members run")
	job.script = ""
	mustRun(c, job)
	c.Nomad("job", "restart", "-on-error=fail", job.id)
	c.Nomad("job", "stop", "-purge", job.id)

	job = spec{id: "crashing", kind: "service", count: 1, script: "exit 3", meta: job.meta}
	job.inGroup = "update {\nmin_healthy_time = \"2s\"\nhealthy_deadline = \"4s\"\nprogress_deadline = \"6s\"\n}"
	expect(c, 2, job, "run", "crashing has not started whole: replica 0 is ")
	c.Nomad("job", "stop", job.id)
}

func dispatch(t *testing.T, c *harness.Cluster) {
	expect(c, 0, spec{id: "worker", inJob: `parameterized { meta_optional = ["gang_walltime"] }`}, "run", "Job registration successful")
	launch := regexp.MustCompile(`worker/dispatch-\S+`).FindString(c.Nomad("job", "dispatch", "worker"))
	allocs := stillRuns(c, launch)
	require.Len(t, allocs, 2)
	assert.Regexp(t, `(?s)\ng +0 +0 +2 .*`+allocs[0][:8], c.Nomad("job", "status", launch))
	c.Nomad("job", "stop", launch)

	invalid := c.TryNomad("job", "dispatch", "-meta", "gang_walltime=soon", "worker")
	assert.Equal(t, 2, invalid.Code)
	assert.Contains(t, invalid.Stdout, "is invalid: gang_walltime of the job is 'soon'")

	expect(c, 0, spec{id: "nightly", inJob: `periodic { crons = ["0 0 29 2 *"] }`, script: "true"}, "run", "next launch")
	assert.Contains(t, c.Nomad("job", "periodic", "force", "nightly"), `finished with status "complete"`)
}

func elasticGroup(t *testing.T, c *harness.Cluster) {
	job := spec{id: "elastic", count: 4, milli: 1000, inGroup: `meta { gang_min = "2" }`}
	members := mustRun(c, job).Members
	require.Len(t, members, 2)
	count := func() string { return c.Nomad("job", "inspect", "-t", "{{ (index .TaskGroups 0).Count }}", job.id) }
	assert.Equal(t, "4\n", count())
	// Nomad would preserve the count that the group runs with.
	assert.Equal(t, members, mustRun(c, job, "-preserve-counts").Members)
	assert.Equal(t, "4\n", count())

	assert.Contains(t, c.TryNomad("job", "scale", job.id, "1").Stderr, "gang_min of group \"g\" is 2, above its count of 1")
	c.Nomad("job", "scale", job.id, "2")
	assert.Equal(t, "2\n", count())
	c.StopJobs(job.id)

	mustRun(c, spec{id: "neighbour", count: 1, milli: 1000})
	job = spec{id: "grown", milli: 1000, meta: `gang_grow = "true"`, inGroup: `meta { gang_min = "1" }`}
	expect(c, 1, job, "plan", "would start now with 1 of its 2 members")
	mustRun(c, job)
	c.StopJobs("neighbour")
	members = c.WaitStatus(job.id, "growth", func(s harness.Status) bool { return len(s.Members) == 2 }).Members
	assert.Equal(t, members, mustRun(c, job).Members)
	assert.Regexp(t, `(?m)^g +0 +\d +[12] .*\n\n`, c.Nomad("job", "status", job.id))
	job.inTask = `kill_timeout = "7s"`
	assert.NotContains(t, expect(c, 0, job, "plan", "stops the 1 members that growth has added"), "no member")
	expect(c, 0, job, "run -detach", "stops the 1 members that growth has added")
	c.StopJobs(job.id)
}
