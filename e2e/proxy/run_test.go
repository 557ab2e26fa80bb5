package proxy_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestRun(t *testing.T) {
	t.Parallel()
	c := startSecure(t, harness.Nodes(2, 1), `queue "lab" { default_for = ["*"] }`)
	// These have the cluster to themselves, since they fill it.
	c.Run("a job waits in line", waitsInLine)
	c.Run("a plan tells of preemption", planTellsOfPreemption)
	c.Together(map[string]harness.Subtest{
		"a job that can't start":         failsBeforeStarting,
		"a job that fails after a start": failsAfterStarting,
		"an invalid job":                 invalidIsRefused,
		"warnings":                       warningsAreNomads,
		"the same file again":            sameFileAgain,
		"a job that has ended":           endedJobAgain,
		"a change":                       changeAndCheckIndex,
		"a change in place":              changeInPlace,
		"a change with caveats":          changeWithCaveats,
		"a typed hold":                   typedHold,
		"JSON in lower case":             lowerCaseJSON,
	})
}

func waitsInLine(t *testing.T, c *harness.Cluster) {
	mustRun(c, spec{id: "blocker", milli: 1000})
	first := startRun(c, spec{id: "first", kind: "service", milli: 1000})
	first.waitsWith(`Caravan: first is queued at position 1 in line: 0 of 2 members fit`)
	next := spec{id: "next", kind: "service", milli: 1000}
	expect(c, 1, next, "plan", "next would wait at position 2 in line", "Failed to place all allocations")
	waiting := startRun(c, next)
	waiting.waitsWith(`-> "queued at position 2 in line: `)
	assert.Contains(t, c.Nomad("job", "status", "next"), "Caravan job: queued at position 2 in line")
	expect(c, 0, next, "plan", "next is queued at position 2")
	purged := startRun(c, spec{id: "purged", milli: 1000})
	purged.waitsWith("position 3")
	expect(c, 0, spec{id: "detached", milli: 1000}, "run -detach", "detached is queued at position 4", "Job registration successful")

	// Other programs than the nomad command see one of Nomad's own statuses.
	evals, _, err := c.API.Jobs().Evaluations("detached", nil)
	require.NoError(t, err)
	for _, stub := range evals {
		if stub.TriggeredBy == "job-register" {
			eval, _, err := c.ProxyAPI().Evaluations().Info(stub.ID, nil)
			require.NoError(t, err)
			assert.Equal(t, "pending", eval.Status)
			assert.Contains(t, eval.StatusDescription, "position 4")
		}
	}

	c.Nomad("job", "stop", "-purge", "purged")
	purged.endsWith(2, "purged was")
	c.Nomad("job", "stop", "detached", "first")
	first.endsWith(2, "first was cancelled: the job was stopped")
	waiting.waitsWith(`-> "queued at position 1 in line: `)

	// The wait outlasts the evaluation.
	before, _, err := c.API.Jobs().Evaluations("next", nil)
	require.NoError(t, err)
	c.Eventually("Nomad to collect the evaluation", func() bool {
		require.NoError(t, c.API.System().GarbageCollect())
		after, _, err := c.API.Jobs().Evaluations("next", nil)
		return err == nil && len(after) < len(before)
	})
	// Nomad would refuse this for the held service's deployment.
	c.Nomad("job", "scale", "-detach", "next", "1")
	waiting.endsWith(2, "next was replaced by another version")

	next.count = 1
	waiting = startRun(c, next)
	waiting.waitsWith("position 1")
	c.Nomad("job", "stop", "blocker")
	waiting.endsWith(0, `finished with status "complete"`)
	assert.Contains(t, waiting.printed(), c.Status("next").Members[0].AllocID[:8])
	c.StopJobs("next")
}

func planTellsOfPreemption(_ *testing.T, c *harness.Cluster) {
	expect(c, 1, spec{id: "victim", milli: 1000}, "plan", "victim would start now, on node-", "All tasks successfully allocated")
	mustRun(c, spec{id: "victim", milli: 1000})
	expect(c, 1, spec{id: "urgent", milli: 1000, inJob: "priority = 90"}, "plan", "urgent would preempt victim, and then start")
	c.StopJobs("victim")
}

