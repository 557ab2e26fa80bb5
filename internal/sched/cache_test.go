package sched

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// withoutCache returns a scheduler that has learned the same workload, and has kept nothing else.
func withoutCache(s *Scheduler) *Scheduler {
	return &Scheduler{config: s.config, placer: s.placer.Clone()}
}

func requireSameWithoutCache(t require.TestingT, s *Scheduler, snapshot *Snapshot) Decision {
	fresh := withoutCache(s)
	want, got := fresh.Decide(snapshot), s.Decide(snapshot)
	requireSameDecision(t, want, got)
	require.Equal(t, withoutCache(s).Fragmentation(snapshot), s.Fragmentation(snapshot))
	return got
}

func TestWhatIsKeptNeverChangesADecision(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		play(t, func(w *world) {
			snapshot := w.Snapshot
			if rarely(t, "a node changes") {
				node := between(t, "node", 0, len(w.Nodes)-1)
				snapshot.Nodes = withChangedNode(w.Nodes, node)
				changed := &snapshot.Nodes[node]
				changed.Capacity.CPU, changed.Domains = 2*changed.Capacity.CPU, []string{"r3", changed.ID}
				for gpu := range changed.GPUs {
					changed.GPUs[gpu].Unusable, changed.GPUs[gpu].Model = rarely(t, "faulty"), "V100"
				}
			} else if !rarely(t, "compare") {
				return
			}
			requireSameWithoutCache(t, w.scheduler(), &snapshot)
		})
	})
}

// The clusters of play are too small for the placement policy to rank only some of the nodes again.
func TestWhatIsKeptNeverChangesADecisionOnALargerCluster(t *testing.T) {
	l := busyLoad(t, 130)
	admitted := 0
	for step := range 8 {
		for _, a := range requireSameWithoutCache(t, l.scheduler, &l.Snapshot).Admissions {
			at := slices.IndexFunc(l.Gangs, func(g *Gang) bool { return g.ID == a.Gang })
			started := *l.Gangs[at]
			started.Phase, started.Members, started.Started = Active, a.Members, l.Now
			l.Gangs[at] = &started
			admitted++
		}
		l.Gangs = slices.DeleteFunc(l.Gangs, func(g *Gang) bool { return g.Phase == Active && l.IntN(15) == 0 })
		l.arrive(step % 2 * 20)
		l.Now += 30
	}
	require.Greater(t, admitted, 50)
}

func TestANewConfigDropsWhatIsKept(t *testing.T) {
	w := newWorld(t, DefaultConfig(), testNodes(1, 1)...)
	g := testGang("g", testGroup("w", 1, 1000))
	g.Topology.Required = "rack"
	w.submit(g)
	require.Contains(t, w.decide().Waits()["g"].Reason, "unknown topology level")

	w.config.Levels = []string{"rack"}
	require.NoError(t, w.scheduler().Reconfigure(w.config))
	require.Len(t, w.decide().Admissions, 1)
}

func TestGangsThatHaveGoneAreForgotten(t *testing.T) {
	s, err := New(DefaultConfig())
	require.NoError(t, err)
	snapshot := &Snapshot{Nodes: testNodes(1, 1)}
	for i := range 4 * spareCatalogGangs {
		group := testGroup("w", 1, 1000)
		group.Resources.Memory += int64(i)
		snapshot.Gangs = []*Gang{testGang("g", group)}
		s.Decide(snapshot)
	}
	require.Less(t, len(s.cache.catalog.byGang), 2*spareCatalogGangs)
	require.Less(t, len(s.cache.catalog.shapes), 2*spareCatalogGangs)
}
