package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/jobspec"
	"caravan/gangctl/internal/report"
)

var train = jobspec.Key{Namespace: "default", ID: "train"}

// connect returns a client of two stand-ins. Without a controller, none is named.
func connect(t *testing.T, nomad, controller http.HandlerFunc) *Client {
	serve := func(handler http.HandlerFunc) string {
		if handler == nil {
			return ""
		}
		server := httptest.NewServer(handler)
		t.Cleanup(server.Close)
		return server.URL
	}
	client, err := api.NewClient(&api.Config{Address: serve(nomad)})
	require.NoError(t, err)
	return New(Options{Nomad: client, HTTP: &http.Client{}, Address: serve(controller), Notify: func(string) {}})
}

func TestFollowWaitsForTheRunThatWasSubmittedLast(t *testing.T) {
	for name, stale := range map[string]http.HandlerFunc{
		"an earlier run": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"state": "succeeded"}`) },
		"an unseen job":  func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "no Caravan job", http.StatusNotFound) },
	} {
		// The job is run again, and fails, just before Nomad is asked for the second time.
		var reads atomic.Int32
		client := connect(t, func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"ID": "train", "Stop": %t, "Constraints": [{"LTarget": %q, "Operand": "is_set"}]}`, reads.Add(1) > 1, jobspec.HoldAttribute)
		}, func(w http.ResponseWriter, r *http.Request) {
			if reads.Load() < 2 {
				stale(w, r)
				return
			}
			_ = json.NewEncoder(w).Encode(report.Job{State: report.Failed})
		})
		job, err := client.Follow(t.Context(), train, func(j *report.Job) bool { return j.State.Ended() })
		require.NoError(t, err, name)
		require.Equal(t, report.Failed, job.State, name)
	}
}

func TestFollowEndsWhenTheJobIsGone(t *testing.T) {
	_, err := connect(t, http.NotFound, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "there is no Caravan job", http.StatusNotFound)
	}).Follow(t.Context(), train, func(*report.Job) bool { return true })
	require.EqualError(t, err, "there is no Caravan job")
}

func TestAnAddressThatIsNoControllersIsNamed(t *testing.T) {
	for want, other := range map[string]http.HandlerFunc{
		"is Nomad's API": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Nomad-Index", "1")
			fmt.Fprint(w, `[{"ID": "train"}]`)
		},
		"answers 404 Not Found": http.NotFound,
		"read the answer of":    func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") },
	} {
		client := connect(t, http.NotFound, other)
		_, err := client.Jobs(t.Context())
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, client.addresses[0])
	}
}

type noNetwork struct{}

func (noNetwork) RoundTrip(*http.Request) (*http.Response, error) { return nil, errors.New("refused") }

func TestATokenThatCannotFindTheLeaderIsToldWhatToSet(t *testing.T) {
	client := connect(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }, nil)
	client.http.Transport = noNetwork{}
	_, err := client.Jobs(t.Context())
	require.ErrorIs(t, err, ErrNoController)
	require.ErrorContains(t, err, "set CARAVAN_ADDR")
}
