package outcomes_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

func TestRoom(t *testing.T) {
	c := start(t, `preemption { min_run_time = "1s" }`, harness.NodeSpec{GPUs: 8}, harness.NodeSpec{GPUs: 1}, harness.NodeSpec{GPUs: 2})
	c.Together(map[string]harness.Subtest{
		"node-1": func(_ *testing.T, c *harness.Cluster) {
			c.Run("a gang with finished ranks isn't shrunk into success", shrinkWithFinishedRanks)
		},
		"node-2": func(_ *testing.T, c *harness.Cluster) {
			c.Run("a checkpoint passes a wrapper, and ends the grace", checkpointBehindWrapper)
			c.Run("a member that doesn't save is said to be killed", checkpointIgnored)
			c.Run("a warning passes a wrapper", warningBehindWrapper)
		},
		"node-3": func(_ *testing.T, c *harness.Cluster) {
			c.Run("a service that restarts keeps its GPUs", serviceKeepsItsGPUs)
			c.Run("a purge frees the GPUs at once", purgeAndResubmit)
			c.Run("a preemptor doesn't wait for a download", preemptorPassesDownload)
		},
	})
}

func shrinkWithFinishedRanks(t *testing.T, c *harness.Cluster) {
	elastic := probe.Submit(c, probe.Job{ID: "elastic", Node: "node-1", Priority: 20, Meta: meta{"gang_max_restarts": "0"},
		Groups: one(probe.Group{Count: 8, Milli: 1000, InGroup: `meta { gang_min = "2" }`})})
	first := elastic.WaitStarts(8)
	dependent := probe.Submit(c, probe.Job{ID: "dependent", Node: "node-1", Meta: meta{"gang_after_success": elastic.ID}})
	elastic.Exit(0, slices.DeleteFunc(slices.Clone(first), func(s probe.Start) bool { return s.Index >= 4 })...)
	c.WaitAllocs(elastic.ID, 4, "complete")

	// The preemptor's one member leaves room for the gang's minimum.
	urgent := probe.Submit(c, probe.Job{ID: "needs-six", Node: "node-1", Priority: 90, Groups: one(probe.Group{Milli: 6000})})
	urgent.WaitStarts(1)
	assert.False(t, probe.AnyAlive(first))
	c.WaitStatus(elastic.ID, "to run again", func(s harness.Status) bool {
		require.NotEqual(t, "succeeded", s.State, "four of its members were killed at their work")
		return s.State == "running" && s.Attempt == 2
	})
	second := elastic.WaitStarts(10)[8:]
	assert.Empty(t, dependent.Starts())

	elastic.Exit(0, second...)
	c.EndsAs(elastic.ID, "succeeded")
	dependent.WaitStarts(1)
}

// preempt takes node-2's GPU with a job that ends at once, and waits for that end.
func preempt(c *harness.Cluster, id string) {
	c.T().Helper()
	probe.Submit(c, probe.Job{ID: id, Node: "node-2", Priority: 90, Groups: one(probe.Group{Milli: 1000, Then: "leave 0"})})
	c.EndsAs(id, "succeeded")
}

func checkpointBehindWrapper(t *testing.T, c *harness.Cluster) {
	// The grace is longer than a test waits for anything.
	saver := probe.Submit(c, probe.Job{ID: "saver", Node: "node-2", Priority: 20, Meta: meta{"gang_checkpoint": "SIGUSR1@9m", "gang_max_restarts": "0"},
		Groups: one(probe.Group{Count: 2, Milli: 500, Wrapped: true, ExitOn: "SIGUSR1"})})
	defer c.StopJobs(saver.ID)
	first := saver.WaitStarts(2)
	preempt(c, "after-saver")
	for _, member := range first {
		assert.Equal(t, []string{"SIGUSR1"}, saver.Signals(member))
		assert.Contains(t, c.Output(member.Alloc, "main"), "the wrapper saw 0")
	}

	// To exit with 0 on that signal is to have saved, and not to have finished.
	second := saver.WaitStarts(4)[2:]
	status := c.WaitAttempt(saver.ID, 2)
	assert.NotContains(t, status.JSON, "killed")
	assert.Zero(t, status.Restarts)
	saver.Exit(0, second...)
	c.EndsAs(saver.ID, "succeeded")
}

