package sched

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheLearnedWorkloadSurvives(t *testing.T) {
	snapshot := &Snapshot{Nodes: testNodes(1, 1), Others: []Other{{Member: Member{GPUs: []BookedShare{{GPU: 0, Milli: 600}}}}}}
	taught, err := New(DefaultConfig())
	require.NoError(t, err)
	require.Equal(t, 400.0, taught.Fragmentation(snapshot).Cluster.Fragmented)
	taught.Observe(testGang("g", testGroup("w", 1, 400)))
	require.Zero(t, taught.Fragmentation(snapshot).Nodes[0].Fragmented, "such gangs can use the remainder")

	saved, err := taught.SaveWorkload()
	require.NoError(t, err)
	next, err := New(DefaultConfig())
	require.NoError(t, err)
	require.NoError(t, next.LoadWorkload(saved))
	require.Error(t, next.LoadWorkload([]byte(`{"version": 99}`)))

	config := DefaultConfig()
	config.Policy = "nonsense"
	require.Error(t, next.Reconfigure(config))
	config.Policy = "bestfit"
	require.NoError(t, next.Reconfigure(config))
	assert.Equal(t, "bestfit", next.Policy())
	assert.Equal(t, taught.Fragmentation(snapshot), next.Fragmentation(snapshot))
}

func TestOddSnapshots(t *testing.T) {
	w := newWorld(t, DefaultConfig())
	w.submit(testGang("g", testGroup("none", 0, 1000), testGroup("w", 2, 1000)))
	wait := w.decide().Waits()["g"]
	assert.Contains(t, wait.Reason, "the cluster has no nodes")
	assert.Equal(t, []Lack{{Group: "w", Members: 2, GPUMilli: 2000, Nodes: 2}}, wait.Lacks)

	// Nomad has overbooked one GPU, and another has vanished from under its booking.
	w.Nodes = testNodes(1, 3)
	w.Others = []Other{{Member: Member{GPUs: []BookedShare{{GPU: 0, Milli: 800}, {GPU: 0, Milli: 800}, {GPU: 7, Milli: 1000}}}}}
	d := w.scheduler().Decide(&w.Snapshot)
	require.Len(t, d.Admissions, 1)
	for _, m := range d.Admissions[0].Members {
		assert.NotZero(t, m.GPUs[0].GPU)
	}
}

// More victims than the short list, and than are each tried for sparing.
func TestALargePreemptorStopsNoMoreThanItNeeds(t *testing.T) {
	w := newWorld(t, DefaultConfig(), testNodes(100, 4)...)
	for i := range 400 {
		w.submit(testGang(fmt.Sprint("low", i*7919%400), testGroup("w", 1, 1000)))
	}
	w.decide()
	w.advance(100)
	high := testGang("high", testGroup("w", 70, 4000), testGroup("x", 1, 1000))
	high.Priority = 90
	w.submit(high)
	require.Len(t, w.decide().Stops, 281)
	w.exitAll()
	w.decide()
	assert.Equal(t, Active, high.Phase)
}

func TestGangsFarBackInLineHaveReasonsToo(t *testing.T) {
	w := newWorld(t, DefaultConfig(), testNodes(2, 1)...)
	w.Others = []Other{{Member: Member{GPUs: []BookedShare{{GPU: 0, Milli: 1000}}}}}
	for i := range 2 * maxPlannedWhole {
		w.submit(testGang(fmt.Sprintf("g%03d", i), testGroup("a", 1, 600+i), testGroup("b", 1, 600)))
	}
	waits := w.decide().Waits()
	assert.Contains(t, waits["g000"].Reason, "1 of 2 members fit")
	assert.Contains(t, waits["g127"].Reason, "each of its 2 members fits somewhere")
	assert.Equal(t, 128, waits["g127"].Position)
}
