package remote

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

// jobs reads words such as "ID/NAME/USER". Each was submitted and has ended a minute after the one before it.
func jobs(words string, state report.State, from int) (list []report.Job) {
	for i, word := range strings.Fields(words) {
		parts, at := strings.Split(word, "/"), time.Unix(int64(from+i)*60, 0)
		list = append(list, report.Job{ID: parts[0], Name: parts[1], User: parts[2], Namespace: "default", Type: "batch", State: state, Submitted: at, Ended: at})
	}
	return list
}

// controllerWith serves alice some jobs and a history. An old one lacks the routes of owners and of the history.
func controllerWith(live, past []report.Job, old bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		values := r.URL.Query()
		newest := func(list []report.Job) {
			for _, j := range slices.Backward(list) {
				if j.ID == values.Get("id") || j.Name == values.Get("name") && slices.Contains([]string{"", j.User}, values.Get("user")) {
					_ = json.NewEncoder(w).Encode(j)
					return
				}
			}
			http.Error(w, "no such job", http.StatusNotFound)
		}
		switch path := r.URL.Path; {
		case path == report.RouteJobs:
			_ = json.NewEncoder(w).Encode(live)
		case path == report.RouteJob:
			newest(live)
		case path == report.RouteIdentity && !old:
			_ = json.NewEncoder(w).Encode(report.Identity{User: "alice"})
		case path == report.RouteHistoryJob && !old:
			newest(past)
		default:
			http.NotFound(w, r)
		}
	}
}

func TestWhatAWordStandsFor(t *testing.T) {
	for _, c := range []struct {
		why, live, older, newer, word, want string
		refused, old                        bool
	}{
		{why: "one's own newest", live: "a1/train/alice a2/train/alice b1/train/bob", want: "a2"},
		{why: "anybody's newest", live: "b1/train/bob c1/train/carol a1/other/alice", want: "c1", refused: true},
		{why: "no known owner", live: "x1/train/", want: "x1", refused: true},
		{why: "an older controller", live: "x1/train/ x2/train/", want: "x2", old: true},
		{why: "another's ID", live: "train/train/bob b1/train/bob", want: "train"},
		{why: "one's own ID", live: "train/train/alice a1/train/alice", want: "train"},
		{why: "one's name before another's ID", live: "a1/train/alice train/train/bob", want: "a1"},
		{why: "the same once collected", older: "a1/train/alice", live: "train/train/bob", want: "a1"},
		{why: "an ID that has changed hands", older: "train/train/alice", live: "train/train/bob", want: "train"},
		{why: "only an ID", live: "a1/train/alice train/train/bob", word: "id:train", want: "train"},
		{why: "one's collected job before another's", older: "a1/train/alice", live: "b1/train/bob", want: "a1"},
		{why: "a newer collected job", live: "a1/train/alice", newer: "a2/train/alice", want: "a2"},
		{why: "an older collected job", older: "a1/train/alice", live: "a2/train/alice", want: "a2"},
		{why: "another's collected job", older: "b1/train/bob", want: "b1", refused: true},
		{why: "a collected ID", older: "b1/train/bob", word: "b1", want: "b1"},
	} {
		past := slices.Concat(jobs(c.older, report.Failed, 1), jobs(c.newer, report.Failed, 20))
		client := connect(t, http.NotFound, controllerWith(jobs(c.live, report.Running, 10), past, c.old))
		if c.word == "" {
			c.word = "train"
		}
		job, err := client.Find(t.Context(), c.word)
		require.NoError(t, err, c.why)
		assert.Equal(t, c.want, job.ID, c.why)
		if _, err = client.FindOwn(t.Context(), c.word); c.refused {
			assert.ErrorContains(t, err, "give its ID, "+c.want, c.why)
		} else {
			assert.NoError(t, err, c.why)
		}
	}
}

func TestTheHistoryNeverAnswersWithAnEarlierRun(t *testing.T) {
	past := jobs("train/train/alice", report.Failed, 1)
	for _, c := range []struct {
		ended    time.Time
		wantUser string
	}{{past[0].Ended, "alice"}, {past[0].Ended.Add(time.Minute), ""}} {
		outcome := report.Job{ID: "train", Name: "-", State: report.Failed, Ended: c.ended}
		job, err := connect(t, http.NotFound, controllerWith([]report.Job{outcome}, past, false)).Job(t.Context(), train)
		require.NoError(t, err)
		assert.Equal(t, c.wantUser, job.User)
	}
	plainJob := func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(`{"ID": "train"}`)) }
	_, err := connect(t, plainJob, controllerWith(nil, past, false)).Job(t.Context(), train)
	require.EqualError(t, err, "no such job")
}

func TestCancelGoesToNomadOnlyIfNoControllerCanDoIt(t *testing.T) {
	for status, atNomad := range map[int]bool{http.StatusOK: false, http.StatusForbidden: false, http.StatusNotFound: true, http.StatusServiceUnavailable: true} {
		stops := make(chan string, 1)
		client := connect(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method != http.MethodDelete {
				http.NotFound(w, r)
				return
			}
			stops <- r.URL.Path
			_, _ = w.Write([]byte("{}"))
		}, func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "alice", r.Header.Get(report.LoginHeader))
			http.Error(w, "{}", status)
		})
		client.login = "alice"
		assert.Equal(t, status == http.StatusForbidden, client.Cancel(t.Context(), train, "") != nil, status)
		assert.Equal(t, atNomad, len(stops) == 1, status)
	}
}
