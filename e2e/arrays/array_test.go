// Package arrays_test drives single tasks of arrays, and members that run several tasks in turn.
package arrays_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

func TestArrays(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{ACL: true, Nodes: harness.Nodes(1, 2)})
	c = c.User("alice", "submit-job", "read-job", "list-jobs", "read-logs", "read-fs", "alloc-lifecycle")
	c.Together(map[string]harness.Subtest{
		"each task has its own index, output, result and history": testOwnResults,
		"single tasks are cancelled, paused and resumed":          testSingleTasks,
		"a later task is requeued, signalled and restarted":       testLaterTask,
		"the walltime counts for each task":                       testWalltime,
		"a member that reaches no controller ends with its task":  testNoController,
	})
	c.Run("a member yields to a better claim", testYield)
}

// array is a submitted array whose tasks note each start in a folder of the test.
type array struct {
	c       *harness.Cluster
	id, dir string
}

// submit runs a shell script for each task. It can call "await NAME" to wait for tell, and has the folder in $DIR.
func submit(c *harness.Cluster, script string, flags ...string) *array {
	c.T().Helper()
	a := &array{c: c, dir: harness.TempDir(c.T())}
	require.NoError(c.T(), os.Chmod(a.dir, 0o777))
	script = `echo "$GANG_INDEX.$GANG_ATTEMPT" >>"$DIR/starts"; await() { until [ -e "$DIR/$1" ]; do sleep 0.05; done; }; ` + script
	args := slices.Concat([]string{"submit", "-env", "DIR=" + a.dir, "-workdir", a.dir}, flags, []string{"--", "sh", "-c", script})
	a.id = strings.TrimSpace(c.Gangctl(args...))
	return a
}

func (a *array) tell(name string) {
	require.NoError(a.c.T(), os.WriteFile(filepath.Join(a.dir, name), nil, 0o644))
}

func (a *array) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(a.dir, name)) // No task may have written it yet.
	return string(text)
}

// starts returns "INDEX.ATTEMPT" for each start so far, in their order.
func (a *array) starts() []string { return strings.Fields(a.read("starts")) }

func (a *array) waitStart(start string) {
	a.c.T().Helper()
	a.c.Eventually("the start "+start, func() bool { return slices.Contains(a.starts(), start) })
}

// firstAttempts returns the starts of the tasks from first to last.
func firstAttempts(first, last int) (starts []string) {
	for index := first; index <= last; index++ {
		starts = append(starts, fmt.Sprint(index, ".1"))
	}
	return starts
}

type counts struct{ Total, Succeeded, Failed, Cancelled int }

// run is a part of what gangctl status and gangctl history print as JSON.
type run struct {
	State            string
	Parts            counts
	FailedMembers    []failedMember `json:"failed_members"`
	CancelledIndexes string         `json:"cancelled_indexes"`
	Bookings         []booking
}

type failedMember struct {
	Index    int
	ExitCode int `json:"exit_code"`
}

type booking struct {
	Rank, Attempt int
	Cause, Node   string
	AllocID       string `json:"alloc_id"`
	From, Until   time.Time
	ExitCode      *int `json:"exit_code"`
}

// endsAs waits for the array's end, and returns its status.
func (a *array) endsAs(state string) (status run) {
	a.c.T().Helper()
	require.NoError(a.c.T(), json.Unmarshal([]byte(a.c.EndsAs(a.id, state).JSON), &status))
	return status
}

// history waits until the history has the array's end, and the ends of so many attempts.
func (a *array) history(attempts int) (past run) {
	a.c.T().Helper()
	a.c.Poll("the history to be complete", func() error {
		past = run{}
		result := a.c.TryGangctl("history", "-json", a.id)
		_ = json.Unmarshal([]byte(result.Stdout), &past) // What is wrong shows below.
		open := func(b booking) bool { return b.Until.IsZero() || b.Cause == "" }
		if past.State == "" || past.State == "running" || len(past.Bookings) != attempts || slices.ContainsFunc(past.Bookings, open) {
			return fmt.Errorf("it has %d attempts: %s%s", len(past.Bookings), result.Stdout, result.Stderr)
		}
		return nil
	})
	return past
}
