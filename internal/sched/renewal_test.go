package sched

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// In each case the members a and b of an array hold the two GPUs of a node, with 10 of 100 seconds left, and a asks.
func TestRenew(t *testing.T) {
	const now = 90
	waiting := func(id string, milli int, submitted Seconds) *Gang {
		g := testGang(id, testGroup("g", 1, milli))
		g.Submitted, g.Walltime = submitted, 100
		return g
	}
	type change func(s *Snapshot, c *Config, r *Renewals)
	add := func(g *Gang) change {
		return func(s *Snapshot, _ *Config, _ *Renewals) { s.Gangs = append(s.Gangs, g) }
	}
	older := add(waiting("older", 1000, 1))
	reserve := func(gpus uint64) change {
		return func(s *Snapshot, _ *Config, _ *Renewals) {
			s.Advance = []AdvanceReservation{{Name: "r", Start: 150, End: 300, Nodes: []ReservedNode{{GPUs: gpus}}}}
		}
	}
	for name, c := range map[string]struct {
		changes []change
		granted bool
	}{
		"nobody waits":       {nil, true},
		"a younger job":      {[]change{add(waiting("younger", 1000, 50))}, true},
		"an older job":       {[]change{older}, false},
		"one of its own":     {[]change{older, func(_ *Snapshot, _ *Config, r *Renewals) { r.Alike = map[string]bool{"older": true} }}, true},
		"b has made way":     {[]change{older, func(_ *Snapshot, _ *Config, r *Renewals) { r.Exiting = map[string]bool{"b": true} }}, true},
		"a backfill promise": {[]change{add(waiting("wide", 2000, 1))}, false},
		"it ends before the promise": {[]change{
			add(waiting("wide", 2000, 1)), func(_ *Snapshot, _ *Config, r *Renewals) { r.Next[0].Walltime = 5 },
		}, true},
		"its GPU is reserved":     {[]change{reserve(1)}, false},
		"another GPU is reserved": {[]change{reserve(2)}, true},
		"its GPU is unusable, and another is free": {[]change{func(s *Snapshot, _ *Config, _ *Renewals) {
			s.Nodes[0].GPUs[0].Unusable, s.Gangs = true, s.Gangs[:1]
		}}, false},
		"its node drains": {[]change{func(_ *Snapshot, _ *Config, r *Renewals) {
			r.Next[0].Groups[0].Nodes = &NodeFilter{Cause: []uint16{1}, Causes: []string{"draining"}}
		}}, false},
		"the limit was lowered": {[]change{func(_ *Snapshot, c *Config, _ *Renewals) {
			c.Queues = []Queue{{Name: DefaultQueue, Weight: 1, Limit: new(1.0)}}
		}}, false},
	} {
		t.Run(name, func(t *testing.T) {
			snapshot, config := &Snapshot{Now: now, Nodes: testNodes(1, 2)}, DefaultConfig()
			for gpu, id := range []string{"a", "b"} {
				g := waiting(id, 1000, 10)
				g.Phase, g.Members = Active, []Member{{Resources: g.Groups[0].Resources, GPUs: []BookedShare{{GPU: gpu, Milli: 1000}}}}
				snapshot.Gangs = append(snapshot.Gangs, g)
			}
			asked := Renewals{Next: []*Gang{waiting("a", 1000, 10)}}
			for _, change := range c.changes {
				change(snapshot, &config, &asked)
			}
			s, err := New(config)
			require.NoError(t, err)
			before := slices.Clone(snapshot.Gangs)
			assert.Equal(t, c.granted, s.Renew(snapshot, s.Decide(snapshot), asked)["a"])
			assert.Equal(t, before, snapshot.Gangs)
		})
	}
}
