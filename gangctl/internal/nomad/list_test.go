package nomad_test

import (
	"cmp"
	"io"
	"net/http"
	"net/http/httptest"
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

func keepNothing(jobspec.Key) (uint64, bool) { return 0, false }
