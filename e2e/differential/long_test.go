//go:build long

package differential_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

// Under raw_exec the jobs without the hold owe nothing to our driver, and those with it have a gate.

func TestUpdatesAndCrashesUnderRawExec(t *testing.T) { testUpdatesAndCrashes(t, "raw_exec") }
func TestDrainUnderRawExec(t *testing.T)             { testDrain(t, "raw_exec") }
func TestDisconnectionUnderRawExec(t *testing.T)     { testDisconnection(t, "raw_exec") }

func TestForcedDrain(t *testing.T) {
	scenarios := map[string]scenario{
		"service":        {job: roamingService, story: moves, check: usedNoRestart},
		"migrating disk": {job: roamingService, group: probe.Group{InGroup: migratingDisk}, story: movesWithFiles, check: usedNoRestart},
		"batch job": {
			// Nomad leaves it unfinished. A held job is never lost, and runs again.
			story: moves[:3], heldStory: moves, check: usedNoRestart,
		},
	}
	c := startCluster(t, "")
	setEligible(c, 2, false)
	compare(c, "caravan", scenarios, func(map[string]*run) {
		setEligible(c, 2, true)
		c.Nomad("node", "drain", "-enable", "-force", "-detach", "-yes", c.Node(1).ID)
	})
}

func TestReboot(t *testing.T) {
	const quickRestart = "restart { delay = \"1s\" }\n"
	inPlace := []string{"v1 starts", "v1 starts in the same allocation, and finds the files of v1"}
	scenarios := map[string]scenario{
		"service": {
			job: service, group: probe.Group{InGroup: quickRestart}, story: inPlace,
			// A task that was found dead is never started again in its allocation.
			heldStory: []string{"v1 starts", "v1 starts in a new allocation"},
		},
		"sticky disk": {
			job: service, group: probe.Group{InGroup: quickRestart + stickyDisk}, story: inPlace,
			heldStory: []string{"v1 starts", "v1 starts in a new allocation, and finds the files of v1"},
		},
	}
	c := startCluster(t, "")
	compare(c, "caravan", scenarios, func(map[string]*run) {
		require.NoError(t, harness.PowerOff(c.Node(1)))
		c.Restart(c.Node(1))
	})
}

func TestSequences(t *testing.T) {
	stopped := []string{"hears SIGINT", "exits with 0"}
	toRevision := func(r *run, revision string, starts int) {
		r.Revision = revision
		r.Submit()
		r.WaitReported(r.WaitStarts(starts)[starts-1])
	}
	sticky := probe.Group{InGroup: stickyDisk}
	compare(startCluster(t, ""), "caravan", map[string]scenario{
		"two updates and back": {
			job: roamingService, group: sticky,
			act: func(r *run) {
				toRevision(r, "v2", 2)
				toRevision(r, "v3", 3)
				toRevision(r, "v1", 4)
			},
			story: slices.Concat([]string{"v1 starts"},
				stopped, []string{"v2 starts in a new allocation, and finds the files of v1"},
				stopped, []string{"v3 starts in a new allocation, and finds the files of v2"},
				stopped, []string{"v1 starts in a new allocation, and finds the files of v3"}),
		},
		"alloc stop": {
			job: service, group: sticky, check: usedNoRestart,
			act:   func(r *run) { r.c.Nomad("alloc", "stop", "-detach", r.first[0].Alloc) },
			story: slices.Concat([]string{"v1 starts"}, stopped, []string{"v1 starts in a new allocation, and finds the files of v1"}),
		},
		"job stop and run": {
			job: service, group: sticky,
			act: func(r *run) {
				r.c.StopJobs(r.ID)
				r.c.Eventually("the command to end", func() bool { return !r.first[0].Alive() })
				r.Submit()
			},
			story: slices.Concat([]string{"v1 starts"}, stopped, []string{"v1 starts in a new allocation"}),
		},
		"many template changes with hooks": {
			job: batch, group: probe.Group{Hooks: []string{"prestart", "poststop"}}, prepare: withTemplate,
			act: func(r *run) {
				for i, value := range []string{"b", "c", "d", "e"} {
					probe.SetValue(r.c, "values/"+r.ID, value)
					r.WaitReported(r.WaitStarts(i + 2)[i+1])
				}
				r.Exit(0, r.Starts()[4])
			},
			story: slices.Concat([]string{"prestart runs", "v1 starts with a"},
				stopped, []string{"v1 starts in the same allocation with b, and finds the files of v1"},
				stopped, []string{"v1 starts in the same allocation with c, and finds the files of v1"},
				stopped, []string{"v1 starts in the same allocation with d, and finds the files of v1"},
				stopped, []string{"v1 starts in the same allocation with e, and finds the files of v1", "exits with 0", "poststop runs"}),
			check: succeeds,
		},
		"crash after a template change": {
			job: batch, group: probe.Group{InGroup: probe.NeverRetry}, prepare: withTemplate, check: staysFailed,
			act: func(r *run) {
				probe.SetValue(r.c, "values/"+r.ID, "b")
				r.Exit(3, r.WaitStarts(2)[1])
			},
			story: slices.Concat([]string{"v1 starts with a"}, stopped,
				[]string{"v1 starts in the same allocation with b, and finds the files of v1", "exits with 3"}),
		},
		"new tag and then an update": {
			job: service, prepare: func(r *run) { r.setTag("old") },
			act: func(r *run) {
				for _, tag := range []string{"new", "old"} {
					r.setTag(tag)
					r.Submit()
					r.waitTag(tag)
				}
				toRevision(r, "v2", 2)
			},
			story: slices.Concat([]string{"v1 starts"}, stopped, []string{"v2 starts in a new allocation"}),
		},
	}, nil)
}
