package arrays_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func testOwnResults(t *testing.T, c *harness.Cluster) {
	a := submit(c, `
		[ -e "left-$NOMAD_ALLOC_ID" ] && kill -0 "$(cat "left-$NOMAD_ALLOC_ID")" 2>/dev/null && echo "$GANG_INDEX" >>survived
		setsid sleep 600 >/dev/null 2>&1 & echo $! >"left-$NOMAD_ALLOC_ID"
		printf "out %s %s" "$GANG_RANK" "$NOMAD_ALLOC_INDEX"; echo "err $GANG_RANK" >&2
		case "$GANG_INDEX.$GANG_ATTEMPT" in 33.*) exit 7;; 40.1) exit 1;; esac`,
		"-array", "10-49", "-max-parallel", "2", "-gpus", "0.5", "-reuse-members", "-retries", "1", "-output", "log-%a")
	status := a.endsAs("failed")
	assert.ElementsMatch(t, append(firstAttempts(10, 49), "33.2", "40.2"), a.starts())
	assert.Equal(t, counts{Total: 40, Succeeded: 39, Failed: 1}, status.Parts)
	assert.Equal(t, []failedMember{{33, 7}}, status.FailedMembers)
	assert.Empty(t, a.read("survived"), "a task found what the last one had left running")
	assert.Contains(t, []string{"out 27 27err 27\n", "err 27\nout 27 27"}, a.read("log-27"))

	logs := c.TryGangctl("logs", "-rank", "27", a.id)
	assert.Equal(t, harness.Result{Stdout: "[27] out 27 27\n", Stderr: "[27] err 27\n"}, logs)
	assert.Equal(t, "[40] out 40 40\n[40] out 40 40\n", c.Gangctl("logs", "-rank", "40", a.id))
	logs = c.TryGangctl("logs", "-tail", "1", a.id)
	assert.Equal(t, 42, strings.Count(logs.Stdout, "\n"), logs.Stdout)
	assert.NotContains(t, logs.Stderr, "no longer")

	past := a.history(42)
	assert.Equal(t, status.Parts, past.Parts)
	assert.Equal(t, status.FailedMembers, past.FailedMembers)
	var attempts []string
	byAlloc := map[string][]booking{}
	for _, b := range past.Bookings {
		attempts, byAlloc[b.AllocID] = append(attempts, fmt.Sprint(b.Rank, ".", b.Attempt)), append(byAlloc[b.AllocID], b)
		assert.Equal(t, "node-1", b.Node)
	}
	assert.ElementsMatch(t, a.starts(), attempts)
	assert.Less(t, len(byAlloc), 10, "members weren't reused")
	for id, bookings := range byAlloc {
		slices.SortFunc(bookings, func(a, b booking) int { return a.From.Compare(b.From) })
		for i := 1; i < len(bookings); i++ {
			assert.Equal(t, bookings[i-1].Until, bookings[i].From, "the GPU time of %s is billed once", id)
		}
		task := c.Alloc(id).TaskStates["main"]
		assert.WithinDuration(t, task.FinishedAt, bookings[len(bookings)-1].Until, 0)
	}

	again := &array{c: c, id: strings.TrimSpace(c.Gangctl("rerun", "-failed", a.id)), dir: a.dir}
	again.endsAs("failed")
	assert.Equal(t, []string{"33.1", "33.2"}, a.starts()[42:])
}

