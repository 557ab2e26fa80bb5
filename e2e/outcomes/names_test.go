package outcomes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

// Each job has two members, since one alone has no gate.
func oddNames() map[string]harness.Subtest {
	long := strings.Repeat("long-", 30)
	return map[string]harness.Subtest{
		"leading slash": runsUnder("/train", "w", "caravan", nil),
		"double slash":  runsUnder("a//b", "w", "caravan", nil),
		"dots":          runsUnder("llama3.1-8b", "w", "caravan", nil),
		"long":          runsUnder(long, "w", "caravan", nil),
		"punctuation":   runsUnder("modèle?lr=0.1&n=50%#x", "w", "caravan", nil),
		"odd group":     runsUnder("odd-group", "rank 0.1/é", "caravan", nil),
		"raw_exec":      runsUnder("qwen2.5", "v1.0", "raw_exec", nil),
		"array":         runsUnder("sweep/lr0.1", "a/b.c", "caravan", meta{"gang_mode": "independent"}),
	}
}

func runsUnder(id, group, driver string, options meta) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		p := probe.Submit(c, probe.Job{ID: id, Meta: options, Groups: one(probe.Group{Name: group, Count: 2, Driver: driver})})
		// Restarting takes the ID through the rest of what the controller asks of Nomad.
		first := p.WaitStarts(2)
		assert.Equal(t, group, first[0].Group)
		p.Exit(1, first[0])
		restarted := 2
		if options["gang_mode"] == "independent" {
			restarted = 1
			p.Exit(0, first[1])
		}
		p.Exit(0, p.WaitStarts(2 + restarted)[2:]...)
		assert.Equal(t, id, c.EndsAs(id, "succeeded").ID)
		assert.Zero(t, c.TryGangctl("wait", id).Code)
	}
}

func invalidJobStaysListed(t *testing.T, c *harness.Cluster) {
	// Nomad's API takes the end of this ID for a route.
	p := probe.Submit(c, probe.Job{ID: "exp/plan"})
	listed := func() bool {
		return slices.ContainsFunc(c.Statuses(), func(s harness.Status) bool { return s.ID == p.ID && s.State == "invalid" })
	}
	c.Eventually("the job to be listed", listed)
	c.Restart(c.Controller())
	c.Eventually("the job to be listed again", listed)
	assert.Contains(t, c.Status(p.ID).Reason, "rename")
}
