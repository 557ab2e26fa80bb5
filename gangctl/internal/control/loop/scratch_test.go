package loop

import (
	"maps"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"

	"caravan/gangctl/internal/control/accounting"
	"caravan/gangctl/internal/control/act"
	"caravan/gangctl/internal/control/record"
	"caravan/gangctl/internal/control/snapshot"
	"caravan/gangctl/internal/control/state"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

// CheckAgainstScratch holds a cycle, which has looked only at the jobs that it took to have changed, to one
// that looks at all and has kept nothing. It must be called from Hooks.Cycled. The simulation does so after
// every cycle of a third of its seeds.
func (c *Controller) CheckAgainstScratch(t testing.TB, published *state.State) {
	scratch := c.observeFromScratch(published)
	for key, want := range scratch.Jobs {
		got := published.Jobs[key]
		if got == nil {
			assert.False(t, want.Managed || c.jobs.mirror.Has(key), "%s is missing from the state", key)
			continue
		}
		assertSame(t, factsOf(want), factsOf(got), "the facts of %s", key)
		c.checkNothingIsDue(t, scratch, want)
	}
	assertSame(t, published.Derived, scratch.Derived, "the derived jobs")
	assert.Equal(t, scratch.NewlyWaiting, published.NewlyWaiting)

	scratch.Snapshot = published.Snapshot
	want, got := snapshot.Fresh(&scratch.State, nil), published.Snapshot
	assertSame(t, want.Others, got.Others, "what is held outside any gang")
	if assert.Equal(t, gangIDs(want), gangIDs(got), "the gangs of the snapshot") {
		for i, gang := range want.Gangs {
			assertSame(t, gang, got.Gangs[i], "%s in the snapshot", gang.ID)
		}
	}

	ledger := accounting.NewLedger(record.Usage{})
	for key, j := range scratch.Jobs {
		account, shares := holdingOf(&scratch.State, j)
		ledger.Hold(key, account, shares)
	}
	assertSame(t, ledger.BookedMilli(), c.statistics.ledger.BookedMilli(), "what the accounts hold")
}

// observeFromScratch returns a table that has only what a controller must remember: the records, the work
// under way, and the memory of the attempts. All else comes from the mirror, for every job.
func (c *Controller) observeFromScratch(published *state.State) *jobTable {
	scratch := newJobTable(published.Config, hclog.NewNullLogger())
	scratch.GPUUse = published.GPUUse
	scratch.mirror, scratch.UnreadableRecords = c.jobs.mirror, published.UnreadableRecords
	scratch.UnsavedOutcomes, scratch.Directory = maps.Clone(published.UnsavedOutcomes), published.Directory
	for key, j := range published.Jobs {
		fresh := scratch.edit(key)
		*fresh = *j
		fresh.PastMaxWaiting = false
		if j.HasSpec() {
			fresh.Description = nil
		}
	}
	for job := range c.jobs.mirror.Jobs() {
		scratch.edit(job.Key)
	}
	if assert.ObjectsAreEqual(published.Nodes, c.jobs.mirror.Nodes()) {
		// Placements refer to this cluster, and filters are compared by their addresses.
		scratch.Nodes, scratch.Cluster, scratch.changeAll = published.Nodes, published.Cluster, false
	}
	scratch.observe(published.Now, published.Endings)
	scratch.limitLine(published.Snapshot.Promised)
	return scratch
}

// facts is what observe works out for a job.
type facts struct {
	Job                                       *jobspec.Job
	Allocs                                    any
	Resubmitted, LookupIndex, NotedOutcome    uint64
	Settled, PastLimit, HasConfigProblem      bool
	AwaitsDrainTurn, AwaitsPredecessorExit    bool
	SiblingsFailedToStart, Missing, IsPlacing bool
	ParentAwaitsOutcome, ParentLacksSuccesses bool
	Withheld                                  string
	Verdict                                   *state.Verdict
	Gang                                      sched.Gang
}

func factsOf(j *state.Job) facts {
	f := facts{
		Job: j.Job, Allocs: j.Allocs, Resubmitted: j.Resubmitted, LookupIndex: j.LookupIndex, NotedOutcome: j.NotedOutcomeIndex,
		PastLimit: j.PastMaxWaiting, HasConfigProblem: j.ConfigProblem != nil, AwaitsDrainTurn: j.AwaitsDrainTurn,
		AwaitsPredecessorExit: j.AwaitsPredecessorExit, SiblingsFailedToStart: j.SiblingsFailedToStart, Missing: !j.MissingSince.IsZero(),
		IsPlacing: j.Placing != nil, ParentAwaitsOutcome: j.ParentAwaitsOutcome, Verdict: j.Vetting.Verdict,
		ParentLacksSuccesses: j.ParentLacksSuccesses, Withheld: j.Withheld,
	}
	if j.HasSpec() && j.Work == nil {
		f.Settled, f.Gang = j.Settled, j.Description.Gang
	}
	return f
}

// checkNothingIsDue fails for a job that the cycle should have started work on.
func (c *Controller) checkNothingIsDue(t testing.TB, scratch *jobTable, j *state.Job) {
	if _, awaitsBatch := c.cleaner.due[j.Key]; !j.Managed || j.Work != nil || j.LookupIndex != 0 || awaitsBatch {
		return
	}
	if j.Failure != nil {
		assert.True(t, j.Now.Before(j.Failure.RetryAt), "%s is due for another try", j.Key)
		return
	}
	assert.Nil(t, j.Next(), "%s has an action that nobody carries out", j.Key)
	derived := scratch.DerivedJobs(j.Key)
	if j.Phase() == record.Split && !slices.ContainsFunc(derived, mayStartAnew) {
		action, orders, _ := j.NextForDerived(state.AsDerivedJobs(derived))
		assert.Nil(t, action, "%s has an action that nobody carries out", j.Key)
		assert.Empty(t, act.DerivedJobsOf(orders), "%s has orders that nobody gives", j.Key)
	}
}

func gangIDs(s *sched.Snapshot) (ids []string) {
	for _, gang := range s.Gangs {
		ids = append(ids, gang.ID)
	}
	return ids
}

// assertSame is assert.Equal, and much quicker for values that are.
func assertSame(t testing.TB, want, got any, message ...any) {
	if !reflect.DeepEqual(want, got) {
		assert.Equal(t, want, got, message...)
	}
}