func testLaterTask(t *testing.T, c *harness.Cluster) {
	a := submit(c, `trap 'echo "$GANG_INDEX" >>signalled' USR1; [ "$GANG_INDEX" != 2 ] || { echo >"ready-$GANG_ATTEMPT"; await end; }`,
		"-n", "5", "-max-parallel", "1", "-reuse-members", "-retries", "0")
	allocOfAttempt := func(attempt int) string {
		c.Eventually("the task's trap", func() bool { return a.read(fmt.Sprint("ready-", attempt)) != "" })
		return c.WaitStatus(a.id, "the task 2 to run", func(s harness.Status) bool {
			return s.Attempt == attempt && len(s.Members) == 1 && s.Members[0].Rank == 2 && s.MemberStatuses()[0] == "running"
		}).Members[0].AllocID
	}
	c.Nomad("alloc", "signal", "-s", "SIGUSR1", allocOfAttempt(1))
	c.Eventually("the signal to reach the task", func() bool { return a.read("signalled") == "2\n" })
	assert.Contains(t, c.TryGangctl("requeue", "-index", "1", a.id).Stderr, "has ended")
	assert.Contains(t, c.TryGangctl("requeue", "-index", "3", a.id).Stderr, "isn't running")
	c.Gangctl("requeue", "-index", "2", a.id)
	// Started again in its allocation, the member would run the task that it was admitted for.
	c.TryNomad("alloc", "restart", allocOfAttempt(2))
	allocOfAttempt(3)
	a.tell("end")
	a.endsAs("succeeded")
	assert.Equal(t, []string{"0.1", "1.1", "2.1", "2.2", "2.3", "3.1", "4.1"}, a.starts())
}

// Together the tasks 1 to 4 outlast the walltime. The task 0 does nothing, since the member's own start counts against it,
// and that takes seconds on a busy machine.
func testWalltime(t *testing.T, c *harness.Cluster) {
	a := submit(c, `trap 'echo "$GANG_INDEX" >>warned' USR1; case "$GANG_INDEX" in 0) ;; 5) await never;; *) sleep 5;; esac`,
		"-n", "6", "-max-parallel", "1", "-reuse-members", "-walltime", "19s", "-warn", "SIGUSR1@4s")
	status := a.endsAs("failed")
	assert.Equal(t, firstAttempts(0, 5), a.starts())
	assert.Equal(t, []failedMember{{Index: 5}}, status.FailedMembers)
	assert.Equal(t, "5\n", a.read("warned"))
	assert.Len(t, c.Status(a.id).Members, 1)
}

func testNoController(t *testing.T, c *harness.Cluster) {
	a := submit(c, "true", "-n", "3", "-max-parallel", "1", "-reuse-members", "-env", "CARAVAN_ADDR=127.0.0.1:1")
	a.endsAs("succeeded")
	assert.Equal(t, firstAttempts(0, 2), a.starts())
	assert.Len(t, c.Status(a.id).Members, 3)
	assert.Contains(t, c.TryGangctl("logs", "-rank", "0", a.id).Stderr, "runs no further task: no controller answered")
}

// Both jobs have one priority, so nothing is preempted: the other one has the better claim by its age alone.
func testYield(t *testing.T, c *harness.Cluster) {
	blocker := submit(c, "await end")
	older := submit(c, "true", "-gpus", "1", "-after-success", blocker.id)
	a := submit(c, `[ -e "`+older.dir+`/starts" ] || sleep 0.3`, "-n", "400", "-max-parallel", "2", "-gpus", "1", "-reuse-members")
	a.waitStart("5.1")
	require.Len(t, c.Status(a.id).Members, 2)
	blocker.tell("end")
	older.endsAs("succeeded")
	a.endsAs("succeeded")
	assert.ElementsMatch(t, firstAttempts(0, 399), a.starts())
	members := c.Status(a.id).Members
	assert.Len(t, members, 3, "one member makes way, and another follows")
}

func TestFailover(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{ACL: true, Nodes: harness.Nodes(1, 0)})
	leader := c.Controller()
	c.AddController(harness.ControllerSpec{})
	c.Eventually("jobs to be told of both controllers", func() bool {
		return regexp.MustCompile(`CARAVAN_ADDR *= "[^"]*,`).MatchString(c.Gangctl("submit", "-print", "-n", "2", "-reuse-members", "true"))
	})
	a := submit(c, "true", "-n", "600", "-max-parallel", "6", "-reuse-members", "-retries", "0")
	c.Eventually("a third of the tasks", func() bool { return len(a.starts()) >= 200 })
	leader.Kill()
	require.Less(t, len(a.starts()), 600)
	assert.Equal(t, counts{Total: 600, Succeeded: 600}, a.endsAs("succeeded").Parts)
	assert.ElementsMatch(t, firstAttempts(0, 599), a.starts())
}
