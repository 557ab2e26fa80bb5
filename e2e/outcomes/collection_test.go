package outcomes_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

func TestCollection(t *testing.T) {
	c := start(t, "", harness.NodeSpec{GPUs: 2})
	c.Together(map[string]harness.Subtest{
		"a member that was stopped isn't complete": stoppedMembers,
		"one that was killed is said to be":        killedMember,
	})
	c.Run("results outlive their jobs", resultsOutliveJobs)
	c.Run("under constant collection", func(t *testing.T, c *harness.Cluster) {
		collectConstantly(t, c)
		c.Together(map[string]harness.Subtest{
			"an array succeeds":            arraySucceeds(20),
			"a gang that fails runs again": failedGangRunsAgain,
			"sticky disks are kept":        gangKeepsDisks,
		})
	})
}

func waitStatuses(c *harness.Cluster, job string, want ...string) {
	c.T().Helper()
	c.WaitStatus(job, fmt.Sprint("members that are ", want), func(s harness.Status) bool {
		statuses := s.MemberStatuses()
		if len(statuses) == 0 || slices.Contains(statuses, "running") || slices.Contains(statuses, "pending") {
			return false
		}
		require.Equal(c.T(), want, statuses, s.JSON)
		return true
	})
}

func stoppedMembers(_ *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, probe.Job{ID: "broken", Meta: meta{"gang_max_restarts": "0"}, Groups: one(probe.Group{Count: 3})})
	gang := p.WaitStarts(3)
	slices.SortFunc(gang, func(a, b probe.Start) int { return a.Index - b.Index })
	p.Exit(0, gang[0])
	c.WaitAllocs(p.ID, 1, "complete")
	p.Exit(5, gang[1])
	c.EndsAs(p.ID, "failed")
	waitStatuses(c, p.ID, "complete", "failed", "stopped")
}

func killedMember(_ *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, probe.Job{ID: "stubborn", Groups: one(probe.Group{ExitOn: "SIGHUP", InTask: `kill_timeout = "1s"`})})
	p.WaitReported(p.WaitStarts(1)...)
	c.Gangctl("cancel", p.ID)
	c.EndsAs(p.ID, "cancelled")
	waitStatuses(c, p.ID, "killed")
}

// collect runs Nomad's garbage collection until that has taken the jobs.
func resultsOutliveJobs(t *testing.T, c *harness.Cluster) {
	never := meta{"gang_max_restarts": "0"}
	for _, job := range []probe.Job{
		{ID: "not-found", Meta: never, Groups: one(probe.Group{Then: "leave 127"})},
		{ID: "bad-array", Meta: meta{"gang_max_restarts": "0", "gang_mode": "independent"}, Groups: one(probe.Group{Count: 2, Then: "leave $((GANG_RANK * 7))"})},
		{ID: "fine", Groups: one(probe.Group{Then: "leave 0"})},
		{ID: "plain-good", Plain: true, Groups: one(probe.Group{Then: "leave 0"})},
		{ID: "plain-bad", Plain: true, Groups: one(probe.Group{Then: "leave 1", InGroup: probe.NeverRetry})},
	} {
		probe.Submit(c, job)
	}
	codes, before := map[string]int{"not-found": 127, "bad-array": 7, "fine": 0}, map[string]harness.Status{}
	for job, code := range codes {
		require.Equal(t, code, c.TryGangctl("wait", job).Code, job)
		before[job] = c.Status(job)
	}
	require.Contains(t, before["not-found"].Reason, "127")
	c.WaitAllocs("plain-good", 1, "complete")
	c.WaitAllocs("plain-bad", 1, "failed")

	c.Collect("not-found", "bad-array", "fine", "plain-good", "plain-bad")
	check := func(round string) {
		for job, code := range codes {
			assert.Equal(t, code, c.TryGangctl("wait", job).Code, job)
			after := c.Status(job)
			assert.Equal(t, before[job].State, after.State, job)
			if code != 0 {
				assert.Equal(t, before[job].Reason, after.Reason, job)
			}
		}
		for id, dependency := range map[string]struct{ key, job, outcome string }{
			"after-good":     {"gang_after_success", "plain-good", "succeeded"},
			"after-bad":      {"gang_after_failure", "plain-bad", "succeeded"},
			"never-after-it": {"gang_after_success", "plain-bad", "cancelled"},
		} {
			probe.Submit(c, probe.Job{ID: id + round, Meta: meta{dependency.key: dependency.job}, Groups: one(probe.Group{Then: "leave 0"})})
			defer c.EndsAs(id+round, dependency.outcome)
		}
	}
	check("-1")
	c.Restart(c.Controller())
	check("-2")
}

// collectConstantly runs Nomad's garbage collection twice a second until the test ends.
func collectConstantly(t *testing.T, c *harness.Cluster) {
	var collector sync.WaitGroup
	t.Cleanup(collector.Wait)
	collector.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(500 * time.Millisecond) {
			assert.NoError(t, c.API.System().GarbageCollect())
		}
	})
}

func arraySucceeds(size int) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		p := probe.Submit(c, probe.Job{ID: "array", Meta: meta{"gang_mode": "independent"}, Groups: one(probe.Group{Count: size, Then: "leave 0"})})
		starts := p.WaitStarts(size)
		c.EndsAs(p.ID, "succeeded")
		ran := map[int]bool{}
		for _, start := range starts {
			ran[start.Index] = true
		}
		assert.Len(t, ran, size)
		assert.Len(t, p.Starts(), size, "each member ran once")
	}
}

func failedGangRunsAgain(t *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, probe.Job{ID: "third-time", Groups: one(probe.Group{Then: "leave $((GANG_ATTEMPT < 3))"})})
	status := c.EndsAs(p.ID, "succeeded")
	assert.Len(t, p.Starts(), 3)
	assert.Equal(t, 2, status.Restarts)
}
