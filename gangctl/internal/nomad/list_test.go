package nomad_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/nomad"
)

const job = `{"ID": "train", "Namespace": "default", "CreateIndex": 5, "ModifyIndex": 5, "JobModifyIndex": 5}`

// serve returns a client of a server at the index 5, which has nothing where answer returns "".
// The path of a blocking query comes with its index.
func serve(t *testing.T, answer func(path string) string) *nomad.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, header := range []string{"X-Nomad-Index", "X-Nomad-LastContact"} {
			w.Header().Set(header, "5")
		}
		path := r.URL.Path
		if index := r.URL.Query().Get("index"); index != "" {
			path += "?index=" + index
		}
		if body := answer(path); body != "" {
			_, _ = io.WriteString(w, body)
		} else {
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	client, err := api.NewClient(&api.Config{Address: server.URL})
	require.NoError(t, err)
	return nomad.New(client)
}

func TestRegistrationBetweenTheListsOfJobsAndEvaluations(t *testing.T) {
	var stopped atomic.Bool
	client := serve(t, func(path string) string {
		switch {
		case path == "/v1/evaluations":
			stopped.Store(true)
			return `[{"ID": "e", "Namespace": "default", "JobID": "train", "TriggeredBy": "job-register", "CreateIndex": 9}]`
		case path == "/v1/job/train" && stopped.Load():
			return `{"ID": "train", "Namespace": "default", "CreateIndex": 5, "ModifyIndex": 9, "JobModifyIndex": 9, "Stop": true}`
		}
		return cmp.Or(map[string]string{"/v1/jobs": "[" + job + "]", "/v1/job/train": job}[path], "[]")
	})
	mirror := nomad.NewMirror()
	require.NoError(t, mirror.List(t.Context(), client, keepNothing))
	require.True(t, mirror.Entry(jobspec.Key{Namespace: "default", ID: "train"}).Job.Stop, "the stop would be taken for a request to run again")
}

func TestPurgeBetweenTheListsOfJobsAndAllocations(t *testing.T) {
	answers := map[string]string{
		"/v1/jobs": "[" + job + "]", "/v1/job/train": job,
		"/v1/allocations": `[{"ID": "a", "Name": "train.g[0]", "Namespace": "default", "JobID": "train", "ClientStatus": "running"}]`,
	}
	var purged atomic.Bool
	client := serve(t, func(path string) string {
		switch {
		case purged.Load() && path == "/v1/job/train":
			return ""
		case purged.Load() && path == "/v1/allocations":
			return "[]"
		}
		return cmp.Or(answers[path], "[]")
	})
	mirror, key := nomad.NewMirror(), jobspec.Key{Namespace: "default", ID: "train"}

	require.NoError(t, mirror.List(t.Context(), client, keepNothing))
	require.NotNil(t, mirror.Entry(key).Job)
	require.Len(t, mirror.Entry(key).Allocs, 1)

	purged.Store(true)
	require.NoError(t, mirror.List(t.Context(), client, keepNothing))
	require.Empty(t, mirror.Entry(key).Allocs)
	require.Nil(t, mirror.Entry(key).Job, "the job would be taken for one whose members are gone")
}

func TestAnAllocationThatIsKeptAfterItsCollectionSaysSo(t *testing.T) {
	answers := map[string]string{
		"/v1/jobs": "[" + job + "]", "/v1/job/train": job,
		"/v1/allocations": `[{"ID": "a", "Name": "train.g[0]", "Namespace": "default", "JobID": "train", "ClientStatus": "failed", "CreateIndex": 4}]`,
	}
	answers["/v1/allocation/a"] = strings.Trim(answers["/v1/allocations"], "[]")
	client := serve(t, func(path string) string { return cmp.Or(answers[path], "[]") })
	mirror, key := nomad.NewMirror(), jobspec.Key{Namespace: "default", ID: "train"}
	keepAll := func(jobspec.Key) (uint64, bool) { return 0, true }
	for _, collected := range []bool{false, true} {
		require.NoError(t, mirror.List(t.Context(), client, keepAll))
		require.Equal(t, collected, mirror.Entry(key).Allocs[0].Collected)
		delete(answers, "/v1/allocations")
	}
}

func keepNothing(jobspec.Key) (uint64, bool) { return 0, false }

// A periodic listing runs beside the events, and may be older than they are by the time that it is applied.
func TestAListingUndoesNoEventThatCameMeanwhile(t *testing.T) {
	const (
		eval  = `{"ID": "e", "Namespace": "default", "JobID": "train", "Status": "%s"}`
		alloc = `{"ID": "%s", "Name": "train.g[0]", "Namespace": "default", "JobID": "train", "ClientStatus": "running", "CreateIndex": 6}`
	)
	again := strings.ReplaceAll(job, "5", "8")
	answers := map[string]string{"/v1/jobs": "[" + job + "]", "/v1/job/train": job}
	client := serve(t, func(path string) string {
		if answer, set := answers[path]; set {
			return answer
		}
		return "[]"
	})
	mirror, key := nomad.NewMirror(), jobspec.Key{Namespace: "default", ID: "train"}
	require.NoError(t, mirror.List(t.Context(), client, keepNothing))

	answers = map[string]string{
		"/v1/job/train": "", "/v1/evaluations": "[" + fmt.Sprintf(eval, "pending") + "]", "/v1/allocations": "[" + fmt.Sprintf(alloc, "purged") + "]",
		"/v1/event/stream": `{"Index": 8, "Events": [{"Topic": "Job", "Payload": {"Job": ` + again + "}}]}\n" +
			`{"Index": 9, "Events": [{"Topic": "Evaluation", "Payload": {"Evaluation": ` + fmt.Sprintf(eval, "complete") + `}}, ` +
			`{"Topic": "Allocation", "Payload": {"Allocation": ` + fmt.Sprintf(alloc, "new") + "}}]}\n",
	}
	listing := mirror.BeginListing()
	require.NoError(t, listing.Fetch(t.Context(), client))
	events := make(chan nomad.Events, 2)
	require.ErrorContains(t, client.Follow(t.Context(), events), "EOF")
	mirror.Apply(<-events)
	mirror.Apply(<-events)
	mirror.ApplyListing(listing, keepNothing)

	entry := mirror.Entry(key)
	require.NotNil(t, entry.Job, "the listing found the earlier job gone")
	require.True(t, mirror.Settled(entry.Job), "the evaluation has finished since")
	require.Len(t, entry.Allocs, 1)
	require.Equal(t, "new", entry.Allocs[0].ID)
}
