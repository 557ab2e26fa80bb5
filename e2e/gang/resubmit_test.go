package gang_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestResubmission(t *testing.T) {
	c := start(t, 1, 2)
	c.Together(map[string]harness.Subtest{
		"the same example restarts nothing":      sameExampleRestartsNothing,
		"nor does it once a member has finished": sameFileAfterAMemberFinished,
		"a changed file restarts the gang whole": changedFileRestartsWhole,
	})
	c.Run("only the same file runs an ended gang again", onlyResubmissionReruns)
}

func sameExampleRestartsNothing(t *testing.T, c *harness.Cluster) {
	variables := []string{"members=2", "steps=3600"}
	if c.NomadBefore("1.11.1") {
		// It can't keep halves apart on this cluster's one node.
		variables = append(variables, "milli=600")
	}
	submit := func() { c.SubmitFile(harness.Example("train.nomad.hcl"), variables...) }
	submit()
	before := c.WaitState("train", "running")
	c.WaitStdout(before.Members[0].AllocID, "train", "met the gang")
	for range 2 {
		submit()
		staysTrue(c, "train has its two allocations", func() bool {
			return len(c.Allocs("train")) == 2 && len(c.LiveAllocs("train")) == 2
		})
	}
	after := c.Status("train")
	assert.Equal(t, "running", after.State)
	assert.Equal(t, 1, after.Attempt)
	assert.Equal(t, before.Members, after.Members)
	for _, alloc := range c.Allocs("train") {
		assert.Zero(t, alloc.TaskStates["train"].Restarts)
	}
	c.StopJobs("train")
}

func sameFileAfterAMemberFinished(t *testing.T, c *harness.Cluster) {
	p := submitPuppet(t, c, "partly-done")
	gang := p.waitStarts(2, 2)
	p.exit(0, gang[0])
	c.WaitAllocs(p.name, 1, "complete")

	p.submit()
	p.startsStay(2)
	assert.True(t, gang[1].alive())
	assert.Equal(t, "running", c.Status(p.name).State)

	p.exit(0, gang[1])
	p.waitHoldsNothing("succeeded")
	p.startsStay(2)
}

func changedFileRestartsWhole(t *testing.T, c *harness.Cluster) {
	p := submitPuppet(t, c, "changed")
	old := p.waitStarts(2, 2)

	p.submit("revision=2")
	changed := p.waitStarts(4, 2)
	assert.False(t, anyAlive(old))
	assert.Equal(t, []string{"2", "2"}, []string{changed[0].revision, changed[1].revision})

	// Nomad alone would only add a member for a higher count.
	p.submit("revision=2", "members=3")
	grown := p.waitStarts(7, 3)
	assert.False(t, anyAlive(changed))
	p.exit(0, grown...)
	p.waitHoldsNothing("succeeded")
}

func onlyResubmissionReruns(t *testing.T, c *harness.Cluster) {
	p := submitPuppet(t, c, "rerun")
	p.exit(0, p.waitStarts(2, 2)...)
	p.waitHoldsNothing("succeeded")

	p.submit()
	gang := p.waitStarts(4, 2)
	// The gang ends while its job is in the held form, which Nomad shows as pending for ever.
	p.submit()
	p.startsStay(4)
	p.exit(0, gang...)
	p.waitHoldsNothing("succeeded")

	c.Nomad("job", "eval", "-detach", p.name)
	c.Restart(c.Controller())
	c.AddNode(harness.NodeSpec{GPUs: 1})
	p.startsStay(4)
	require.Equal(t, "succeeded", c.Status(p.name).State)
	c.Nomad("system", "gc")
	c.Restart(c.Controller())
	p.startsStay(4)

	p.submit()
	p.waitStarts(6, 2)
}