func failsBeforeStarting(t *testing.T, c *harness.Cluster) {
	empty := httptest.NewServer(http.NotFoundHandler())
	defer empty.Close()
	never := `gang_max_restarts = "0"`
	expect(c, 2, spec{id: "no-data", meta: never, inTask: fmt.Sprintf("artifact { source = %q }", empty.URL+"/data")}, "run", "no-data has failed: ", "404")
	expect(c, 2, spec{id: "bad-setup", meta: never, inGroup: `task "setup" {
		driver = "caravan"
		lifecycle { hook = "prestart" }
		config { command = "false" }
	}`}, "run", "bad-setup has failed: task 'setup'")
	expect(c, 2, spec{id: "dependent", meta: `gang_after_success = "bad-setup"`}, "run", "dependent was cancelled: ", "bad-setup")
}

// As under Nomad, the exit status doesn't depend on how soon the commands end.
func failsAfterStarting(t *testing.T, c *harness.Cluster) {
	for _, job := range []spec{
		{id: "crash", count: 2, script: "exit 3", meta: `gang_max_restarts = "0"`},
		{id: "crash-alone", count: 1, script: "exit 3", meta: `gang_max_restarts = "0"`},
	} {
		expect(c, 0, job, "run")
		assert.Equal(t, 3, c.WaitState(job.id, "failed").ExitCode)
	}
}

func invalidIsRefused(t *testing.T, c *harness.Cluster) {
	stranger := c.WithEnv("NOMAD_TOKEN=" + c.Token("stranger", `node { policy = "read" }`))
	for message, job := range map[string]spec{
		"did you mean gang_walltime?":           {meta: `gang_waltime = "1h"`, milli: noGPUs},
		`unknown queue "lap" (the nearest is "`: {meta: `gang_queue = "lap"`},
		"has a device count of 1500":            {milli: 1500},
		"this cluster lets no job skip":         {meta: `gang_hold = "false"`},
	} {
		job.id = "invalid"
		for command, code := range map[string]int{"run": 1, "run -detach": 1, "plan": 255, "validate": 1} {
			expect(c, code, job, command, "Caravan refuses the job: ", message)
			// The nomad command validates a job alone if it is refused.
			_, output := onJob(stranger, job, strings.Fields(command)...)
			assert.NotContains(t, output, "Caravan")
		}
		require.Nil(t, storedJob(c, job.id))
	}
	// Nomad's own objections come through.
	expect(c, 1, spec{id: "invalid", inJob: "priority = 5000"}, "run", "priority must be between")
	expect(c, 1, spec{id: "invalid", inJob: "priority = 5000", milli: 1500}, "validate", "priority must be between", "device count of 1500")
}

func warningsAreNomads(_ *testing.T, c *harness.Cluster) {
	job := spec{id: "warned", inGroup: `spread { attribute = "${node.datacenter}" }`, inTask: `identity {
		name = "other"
		aud  = ["a"]
	}`}
	for command, code := range map[string]int{"validate": 0, "plan": 1} {
		expect(c, code, job, command, "Job Warnings:", " warnings:", `* Caravan: group "g": spread only decides`, "identities without an expiration")
	}
	expect(c, 0, job, "run", "Job Warnings:", " warnings:", `* Caravan: group "g": spread only decides`, "identities without an expiration")
	c.StopJobs(job.id)
}

func sameFileAgain(t *testing.T, c *harness.Cluster) {
	for _, job := range []spec{
		{id: "same-batch"}, {id: "same-service", kind: "service"}, {id: "same-array", meta: `gang_mode = "independent"`},
		{id: "same-replicas", kind: "service", meta: `gang_mode = "independent"`, inGroup: `update { min_healthy_time = "1s" }`},
	} {
		mustRun(c, job)
		before := c.WaitStatus(job.id, "both members", func(s harness.Status) bool { return len(s.Members) == 2 })
		version := *storedJob(c, job.id).Version
		output := expect(c, 0, job, "plan")
		assert.NotRegexp(t, `(?m)^\s*(\+|-|\+/-) (Job|Task|Constraint)|Warning|Failed`, output)
		assert.NotContains(t, expect(c, 0, job, "run"), "created")
		assert.Equal(t, version, *storedJob(c, job.id).Version, job.id)
		assert.Equal(t, before.Members, c.Status(job.id).Members)

		reader := c.WithEnv("NOMAD_TOKEN=" + c.Token("reader", `namespace "*" { policy = "read" }`))
		expect(reader, 1, job, "run", "Permission denied")
		c.StopJobs(job.id)
	}
}