func checkpointIgnored(t *testing.T, c *harness.Cluster) {
	deaf := probe.Submit(c, probe.Job{ID: "deaf", Node: "node-2", Priority: 20, Meta: meta{"gang_checkpoint": "SIGUSR1@5s"},
		Groups: one(probe.Group{Milli: 1000})})
	defer c.StopJobs(deaf.ID)
	first := deaf.WaitStarts(1)[0]
	deaf.WaitReported(first)
	preempt(c, "after-deaf")
	assert.Equal(t, []string{"SIGUSR1", "SIGINT"}, deaf.Signals(first))
	assert.Contains(t, c.WaitAttempt(deaf.ID, 2).JSON, "had to be killed")
}

func warningBehindWrapper(t *testing.T, c *harness.Cluster) {
	warned := probe.Submit(c, probe.Job{ID: "warned", Node: "node-2", Meta: meta{"gang_walltime": "2h", "gang_warn": "SIGUSR2@59m57s"},
		Groups: one(probe.Group{Wrapped: true})})
	member := warned.WaitStarts(1)[0]
	// Only now is the command sure to catch the signal.
	c.Gangctl("update", "-walltime", "1h", warned.ID)
	c.Eventually("the warning", func() bool { return slices.Contains(warned.Signals(member), "SIGUSR2") })
	warned.Exit(0, member)
	assert.Equal(t, 1, c.EndsAs(warned.ID, "succeeded").Attempt)
	assert.Contains(t, c.Output(member.Alloc, "main"), "the wrapper saw 0")
}

func serviceKeepsItsGPUs(t *testing.T, c *harness.Cluster) {
	server := probe.Submit(c, probe.Job{ID: "server", Type: "service", Node: "node-3", Groups: one(probe.Group{Milli: 2000})})
	server.WaitStarts(1)
	waiting := probe.Submit(c, probe.Job{ID: "waiting", Node: "node-3", Groups: one(probe.Group{Milli: 1000})})
	defer c.StopJobs(waiting.ID, server.ID)
	c.WaitReason(waiting.ID, "queued", "0 of 1")
	comesBack := func(total int) probe.Start {
		c.Eventually("the service to start again", func() bool {
			require.Empty(t, waiting.Starts(), "the waiting job took the service's GPUs")
			return len(server.Starts()) >= total
		})
		return server.WaitStarts(total)[total-1]
	}

	server.Revision = "v2"
	server.Submit()
	updated := comesBack(2)
	assert.Equal(t, "v2", updated.Revision)
	server.Exit(1, updated)
	c.Nomad("alloc", "stop", "-detach", comesBack(3).Alloc)
	comesBack(4)

	c.StopJobs(server.ID)
	waiting.WaitStarts(1)
}

func purgeAndResubmit(t *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, probe.Job{ID: "again", Node: "node-3", Groups: one(probe.Group{Count: 2, Milli: 1000})})
	first := p.WaitStarts(2)
	p.WaitReported(first...)
	c.Nomad("job", "stop", "-purge", "-detach", p.ID)
	waitGone(c, first...)

	// The controller lists everything twice a minute. It must know of the purge without that, so it
	// must know by the time that it has heard of something later.
	probe.Submit(c, probe.Job{ID: "later", Groups: one(probe.Group{Milli: 1500})})
	c.WaitState("later", "invalid")
	c.Consistently("the GPUs aren't booked", time.Second, func() bool { return !strings.Contains(c.Gangctl("gpus", "-json"), `"again"`) })

	p.Submit()
	c.WaitStatus(p.ID, "to run again", func(s harness.Status) bool {
		require.NotContains(t, s.Reason, "retrying")
		return s.State == "running"
	})
	assert.Equal(t, 1, p.WaitStarts(4)[3].Attempt)
	c.StopJobs(p.ID)
}

// Nomad by itself would let a stopped member finish its download, which here never ends.
func preemptorPassesDownload(t *testing.T, c *harness.Cluster) {
	weights := newDownload(t)
	working := probe.Submit(c, probe.Job{ID: "working", Node: "node-3", Priority: 30, Groups: one(probe.Group{Milli: 1000})})
	spared := working.WaitStarts(1)
	loading := probe.Submit(c, probe.Job{ID: "loading", Node: "node-3", Priority: 10, Groups: one(probe.Group{Milli: 1000, InTask: weights.block})})
	waitDownloading(c, loading.ID)

	probe.Submit(c, probe.Job{ID: "urgent", Node: "node-3", Priority: 90, Groups: one(probe.Group{Milli: 1000})}).WaitStarts(1)
	assert.True(t, probe.AnyAlive(spared))
	assert.Empty(t, loading.Starts())
	assert.Zero(t, c.WaitState(loading.ID, "queued").Restarts)
	c.Eventually("the job that ended the download to be purged", func() bool {
		return !strings.Contains(c.Nomad("job", "status"), "caravan-interrupt")
	})
}
