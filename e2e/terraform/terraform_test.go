// Package terraform_test makes the calls of Terraform's provider for Nomad through the proxy.
package terraform_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestService(t *testing.T) { testProvider(t, "service") }

func TestBatchJob(t *testing.T) { testProvider(t, "batch") }

func testProvider(t *testing.T, kind string) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 4), ACL: true, Proxy: true})
	scenarios := map[string]func(scenario){
		"lifecycle":             lifecycle,
		"independent":           independentMembers,
		"waits":                 applyWaits,
		"detached":              detachedApply,
		"admitted-before-plan":  admittedBeforePlan,
		"admitted-before-apply": admittedBeforeApply,
		"changed-by-another":    changedByAnother,
		"cancelled":             cancelledWhileWaiting,
		"invalid":               invalidJob,
		"preserve":              preserve,
		"rerun":                 rerunIfDead,
	}
	subtests := map[string]harness.Subtest{}
	for name, play := range scenarios {
		subtests[name] = func(t *testing.T, c *harness.Cluster) { play(newScenario(t, c, kind)) }
	}
	c.Together(subtests)
}

func lifecycle(s scenario) {
	s.apply()
	first := s.runningMembers()
	assert.Equal(s, "running", s.resource.state.status)
	assert.ElementsMatch(s, first, s.resource.state.allocationIDs)
	s.hasEmptyPlan()

	s.job.release = "2"
	s.apply()
	assert.NotSubset(s, first, s.runningMembers())
	s.hasEmptyPlan()

	require.NoError(s, s.resource.destroy())
	s.c.EndsAs(s.job.id, "cancelled")
	s.c.Eventually("the members to end", func() bool { return len(s.c.LiveAllocs(s.job.id)) == 0 })
	stopped, _, err := s.c.API.Jobs().Info(s.job.id, s.c.Query())
	require.NoError(s, err)
	assert.True(s, *stopped.Stop)

	// Nomad still has the stopped job, which must not get in the way of a new resource with the same jobspec.
	s.resource.purgeOnDestroy = true
	s.apply()
	last := s.runningMembers()
	require.NoError(s, s.resource.destroy())
	_, _, err = s.c.API.Jobs().Info(s.job.id, s.c.Query())
	assert.ErrorContains(s, err, "404")
	s.membersEnd(last)
}

func independentMembers(s scenario) {
	s.job.meta = `gang_mode = "independent"`
	s.apply()
	s.c.WaitState(s.job.id, "running")
	s.c.Eventually("all members to run", func() bool { return len(s.startedMembers()) == s.job.count })
	s.hasEmptyPlan()
	members := s.runningMembers()
	assert.Equal(s, "running", s.resource.state.status)
	assert.ElementsMatch(s, members, s.resource.state.allocationIDs)
	require.NoError(s, s.resource.destroy())
	s.membersEnd(members)
}

func applyWaits(s scenario) {
	admit := s.keepQueued()
	result := s.startApply()
	s.c.Consistently("the apply waits", 3*time.Second, func() bool { return len(result) == 0 })
	admit()
	require.NoError(s, <-result)
	s.runningMembers()
}

func detachedApply(s scenario) {
	admit := s.keepQueued()
	s.resource.wait = false
	s.apply()
	assert.Equal(s, "pending", s.resource.state.status)
	admit()
	s.hasEmptyPlan()
	assert.Equal(s, "running", s.resource.state.status)

	// A state that has no jobspec, as after "terraform import", gets it from the admitted version's submission.
	s.resource.state.jobspec = ""
	s.hasEmptyPlan()
}

func admittedBeforePlan(s scenario) {
	play := func(s scenario) error {
		admit := s.createQueued()
		require.NoError(s, s.resource.refresh())
		admit()
		s.job.release = "2"
		_, err := s.configured().diff()
		return err
	}
	assert.NoError(s, play(s))
	assert.ErrorIs(s, play(s.withoutProxy()), errIndexChanged)
}

func admittedBeforeApply(s scenario) {
	play := func(s scenario, wait bool) error {
		admit := s.createQueued()
		s.job.release, s.resource.wait = "2", wait
		planned, err := s.configured().plan()
		require.NoError(s, err)
		require.NotNil(s, planned)
		admit()
		return s.resource.applyPlanned(s.timeout())
	}
	require.NoError(s, play(s, true))
	s.runningMembers()
	assert.ErrorIs(s, play(s.withoutProxy(), false), errIndexChanged)
}

func changedByAnother(s scenario) {
	s.apply()
	theirs := *s.job
	s.job.release, theirs.release = "ours", "theirs"
	_, err := s.configured().plan()
	require.NoError(s, err)

	s.c.Submit(theirs.hcl())
	assert.ErrorIs(s, s.resource.applyPlanned(s.timeout()), errIndexChanged)
	s.c.Eventually("their version to run", func() bool {
		members := s.startedMembers()
		return len(members) == theirs.count && mainTask(members[0]).Meta["release"] == theirs.release
	})
	assert.ErrorIs(s, s.resource.applyPlanned(s.timeout()), errIndexChanged, "their version has been admitted")

	// A refresh shows their jobspec as drift, which the next apply undoes.
	require.NoError(s, s.resource.refresh())
	assert.Equal(s, theirs.hcl(), s.resource.state.jobspec)
	s.apply()
	s.runningMembers()
}

func cancelledWhileWaiting(s scenario) {
	s.keepQueued()
	result := s.startApply()
	s.c.Gangctl("cancel", s.job.id)
	assert.ErrorContains(s, <-result, s.job.id+" was cancelled")
}

func invalidJob(s scenario) {
	s.job.meta = `gang_waltime = "1h"`
	err := s.configured().apply(s.timeout())
	assert.ErrorContains(s, err, "Caravan refuses the job")
	assert.ErrorContains(s, err, "gang_walltime")
	_, _, err = s.c.API.Jobs().Info(s.job.id, s.c.Query())
	assert.ErrorContains(s, err, "404")
}

// The proxy preserves resources by itself, so that works on a Nomad that doesn't know the option too.
func preserve(s scenario) {
	s.apply()
	kept := *s.job
	s.resource.preserveCounts, s.resource.preserveResources = true, true
	s.job.release, s.job.count, s.job.memoryMB = "2", 3, 64
	s.apply()
	s.hasEmptyPlan()

	s.job.count = kept.count
	for _, id := range s.runningMembers() {
		assert.Equal(s, kept.memoryMB, *mainTask(s.c.Alloc(id)).Resources.MemoryMB)
	}
}

func rerunIfDead(s scenario) {
	s.job.finishes = s.job.kind == "batch"
	s.apply()
	if s.job.finishes {
		s.c.EndsAs(s.job.id, "succeeded")
	} else {
		s.c.StopJobs(s.job.id)
	}
	s.c.Eventually("the job to be dead", func() bool {
		require.NoError(s, s.resource.refresh())
		return s.resource.state.status == "dead"
	})
	s.hasEmptyPlan()

	first := s.resource.state.allocationIDs
	s.resource.rerunIfDead = true
	s.apply()
	var again int
	for _, alloc := range s.c.Allocs(s.job.id) {
		if !slices.Contains(first, alloc.ID) && alloc.TaskStates["main"] != nil && !alloc.TaskStates["main"].StartedAt.IsZero() {
			again++
		}
	}
	assert.Equal(s, s.job.count, again, "members that have started again")
}