func endedJobAgain(t *testing.T, c *harness.Cluster) {
	for _, mode := range []string{"gang", "independent"} {
		job := spec{id: "again-" + mode, script: "true", meta: fmt.Sprintf("gang_mode = %q", mode)}
		expect(c, 0, job, "run")
		first := c.WaitState(job.id, "succeeded")
		expect(c, 0, job, "plan", "has ended, and would run again")
		expect(c, 0, job, "run")
		assert.NotEqual(t, first.Members, c.WaitState(job.id, "succeeded").Members)

		job.id, job.meta = "once-"+mode, job.meta+"\ngang_rerun = \"never\""
		expect(c, 0, job, "run")
		c.WaitState(job.id, "succeeded")
		c.Eventually("Nomad to call it dead", func() bool { return *storedJob(c, job.id).Status == "dead" })
		version := *storedJob(c, job.id).Version
		expect(c, 0, job, "plan", "wouldn't run again")
		expect(c, 0, job, "run", "has succeeded, and doesn't run again")
		assert.Equal(t, version, *storedJob(c, job.id).Version)
		assert.Contains(t, c.TryNomad("job", "scale", job.id, "3").Stderr, "it has succeeded, and scaling doesn't start it again")
	}
	failed := spec{id: "once-failed", script: "exit 3", meta: "gang_rerun = \"never\"\ngang_max_restarts = \"0\""}
	expect(c, 0, failed, "run")
	c.WaitState(failed.id, "failed")
	expect(c, 2, failed, "run", "has failed, and doesn't run again")
}

func typedHold(t *testing.T, c *harness.Cluster) {
	rule := "\nconstraint {\nattribute = \"${attr.kernel.name}\"\nvalue = \"linux\"\n}"
	job := spec{id: "typed", inJob: hold + rule}
	before := mustRun(c, job)
	assert.Contains(t, c.Nomad("job", "inspect", job.id), "gang_admitted")

	// Taking the hold out of the jobspec restarts nothing.
	job.inJob = rule
	assert.Equal(t, before.Members, mustRun(c, job).Members)
	assert.NotContains(t, c.Nomad("job", "inspect", job.id), "gang_admitted")
	c.StopJobs(job.id)

	// The proxy wouldn't add the hold to this one, so it must never hide it.
	c.Gangctl("run", "-detach", c.WriteFile("job.hcl", spec{id: "typed-cpu", milli: noGPUs}.String()))
	assert.Contains(t, c.Nomad("job", "inspect", "typed-cpu"), "gang_admitted")
	c.StopJobs("typed-cpu")
}

func lowerCaseJSON(t *testing.T, c *harness.Cluster) {
	job := map[string]any{
		"id": "lower", "type": "batch", "constraints": []any{map[string]any{"ltarget": "${attr.kernel.name}", "rtarget": "linux", "operand": "="}},
		"taskgroups": []any{map[string]any{"name": "g", "tasks": []any{map[string]any{
			"name": "main", "driver": "caravan", "config": map[string]any{"command": "true"},
			"resources": map[string]any{"devices": []any{map[string]any{"name": "nvidia/milligpu", "count": 10}}},
		}}}},
	}
	var answer api.JobRegisterResponse
	_, err := c.ProxyAPI().Raw().Write("/v1/job/lower", map[string]any{"job": job}, &answer, nil)
	require.NoError(t, err)
	c.WaitState("lower", "succeeded")
	assert.Len(t, storedJob(c, "lower").Constraints, 2)
}
