package gang_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestTwoGangsTheSizeOfTheCluster(t *testing.T) {
	c := start(t, 2, 2)
	// The controller finds both in one cycle.
	harness.Pause(c.Controller())
	first := submitPuppet(t, c, "first", "members=4", "milli=1000")
	second := submitPuppet(t, c, "second", "members=4", "milli=1000")
	harness.Resume(c.Controller())

	gang := first.waitStarts(4, 4)
	waitReason(c, second.name, "0 of 4")
	staysTrue(c, "the second gang has no allocation", func() bool { return len(c.Allocs(second.name)) == 0 })

	first.exit(0, gang...)
	second.waitStarts(4, 4)
	assert.False(t, anyAlive(gang))
}

func TestRoomIsTakenBetweenDecisionAndPlacement(t *testing.T) {
	c, proxy := startBehindProxy(t, 2, 2)
	var decided atomic.Bool
	taken := make(chan struct{})
	release := sync.OnceFunc(func() { close(taken) })
	defer release()
	proxy.Before(func(request *http.Request) {
		if request.Method != http.MethodGet && (request.URL.Path == "/v1/jobs" || request.URL.Path == "/v1/job/gang") {
			decided.Store(true)
			<-taken
		}
	})

	gang := submitPuppet(t, c, "gang", "members=4", "milli=1000", `meta={gang_max_restarts="0"}`)
	c.Eventually("the controller to admit the gang", decided.Load)
	thief := submitPuppet(t, c, "thief", "members=1", "milli=1000", "held=false")
	loot := thief.waitStarts(1, 1)
	release()

	c.Eventually("Nomad to place what fits", func() bool { return len(c.Allocs(gang.name)) > 0 })
	gang.waitHoldsNothing("queued")
	waitReason(c, gang.name, "3 of 4")
	gang.startsStay(0)
	rest := submitPuppet(t, c, "rest", "members=3", "milli=1000", "held=false")
	c.WaitAllocs(rest.name, 3, "running")

	c.StopJobs(rest.name)
	thief.exit(0, loot...)
	gang.waitStarts(4, 4)
}

func TestDrainWhileSmallJobsWait(t *testing.T) {
	t.Parallel()
	o := options(harness.Nodes(2, 2))
	// The small jobs get the gang's room only once that is no longer kept for it.
	o.Controller.Config = `keep_room = "3s"`
	c := harness.Start(t, o)
	gang := submitPuppet(t, c, "gang", "members=4", "milli=1000", `meta={gang_max_restarts="0"}`)
	first := gang.waitStarts(4, 4)
	small := []*puppet{
		submitPuppet(t, c, "small-1", "members=1", "milli=1000"),
		submitPuppet(t, c, "small-2", "members=1", "milli=1000"),
	}
	waitReason(c, "small-2", "")

	c.Nomad("node", "drain", "-enable", "-deadline", "2s", "-detach", "-yes", c.Node(2).ID)
	gang.waitHoldsNothing("queued")
	assert.False(t, anyAlive(first))
	for _, job := range small {
		job.waitStarts(1, 1)
	}

	c.Nomad("node", "drain", "-disable", "-yes", c.Node(2).ID)
	c.Nomad("node", "eligibility", "-enable", c.Node(2).ID)
	waitReason(c, gang.name, "2 of 4")
	assert.Empty(t, c.LiveAllocs(gang.name))
	for _, job := range small {
		job.exit(0, job.starts()...)
	}
	assert.Equal(t, 2, gang.waitStarts(8, 4)[0].attempt, "a drain uses up no restart")
}

func TestPurgeWhileTheEventStreamIsDown(t *testing.T) {
	c, proxy := startBehindProxy(t, 1, 2)
	purged := submitPuppet(t, c, "purged", "milli=1000")
	members := purged.waitStarts(2, 2)
	next := submitPuppet(t, c, "next", "milli=1000")
	waitReason(c, next.name, "0 of 2")

	proxy.Cut(func(*http.Request) bool { return true })
	c.Nomad("job", "stop", "-purge", "-detach", purged.name)
	c.Eventually("the purged job's members to end", func() bool { return len(c.LiveAllocs(purged.name)) == 0 })
	c.Nomad("system", "gc")
	// A restarted server has no events to replay, so the controller can only learn by listing.
	c.Restart(c.Servers[0])
	proxy.Cut(nil)

	next.waitStarts(2, 2)
	assert.False(t, anyAlive(members))
	assert.NotContains(t, c.Gangctl("gpus", "-json"), `"purged"`)
	c.Eventually("the purged job's gate to be removed", func() bool {
		gates, _, err := c.API.Variables().PrefixList("nomad/jobs/purged/", nil)
		require.NoError(t, err)
		return len(gates) == 0
	})
	assert.Len(t, purged.starts(), 2)
	assert.Contains(t, c.Gangctl("gpus", "-json"), `"next"`)
}
