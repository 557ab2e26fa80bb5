package ha_test

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/internal/names"
)

// The leader is killed while gangs run, start and wait. Before the other controller leads, one
// gang succeeds, one fails for good, and one loses a member.
func TestFailover(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 3), ACL: true, NoController: true})
	proxy := c.NewProxy()
	leader := c.AddController(harness.ControllerSpec{Env: proxy.Env})

	running := newJob(t, c, "running", 2).submit()
	succeeding := newJob(t, c, "succeeding", 2, "milli=1000").submit()
	failing := newJob(t, c, "failing", 2, `meta={gang_max_restarts="0"}`).submit()
	restarting := newJob(t, c, "restarting", 2).submit()
	for _, j := range []*job{running, succeeding, failing, restarting} {
		j.waitRuns(1)
	}
	c.AddController(harness.ControllerSpec{})

	waiting := newJob(t, c, "waiting", 1, "milli=1000").submit()
	afterSuccess := newJob(t, c, "after-success", 1, `meta={gang_after_success="succeeding"}`).submit()
	neverDue := newJob(t, c, "never-due", 1, `meta={gang_after_success="failing"}`).submit()

	// The leader gets as far as placing one more gang, and dies as it opens the gate.
	var opening atomic.Bool
	proxy.Cut(func(request *http.Request) bool {
		opens := request.Method == http.MethodPut && strings.HasSuffix(request.URL.Path, "/"+names.GateTask)
		if opens {
			opening.Store(true)
		}
		return opens
	})
	starting := newJob(t, c, "starting", 2).submit()
	c.Eventually("the leader to try to open the gate", opening.Load)
	leader.Kill()
	for _, j := range []*job{starting, waiting, afterSuccess, neverDue} {
		require.Empty(t, j.starts(), j.name)
	}
	succeeding.tell("end")
	failing.tell("crash-1-1")
	restarting.tell("crash-1-0")

	starting.waitRuns(1)
	waiting.waitRuns(1)
	afterSuccess.waitRuns(1)
	assert.Len(t, succeeding.finished(), 2, "a dependent ran before the work was done")
	restarting.waitRuns(2)
	assert.Contains(t, c.WaitAttempt(restarting.name, 2).JSON, `"restarts": 1`)
	assert.Contains(t, c.WaitState(neverDue.name, "cancelled").Reason, failing.name)
	running.undisturbed()

	rest := []*job{running, restarting, starting, waiting, afterSuccess}
	for _, j := range rest {
		j.tell("end")
	}
	for _, j := range append(rest, succeeding) {
		assert.Equal(t, "succeeded", c.WaitState(j.name, "succeeded", "failed", "cancelled").State, j.name)
		assert.Len(t, j.finished(), j.members, j.name)
	}
	assert.Equal(t, 3, c.TryGangctl("wait", failing.name).Code)
	assert.Contains(t, c.WaitState(failing.name, "failed").Reason, "member[1]")
	assert.Empty(t, failing.finished())
	for j, runs := range map[*job]int{running: 1, succeeding: 1, failing: 1, restarting: 2, starting: 1, waiting: 1, afterSuccess: 1, neverDue: 0} {
		assert.Len(t, j.starts(), runs*j.members, j.name)
	}
}
