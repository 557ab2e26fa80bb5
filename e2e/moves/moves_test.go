// Package moves_test moves jobs on real agents.
package moves_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const config = `
preemption { min_run_time = "1s" }
moves { restart_cost = "0s" }
queue "default" {}
queue "resumable" { movable = true }
queue "turns" {
  movable = true
  rounds { length = "4s" }
}`

const speeds = "gang_throughput = \"H100=3,A100=1\"\n"

func TestMoves(t *testing.T) {
	t.Parallel()
	controller := harness.ControllerSpec{Config: config}
	c := harness.Start(t, harness.Options{
		Controller: controller,
		Nodes:      []harness.NodeSpec{{GPUs: 4}, {GPUs: 4}, {GPUs: 1}, {GPUs: 1}, {GPUs: 1}, {GPUs: 1, GPUModel: "NVIDIA A100-SXM4-80GB"}},
	})
	c.Together(map[string]harness.Subtest{
		"whole GPUs": func(_ *testing.T, c *harness.Cluster) {
			c.Run("consolidation", onNodes(testConsolidation, "node-1", "node-2"))
			c.Run("failed replica", onNodes(testFailedReplica, "node-1", "node-2"))
		},
		"fractions": func(_ *testing.T, c *harness.Cluster) {
			c.Run("consolidation", onNodes(testFractions, "node-3", "node-4"))
			c.Run("replica", onNodes(testReplica, "node-3", "node-4"))
		},
		"models": func(_ *testing.T, c *harness.Cluster) {
			c.Run("faster", onNodes(testFasterModel, "node-5", "node-6"))
			c.Run("rounds", onNodes(testRounds, "node-5", "node-6"))
		},
	})
	assert.Contains(t, metrics(c), "\ncaravan_moves_total 4\n")
	assert.Contains(t, metrics(c), "\ncaravan_preemptions_total 0\n")
	assert.NotContains(t, metrics(c), "\ncaravan_turns_total 0\n")

	c.AddController(controller)
	c.Run("failover", onNodes(func(t *testing.T, l *lane) {
		testFailover(t, l, func() { harness.Stop(l.Controller()) })
	}, "node-3", "node-4"))
}

func metrics(c *harness.Cluster) string {
	request, err := http.NewRequestWithContext(c.T().Context(), http.MethodGet, c.Controller().Address+"/metrics", nil)
	require.NoError(c.T(), err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.T(), err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.T(), err)
	return string(text)
}

// A job of 4 GPUs finds 6 of 8 free, and a small job on each node. Only one of those is movable.
func testConsolidation(t *testing.T, l *lane) {
	l.runOn("node-1", job{id: "fixed"})
	l.runOn("node-2", job{id: "small", meta: movable})
	large := job{id: "large", milli: 4000}
	p := l.waitPlanToMove(large)
	require.Len(t, p.Moves, 1)
	assert.Contains(t, p.Moves[0].Job, "small")
	assert.Equal(t, []string{"node-2", "node-1"}, []string{p.Moves[0].From[0].Node, p.Moves[0].To[0].Node})
	assert.Empty(t, p.Preempts)
	assert.Regexp(t, `large would move \S*small, and then start.\s+MOVES +FROM +TO .*\s+\S*small +node-2 +node-1 `,
		l.Gangctl("plan", l.WriteFile("large.nomad.hcl", l.hcl(large))))

	l.submit(large)
	l.waitDiary("large", "started node-2")
	l.waitDiary("small", "started node-2", "saving node-2", "saved node-2", "started node-1")
	small := l.WaitAttempt("small", 2)
	assert.Zero(t, small.Restarts)
	assert.Equal(t, moves{Movable: true, Moves: 1}, l.movesOf(small))
	assert.Equal(t, []string{"started node-1"}, l.diary("fixed"))

	l.set("done", true)
	l.EndsAs("small", "succeeded")
	l.Eventually("the history to have the move", func() bool {
		return strings.Contains(l.TryGangctl("history", "-json", "small").Stdout, `"cause": "moved"`)
	})
}

