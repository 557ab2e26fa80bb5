package sched

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// busyLoad returns a full cluster of some nodes, with twice as many gangs waiting.
func busyLoad(t *testing.T, nodes int) *load {
	l := newLoad(t, nodes)
	l.fill(10)
	l.arrive(2 * nodes)
	return l
}

func TestReasonsDoNotDependOnWhenTheyAreAskedFor(t *testing.T) {
	prompt, late := busyLoad(t, 60), busyLoad(t, 60)
	want := prompt.scheduler.Decide(&prompt.Snapshot).Waits()
	require.NotEmpty(t, want)

	decision := late.scheduler.Decide(&late.Snapshot)
	got := make([]map[string]Wait, 3)
	var readers sync.WaitGroup
	for i := range got {
		readers.Go(func() { got[i] = decision.Waits() })
	}
	for range 3 {
		late.arrive(100)
		late.Now += 1000
		late.scheduler.Decide(&late.Snapshot)
	}
	readers.Wait()
	for _, waits := range got {
		require.Equal(t, want, waits)
	}
}

func TestAClonePlacesAsItsOriginalAndLearnsByItself(t *testing.T) {
	l := busyLoad(t, 60)
	l.scheduler.Decide(&l.Snapshot)
	learned, err := l.scheduler.SaveWorkload()
	require.NoError(t, err)

	got := make([]Decision, 3)
	var users sync.WaitGroup
	for i := range got {
		users.Go(func() {
			clone := l.scheduler.Clone()
			got[i] = clone.Decide(&l.Snapshot)
			clone.Observe(testGang("odd", testGroup("w", 64, 370)))
			clone.Fragmentation(&l.Snapshot)
		})
	}
	users.Wait()

	after, err := l.scheduler.SaveWorkload()
	require.NoError(t, err)
	require.Equal(t, learned, after)
	want := l.scheduler.Decide(&l.Snapshot)
	require.NotEmpty(t, want.Admissions)
	for _, d := range got {
		requireSameDecision(t, want, d)
	}
}
