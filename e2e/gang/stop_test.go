package gang_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

func TestStopCancelsInEveryState(t *testing.T) {
	t.Parallel()
	o := options(harness.Nodes(1, 2))
	// A delay this long keeps a failed gang between its attempts.
	o.Controller.Config = `restart_delay = "1h"`
	c := harness.Start(t, o)
	cancel := func(p *puppet, starts int) {
		p.c.Nomad("job", "stop", "-detach", p.name)
		p.waitHoldsNothing("cancelled")
		p.startsStay(starts)
		assert.False(p.t, anyAlive(p.starts()))
	}

	c.Run("starting", func(t *testing.T, c *harness.Cluster) {
		harness.Pause(c.Node(1))
		defer harness.Resume(c.Node(1))
		p := submitPuppet(t, c, "starting")
		c.WaitState(p.name, "starting")
		c.WaitAllocs(p.name, 2, "pending")
		c.Nomad("job", "stop", "-detach", p.name)
		harness.Resume(c.Node(1))
		p.waitHoldsNothing("cancelled")
		p.startsStay(0)
	})
	c.Run("queued", func(t *testing.T, c *harness.Cluster) {
		runFraction(c, "occupant", "1000")
		p := submitPuppet(t, c, "queued", "milli=1000")
		waitReason(c, p.name, "1 of 2")
		c.StopJobs(p.name, "occupant")
		p.waitHoldsNothing("cancelled")
		p.startsStay(0)
		assert.Empty(t, c.Allocs(p.name))
	})
	c.Together(map[string]harness.Subtest{
		"running": func(t *testing.T, c *harness.Cluster) {
			p := submitPuppet(t, c, "running")
			p.waitStarts(2, 2)
			cancel(p, 2)
			p.submit()
			p.waitStarts(4, 2)
		},
		"between attempts": func(t *testing.T, c *harness.Cluster) {
			p := submitPuppet(t, c, "between")
			p.exit(1, p.waitStarts(2, 2)[0])
			p.waitHoldsNothing("queued")
			cancel(p, 2)
		},
		"invalid": func(t *testing.T, c *harness.Cluster) {
			p := submitPuppet(t, c, "invalid", "milli=1500")
			c.WaitState(p.name, "invalid")
			cancel(p, 0)
		},
	})
}
