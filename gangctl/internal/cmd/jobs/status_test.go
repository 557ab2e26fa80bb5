package jobs

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/cmd/cli"
	"caravan/gangctl/internal/report"
)

// serve stands in for a controller that answers each route with a value, or with an HTTP status, and for a
// Nomad without jobs. It returns a function that lists the jobs that were cancelled.
func serve(t *testing.T, answers map[string]any) (cancelled func() []string) {
	var mu sync.Mutex
	var ids []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.URL.Path == report.RouteCancel {
			ids = append(ids, r.URL.Query().Get("id"))
		}
		switch answer := answers[r.URL.Path].(type) {
		case nil:
			http.Error(w, "there is none", http.StatusNotFound)
		case int:
			http.Error(w, "this needs read-logs", answer)
		default:
			_ = json.NewEncoder(w).Encode(answer)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("NOMAD_ADDR", server.URL)
	t.Setenv("CARAVAN_ADDR", server.URL)
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return ids
	}
}

func run(t *testing.T, command cli.Command, line string) (out, errOut string, status int) {
	var stdout, stderr strings.Builder
	status = command.Run(t.Context(), cli.Streams{Out: &stdout, Err: &stderr}, strings.Fields(line))
	return stdout.String(), stderr.String(), status
}

var lab = map[string]any{
	report.RouteIdentity: report.Identity{User: "alice"},
	report.RouteCancel:   report.Job{},
	report.RouteQueues:   []report.Queue{{Name: "lab"}, {Name: "vision", Parent: "lab"}, {Name: "speech"}},
	report.RouteJobs: []report.Job{
		{ID: "a", User: "alice", Queue: "vision", State: report.Running},
		{ID: "b", User: "bob", Queue: "lab", State: report.Queued},
		{ID: "c", User: "alice", Queue: "speech", State: report.Queued, Paused: true},
		{ID: "d", User: "alice", Queue: "speech", State: report.Failed},
		{ID: "e", Queue: "speech", State: report.Running},
	},
}

func TestStatusFilters(t *testing.T) {
	serve(t, lab)
	for flags, want := range map[string]string{
		"": "abcde", "-mine": "acd", "-user bob": "b", "-user carol": "", "-queue lab": "ab", "-queue vision": "a",
		"-state queued": "bc", "-state paused": "c", "-state running,failed -mine": "ad", "-state running -state failed -queue speech": "de",
	} {
		out, complaint, _ := run(t, Status(), "-json "+flags)
		var jobs []report.Job
		require.NoError(t, json.Unmarshal([]byte(out), &jobs), complaint)
		require.NotNil(t, jobs, "an empty list is no null")
		ids := ""
		for _, job := range jobs {
			ids += job.ID
		}
		assert.Equal(t, want, ids, flags)
	}
	_, complaint, _ := run(t, Status(), "-queue vison")
	assert.Contains(t, complaint, `no queue "vison"; the nearest is "vision"`)
}

func TestTheListHasTheNamesThatIDsDoNotShow(t *testing.T) {
	var out strings.Builder
	require.NoError(t, showJobs(&out, []report.Job{{ID: "108", Name: "sweep"}, {ID: "train-k3x9q2ab", Name: "train"}, {ID: "web", Name: "web"}}))
	for _, name := range []string{"sweep", "train", "web"} {
		assert.Equal(t, 1, strings.Count(out.String(), name), name)
	}
}

func TestCancelByFilter(t *testing.T) {
	for flags, want := range map[string][]string{"-mine": {"c", "a"}, "-mine -state queued": {"c"}, "-user bob": {"b"}, "-user bob -queue speech": nil} {
		cancelled := serve(t, lab)
		_, complaint, status := run(t, Cancel(), flags)
		assert.Zero(t, status, complaint)
		assert.Equal(t, want, cancelled(), flags)
	}
}

func TestStatusOfOneJob(t *testing.T) {
	serving := report.Member{Rank: 4, AllocID: "new", Status: "running", Ports: map[string]string{"http": "10.0.0.1:2000"}}
	ended := report.Member{Rank: 3, Node: "n1", AllocID: "old", Status: "failed", ExitCode: new(9), Ports: map[string]string{"http": "10.0.0.1:1999"}}
	var out strings.Builder
	require.NoError(t, showJob(&out, &report.Job{
		ID: "a", User: "alice", UserUnverified: true, State: report.Running, RunSeconds: 3725.2, Members: []report.Member{serving},
		FailedMembers: []report.FailedMember{{Index: 17, ExitCode: 3}, {Index: 23}},
		Attempts:      []report.Attempt{{Attempt: 1, Cause: "failure", Reason: "rank 3 failed", Members: []report.Member{ended}}},
		Changes:       []report.Change{{Time: time.Now(), User: "bob", Action: "update", Detail: "priority 60"}},
	}))
	shown := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{
		"User = alice (unverified)", "Time run = 1h2m5s", "Address = 10.0.0.1:2000 (http)", "FAILED INDEX EXIT CODE 17 3 23 -",
		"failure rank 3 failed", "1 3 n1 old failed 9", "bob update: priority 60",
	} {
		assert.Contains(t, shown, want)
	}
	assert.NotContains(t, shown, "1999")
}

func TestLogsOfACollectedJob(t *testing.T) {
	answers := func(output any) map[string]any {
		job := report.Job{ID: "a", Namespace: "default", Type: "batch", State: report.Failed, Attempt: 2, Size: 2}
		job.Run = "r"
		return map[string]any{report.RouteHistoryJob: report.Run{Job: job}, report.RouteHistoryOutput: output}
	}
	serve(t, answers([]report.Output{
		{Job: "a", Attempt: 1, Rank: 1, AllocID: "x", Stdout: []byte("one\ntwo\n")},
		{Job: "a", Attempt: 2, Rank: 0, AllocID: "y", Stdout: []byte("three"), Stderr: []byte("oops\n")},
	}))
	for flags, want := range map[string]string{
		"": "[1] one\n[1] two\n[0] three\n", "-f -rank 1 -no-prefix": "one\ntwo\n", "-latest": "[0] three\n", "-tail 1": "[1] two\n[0] three\n",
	} {
		out, notes, status := run(t, Logs(), flags+" a")
		assert.Equal(t, want, out, flags)
		assert.Equal(t, strings.Contains(want, "three"), strings.Contains(notes, "rank 0 in attempt 2:\n[0] oops\n"), notes)
		assert.Zero(t, status)
	}
	for want, output := range map[string]any{"the history has kept none": []report.Output{}, "needs read-logs": http.StatusForbidden} {
		serve(t, answers(output))
		_, complaint, status := run(t, Logs(), "a")
		assert.Contains(t, complaint, want)
		assert.Equal(t, 1, status)
	}
}
