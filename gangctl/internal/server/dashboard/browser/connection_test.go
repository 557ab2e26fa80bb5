//go:build browser

package browser_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

func TestTokenAndOutage(t *testing.T) {
	bothWays(t, func() *controller {
		c := small()
		c.token = "secret"
		return c
	}, func(b tab, c *controller) {
		b.Shows("form", "token is needed", "Permission denied")
		b.useToken("secret")
		b.Has(".node", 1)
		require.NotContains(b.t, b.Eval("location.href + document.cookie + JSON.stringify(localStorage)"), "secret")

		c.change(func() { c.down = true })
		b.Shows("[role=alert]", "doesn't answer", "out of date")
		b.Shows(".status", "No connection")
		b.lacks("main", "<h1>")
		b.Has(".node", 1)
		c.change(func() { c.down, c.token = false, "another" })
		b.Shows("form", "may not see")
		b.Has(".node", 0)
	})
}

// The status changes while the request is still open. Its timeout would give "No connection".
func TestAFrozenControllerIsNotLive(t *testing.T) {
	bothWays(t, small, func(b tab, c *controller) {
		b.Shows(".status", "Live")
		thawed := make(chan struct{})
		c.change(func() { c.thawed = thawed })
		b.Shows(".status", "No answer")
		b.Shows("[role=alert]", "out of date")
		close(thawed)
		b.Shows(".status", "Live")
	})
}

func TestTimesAreThoseOfTheControllersClock(t *testing.T) {
	bothWays(t, func() *controller {
		c := newController(1, 1)
		c.jobs, c.ahead = nil, 10*time.Minute
		c.addJob("fresh", report.Running).Started = time.Now().Add(c.ahead - 61*time.Minute)
		return c
	}, func(b tab, _ *controller) {
		b.visit("queue")
		b.Shows(`[data-label="Started"]`, "1 h ", " min ago")
	})
}