// Two halves of a GPU are put together, and the queue makes one of them movable.
func testFractions(_ *testing.T, l *lane) {
	l.runOn("node-3", job{id: "half", milli: 500, meta: "gang_queue = \"resumable\"\n"})
	l.runOn("node-4", job{id: "other-half", milli: 500, meta: "gang_queue = \"resumable\"\ngang_movable = \"false\"\n"})
	l.submit(job{id: "whole"})
	l.waitDiary("whole", "started node-3")
	l.waitDiary("half", "started node-3", "saving node-3", "saved node-3", "started node-4")
	l.waitDiary("other-half", "started node-4")
}

func testReplica(t *testing.T, l *lane) {
	l.runOn("node-3", job{id: "api", milli: 500, service: true, meta: movable})
	l.runOn("node-4", job{id: "neighbour", milli: 500})
	l.submit(job{id: "training"})
	l.waitDiary("api", "started node-3", "started node-4", "saving node-3", "saved node-3")
	l.waitDiary("training", "started node-3")
	api := l.WaitStatus("api", "one replica", func(s harness.Status) bool { return len(s.Members) == 1 })
	assert.Equal(t, []any{"running", "node-4", 0}, []any{api.State, api.Members[0].Node, api.Restarts})
	assert.Equal(t, moves{Movable: true, Moves: 1}, l.movesOf(api))
}

func testFailedReplica(t *testing.T, l *lane) {
	l.runOn("node-1", job{id: "fragile", service: true, meta: movable})
	l.runOn("node-2", job{id: "bystander"})
	l.set("broken", true)
	l.submit(job{id: "unlucky", milli: 4000})
	fragile := l.WaitStatus("fragile", "the move to be given up", func(s harness.Status) bool {
		return len(s.Members) == 1 && strings.Contains(strings.Join(s.Warnings, " "), "the move of w[0] was given up")
	})
	assert.Equal(t, []string{"running", "node-1"}, []string{fragile.State, fragile.Members[0].Node})
	l.Consistently("the old replica to stay", time.Second, func() bool {
		return slices.Equal(l.diary("fragile"), []string{"started node-1", "crashed node-2"})
	})
	l.WaitReason("unlucky", "queued", "0 of 1")
}

func testFasterModel(t *testing.T, l *lane) {
	l.runOn("node-5", job{id: "first"})
	l.submit(job{id: "hasty", meta: movable + speeds})
	l.waitDiary("hasty", "started node-6")
	l.StopJobs("first")
	l.waitDiary("hasty", "started node-6", "saving node-6", "saved node-6", "started node-5")
	assert.Zero(t, l.WaitAttempt("hasty", 2).Restarts)
}

// Three jobs share two GPUs, and each gets the faster one in its turn.
func testRounds(t *testing.T, l *lane) {
	ids := []string{"turn-a", "turn-b", "turn-c"}
	for _, id := range ids {
		l.submit(job{id: id, meta: speeds + "gang_queue = \"turns\"\n"})
	}
	for _, id := range ids {
		l.Eventually(id+" to get the faster GPU", func() bool { return slices.Contains(l.diary(id), "started node-5") })
	}
	for _, id := range ids {
		status := l.Status(id)
		assert.Zero(t, status.Restarts, id)
		assert.Zero(t, l.movesOf(status).Moves, "a turn of %s counts as a move", id)
	}
}

// The leader ends while the moved job saves. A job that comes meanwhile would fit in the new place, and does not get it.
func testFailover(t *testing.T, l *lane, endLeader func()) {
	from, to := l.nodes[0], l.nodes[1]
	l.runOn(from, job{id: "mover", milli: 500, meta: movable})
	l.runOn(to, job{id: "stayer", milli: 500})
	l.set("slow", true)
	l.submit(job{id: "waiter"})
	l.waitDiary("mover", "started "+from, "saving "+from)
	assert.Equal(t, moves{Movable: true, Moves: 1, MovingTo: []string{to}}, l.movesOf(l.WaitReason("mover", "queued", "to save after SIGUSR1")))

	endLeader()
	l.submit(job{id: "latecomer", milli: 500})
	l.set("slow", false)
	l.waitDiary("waiter", "started "+from)
	l.waitDiary("mover", "started "+from, "saving "+from, "saved "+from, "started "+to)
	mover := l.WaitAttempt("mover", 2)
	assert.Equal(t, []int{0, 1}, []int{mover.Restarts, l.movesOf(mover).Moves})
	assert.Empty(t, l.Allocs("latecomer"))
}
