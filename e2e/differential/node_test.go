package differential_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

var (
	moves          = []string{"v1 starts", "hears SIGINT", "exits with 0", "v1 starts on another node"}
	movesWithFiles = []string{"v1 starts", "hears SIGINT", "exits with 0", "v1 starts on another node, and finds the files of v1"}
)

func TestDrain(t *testing.T) { testDrain(t, "caravan") }

func testDrain(t *testing.T, driver string) {
	replicas := func(count, maxParallel int, more string) probe.Group {
		// The slow exit makes replicas that are stopped together be down together.
		return probe.Group{Count: count, Then: "linger=1", InGroup: more + fmt.Sprintf("migrate {\nmax_parallel = %d\nmin_healthy_time = \"1s\"\n}\n", maxParallel)}
	}
	scenarios := map[string]scenario{
		"sticky disk": {
			job: roamingService, group: replicas(1, 1, stickyDisk), story: moves,
			check: func(r *run) { r.waitWarning("without the data") },
		},
		"migrating disk": {job: roamingService, group: replicas(1, 1, migratingDisk), story: movesWithFiles, check: usedNoRestart},
		"one at a time":  {job: roamingService, group: replicas(3, 1, migratingDisk), story: movesWithFiles, mostDown: 1, check: usedNoRestart},
		"two at a time":  {job: roamingService, group: replicas(3, 2, ""), story: moves, mostDown: 2},
		"batch job": {
			// It may run until the drain's deadline.
			job: probe.Job{}, story: []string{"v1 starts"},
		},
	}
	c := startCluster(t, "")
	setEligible(c, 2, false)
	compare(c, driver, scenarios, func(map[string]*run) {
		setEligible(c, 2, true)
		c.Nomad("node", "drain", "-enable", "-deadline", "1h", "-detach", "-yes", c.Node(1).ID)
	})
}

func TestDisconnection(t *testing.T) { testDisconnection(t, "caravan") }

func testDisconnection(t *testing.T, driver string) {
	disconnect := func(settings string) probe.Group {
		return probe.Group{InGroup: "disconnect {\nlost_after = \"1h\"\n" + settings + "\n}"}
	}
	goesOn := func(r *run) {
		r.c.Eventually("the allocation to run again", func() bool {
			alloc := r.c.Alloc(r.first[0].Alloc)
			return alloc.ClientStatus == "running" && alloc.DesiredStatus == "run"
		})
		usedNoRestart(r)
	}
	replaced := []string{"v1 starts", "v1 starts on another node", "the earlier one hears SIGINT", "the earlier one exits with 0"}
	scenarios := map[string]scenario{
		"service that is not replaced": {job: roamingService, group: disconnect("replace = false"), story: []string{"v1 starts"}, check: goesOn},
		"batch job that is not replaced": {
			group: disconnect("replace = false"), story: []string{"v1 starts", "exits with 0"},
			act: func(r *run) {
				goesOn(r)
				r.Exit(0, r.first...)
			},
			check: succeeds,
		},
		"past lost_after": {
			job: roamingService, group: probe.Group{InGroup: "disconnect {\nlost_after = \"1s\"\nreplace = false\n}"},
			story: replaced, check: usedNoRestart,
		},
		"no disconnect block": {job: roamingService, story: replaced, check: usedNoRestart},
		"keep the original": {
			job: probe.Job{Type: "service", InJob: quickReschedule + quickUpdate}, group: disconnect("replace = true\nreconcile = \"keep_original\""),
			story: []string{"v1 starts", "v1 starts on another node", "hears SIGINT", "exits with 0"},
			// The member counts as lost at once, so reconcile isn't followed.
			heldStory: replaced,
			check:     func(r *run) { r.waitWarning("disconnect") },
		},
	}
	c := startCluster(t, harness.FastHeartbeats)
	setEligible(c, 2, false)
	compare(c, driver, scenarios, func(runs map[string]*run) {
		setEligible(c, 2, true)
		harness.Pause(c.Node(1))
		defer harness.Resume(c.Node(1))
		for _, way := range []string{plain, gang, independent} {
			runs["past lost_after/"+way].waitPastLostAfter()
			for _, name := range []string{"past lost_after", "no disconnect block", "keep the original"} {
				r := runs[name+"/"+way]
				r.WaitReported(r.WaitStarts(2)[1])
			}
		}
		node, _, err := c.API.Nodes().Info(c.Node(1).ID, nil)
		require.NoError(t, err)
		require.Equal(t, api.NodeStatusDisconnected, node.Status)
	})
}

// waitPastLostAfter waits until Nomad has given up the first allocation. Nomad sets its one evaluation for that a moment
// before the time that it checks, so on a busy server it can come too early. Another is then asked for, as an operator would.
func (r *run) waitPastLostAfter() {
	const overdue = 10 * time.Second
	r.c.Eventually("Nomad to give up "+r.ID, func() bool {
		alloc := r.c.Alloc(r.first[0].Alloc)
		if alloc.ClientStatus == api.AllocClientStatusUnknown && time.Since(time.Unix(0, alloc.ModifyTime)) > overdue {
			_, _, err := r.c.API.Jobs().ForceEvaluate(alloc.JobID, nil)
			require.NoError(r.t, err)
		}
		return len(r.Starts()) > 1
	})
}

func setEligible(c *harness.Cluster, node int, eligible bool) {
	_, err := c.API.Nodes().ToggleEligibility(c.Node(node).ID, eligible, nil)
	require.NoError(c.T(), err)
}
