package gang_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
)

func TestBadInput(t *testing.T) {
	c := start(t, 1, 2)
	bystander := submitPuppet(t, c, "bystander")
	gang := bystander.waitStarts(2, 2)

	for job, bad := range map[string]struct {
		variables []string
		// says has patterns for the cause and for the fix.
		says []string
	}{
		"count":         {[]string{"milli=1500"}, []string{"1500", "1000|2000"}},
		"unknown-key":   {[]string{`meta={gang_max_restart="1"}`}, []string{`gang_max_restart\b`, "gang_max_restarts"}},
		"malformed-key": {[]string{`meta={gang_max_restarts="many"}`}, []string{"gang_max_restarts", "many", "number"}},
		"negative-key":  {[]string{`meta={gang_max_restarts="-1"}`}, []string{"gang_max_restarts", "-1"}},
		"system":        {[]string{"type=system", "members=1"}, []string{"system", "batch|hold"}},
	} {
		c.Run(job, func(t *testing.T, c *harness.Cluster) {
			submitPuppet(t, c, job, bad.variables...)
			status := c.WaitState(job, "invalid")
			for _, pattern := range bad.says {
				assert.Regexp(t, pattern, status.Reason)
			}
			assert.Empty(t, c.Allocs(job))
		})
	}

	c.Run("a mended job runs", func(t *testing.T, c *harness.Cluster) {
		submitPuppet(t, c, "count", "milli=500").waitStarts(2, 2)
	})

	c.Run("gang keys without the hold get a warning", func(t *testing.T, c *harness.Cluster) {
		submitPuppet(t, c, "forgetful", "held=false", "members=1", `meta={gang_max_restarts="1"}`).waitStarts(1, 1)
		c.Eventually("a warning in gangctl status", func() bool {
			result := c.TryGangctl("status")
			return slices.ContainsFunc(strings.Split(result.Stdout+result.Stderr, "\n"), func(line string) bool {
				return strings.Contains(line, "forgetful") && strings.Contains(line, "hold")
			})
		})
	})

	c.Run("a bad config names its file and line", func(t *testing.T, c *harness.Cluster) {
		file := c.WriteFile("bad.hcl", "log_level = \"info\"\n\nstart_timeout = \"soon\"\n")
		for _, command := range []string{"agent", "dev"} {
			result := c.TryGangctl(command, "-config", file)
			assert.Equal(t, 1, result.Code)
			assert.Contains(t, result.Stderr, file+":3")
		}
	})

	bystander.startsStay(2)
	assert.True(t, gang[0].alive() && gang[1].alive())
	assert.True(t, slices.ContainsFunc(c.Statuses(), func(s harness.Status) bool { return s.ID == "bystander" && s.State == "running" }))
}
