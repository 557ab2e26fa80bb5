package proxy_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

var (
	modifyIndex = regexp.MustCompile(`Job Modify Index: (\d+)`)
	changedLine = regexp.MustCompile(`(?m)^\s*((?:\+|-|\+/-) \S+.*?)\s*$`)
)

// changedLines returns the lines of a plan's diff that have a sign.
func changedLines(plan string) (lines []string) {
	diff, _, _ := strings.Cut(plan, "Scheduler dry-run")
	for _, match := range changedLine.FindAllStringSubmatch(diff, -1) {
		lines = append(lines, strings.Join(strings.Fields(match[1]), " "))
	}
	return lines
}

func changeAndCheckIndex(t *testing.T, c *harness.Cluster) {
	// The job waits for another, so that its admission comes between the plan and the run.
	mustRun(c, spec{id: "before-change", count: 1})
	job := spec{id: "changed", meta: `gang_after_any = "before-change"`, inTask: `env { A = "1" }`}
	expect(c, 0, job, "run -detach -check-index 0")
	job.inTask = `env { A = "2" }`
	index := modifyIndex.FindStringSubmatch(expect(c, 1, job, "plan"))[1]
	c.StopJobs("before-change")
	before := c.WaitState(job.id, "running")

	plan := expect(c, 1, job, "plan", "Job Modify Index: "+index+"\n", "all members of changed would be stopped first", "changed would start now")
	assert.Equal(t, []string{
		`+/- Job: "changed"`, `+/- Task Group: "g" (2 create/destroy update)`, `+/- Task: "main" (forces create/destroy update)`, `+/- Env[A]: "1" => "2"`,
	}, changedLines(plan))
	expect(c.Direct(), 1, job, "run -detach -check-index "+index, "conflicting job modify index")
	after := mustRun(c, job, "-check-index", index)
	assert.NotEqual(t, before.Members[0].AllocID, after.Members[0].AllocID)
	assert.Equal(t, "2\n", c.TryExec(after.Members[0].AllocID, "main", "printenv", "A").Stdout)

	// The index is now that of somebody's change, even for the same file.
	expect(c, 1, job, "run -check-index "+index, "conflicting job modify index")
	expect(c, 1, job, "run -check-index 0", "job already exists")
	assert.Equal(t, []string{`+/- Job: "changed"`, `+/- Task Group: "g"`, `+/- Task: "main"`, `+/- Env[A]: "1" => "2"`},
		changedLines(c.Nomad("job", "history", "-p", job.id)))
	assert.NotContains(t, c.Nomad("job", "history", "-p", "-diff-version", "0", job.id), "gang-gate")

	// Nomad's diff leaves a spread out, and the gang restarts for it all the same.
	job.inGroup = `spread { attribute = "${node.datacenter}" }`
	expect(c, 0, job, "plan", "Job.TaskGroups[g].Spreads may have changed")
	assert.NotEqual(t, after.Members[0].AllocID, mustRun(c, job).Members[0].AllocID)
	c.StopJobs(job.id)
}

// Nomad keeps six versions, and each restart makes two.
func indexOutlastsNomadsVersions(t *testing.T, c *harness.Cluster) {
	job := spec{id: "steady", kind: "service", count: 1}
	mustRun(c, job)
	job.inTask = `kill_timeout = "7s"`
	mustRun(c, job)
	index := modifyIndex.FindStringSubmatch(expect(c, 0, job, "plan"))[1]
	for range 3 {
		c.Nomad("alloc", "stop", c.Status(job.id).Members[0].AllocID)
	}
	require.Greater(t, *storedJob(c, job.id).Version, uint64(8))
	// A new controller has only the record to go by.
	c.Restart(c.Controller())
	c.Eventually("the controller to lead", func() bool {
		_, output := onJob(c, job, "plan")
		return strings.Contains(output, "Job Modify Index: "+index+"\n")
	})
	job.inTask = ""
	mustRun(c, job, "-check-index", index)

	// A user's stop is a change, and that of a job which has ended is none.
	index = modifyIndex.FindStringSubmatch(expect(c, 0, job, "plan"))[1]
	c.StopJobs(job.id)
	expect(c, 1, job, "run -check-index "+index, "conflicting job modify index")
	array := spec{id: "steady-array", script: "sleep 2", meta: `gang_mode = "independent"`}
	expect(c, 0, array, "run")
	index = modifyIndex.FindStringSubmatch(expect(c, 0, array, "plan"))[1]
	c.Eventually("the controller to stop it", func() bool { return *storedJob(c, array.id).Stop })
	expect(c, 0, array, "plan", "Job Modify Index: "+index+"\n")
}

func changeWithCaveats(t *testing.T, c *harness.Cluster) {
	job := spec{id: "overridden"}
	mustRun(c, job)
	c.Gangctl("update", "-priority", "20", job.id)
	job.inJob = "priority = 90"
	expect(c, 0, job, "plan", "the priority stays 20")
	expect(c, 0, job, "run", "the priority stays 20")

	job.milli = noGPUs
	assert.NotContains(t, expect(c, 1, job, "plan", "overridden leaves the queues"), "gang_admitted")
	expect(c, 0, job, "run -detach", "overridden leaves the queues")
	c.StopJobs(job.id)

	job = spec{id: "half-done", script: "[ $RANK = 0 ] || exec sleep 600"}
	mustRun(c, job)
	c.WaitStatus(job.id, "a member's end", func(s harness.Status) bool { return s.MemberStatuses()[0] == "complete" })
	job.inTask = `kill_timeout = "7s"`
	expect(c, 0, job, "plan", "takes effect only when the gang restarts")
	expect(c, 0, job, "run", "takes effect only when the gang restarts")
	c.StopJobs(job.id)
}

func changeInPlace(t *testing.T, c *harness.Cluster) {
	job := spec{id: "in-place", kind: "service"}
	before := mustRun(c, job)
	job.inTask = `kill_timeout = "7s"`
	expect(c, 0, job, "plan", "2 in-place update", "KillTimeout", "no member of in-place would be restarted")
	assert.Equal(t, before.Members, mustRun(c, job).Members)
	require.Contains(t, c.Nomad("job", "inspect", job.id), `"KillTimeout": 7000000000`)
	c.StopJobs(job.id)
}
