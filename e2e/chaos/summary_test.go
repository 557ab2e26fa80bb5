//go:build chaos

package chaos_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/chaos/audit"
)

// summarise logs what happened in a run. One with every kind of fault must have brought about all
// that those faults are for, or its checks would pass for lack of evidence.
func summarise(t *testing.T, e audit.Evidence) {
	attempts, ordinary, ends, added := map[string]bool{}, map[string]bool{}, map[audit.End]int{}, 0
	for _, run := range e.Runs {
		if isGang(run.Job) {
			attempts[run.Attempt] = true
		} else {
			ordinary[run.Job] = true
		}
		if e.Allocs[run.Alloc].Added() {
			added++
		}
		ends[run.End]++
	}
	outcomes, dependents, shrinks := map[audit.State]int{}, 0, 0
	for id, gang := range e.Gangs {
		if reports := e.Reports[id]; len(reports) > 0 {
			outcomes[reports[len(reports)-1].State]++
		}
		if gang.After.Job != "" {
			dependents++
		}
	}
	for _, p := range e.Preemptions {
		if p.Shrink {
			shrinks++
		}
	}
	t.Logf("%d faults; %d Caravan jobs in %d attempts; %d ordinary jobs; %d allocations", *faultCount, len(e.Gangs), len(attempts), len(ordinary), len(e.Allocs))
	t.Logf("%d jobs succeeded, %d failed and %d were cancelled; %d had a dependency",
		outcomes[audit.Succeeded], outcomes[audit.Failed], outcomes[audit.Cancelled], dependents)
	t.Logf("%d preemptions, of which %d were shrinks; %d members added; %d members prepared", len(e.Preemptions), shrinks, added, len(e.Prepared))
	t.Logf("%d commands: %d finished, %d crashed, %d saved, %d were stopped and %d killed",
		len(e.Runs), ends[audit.Done], ends[audit.Crashed], ends[audit.Saved], ends[audit.Stopped], ends[""])

	if *only == "" && *faultCount >= len(faults()) {
		for what, count := range map[string]int{
			"whole preemptions": len(e.Preemptions) - shrinks, "shrinks": shrinks, "added members": added, "checkpoints": ends[audit.Saved],
		} {
			assert.Positive(t, count, "the run had no %s", what)
		}
	}
}
