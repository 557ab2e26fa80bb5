package webhooks

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/config"
	"caravan/gangctl/internal/jobspec"
	"caravan/internal/sched"
)

var lacks = []sched.Lack{{Group: "w", Pool: "gpu", Nodes: 2}}

// receiver stands in for the network, so that a test can run on a fake clock.
type receiver struct {
	*Notifier
	t *testing.T
	// failures is how many requests to fail, from the first.
	failures int
	got      chan Message
}

func newReceiver(t *testing.T, retries, failures int) *receiver {
	r := &receiver{Notifier: New(hclog.NewNullLogger()), t: t, failures: failures, got: make(chan Message, 100)}
	r.http.Transport = r
	r.Configure(config.Webhook{URL: "http://hook.invalid", Timeout: time.Minute, Retries: retries})
	go r.Run(t.Context())
	return r
}

func (r *receiver) RoundTrip(request *http.Request) (*http.Response, error) {
	var message Message
	assert.NoError(r.t, json.NewDecoder(request.Body).Decode(&message))
	r.got <- message
	w := httptest.NewRecorder()
	r.failures--
	if r.failures >= 0 {
		w.WriteHeader(http.StatusBadGateway)
	}
	return w.Result(), nil
}

func (r *receiver) reportLack(id string) {
	r.Lacking(func() map[jobspec.Key][]sched.Lack {
		return map[jobspec.Key][]sched.Lack{{Namespace: "default", ID: id}: lacks}
	})
	synctest.Wait()
}

// drain waits until all retries are over, and returns the ID that each unread message names.
func (r *receiver) drain() string {
	time.Sleep(time.Hour)
	var ids []string
	for len(r.got) > 0 {
		ids = append(ids, (<-r.got).Gangs[0].ID)
	}
	return strings.Join(ids, " ")
}

func TestAFailedPostIsRetriedAndTheEndOfALackIsAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, 5, 1)
		r.reportLack("train")
		require.Equal(t, Message{Version: 1, Gangs: []Gang{{ID: "train", Namespace: "default", Lacks: lacks}}}, <-r.got)
		require.Equal(t, "train", r.drain())
		r.reportLack("train")
		require.Empty(t, r.drain())
		r.Lacking(func() map[jobspec.Key][]sched.Lack { return nil })
		require.Empty(t, (<-r.got).Gangs)
	})
}

func TestEachMessageHasAllOfItsTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, 2, 100)
		r.reportLack("a")
		r.reportLack("b")
		require.Equal(t, "a b b b", r.drain())
	})
}

// A request that seemed to fail may have arrived.
func TestTheReturnToAnAcceptedMessageIsAnnounced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReceiver(t, 2, 0)
		r.reportLack("a")
		require.Equal(t, "a", r.drain())
		r.failures = 1
		r.reportLack("b")
		r.reportLack("a")
		require.Equal(t, "b a", r.drain())
	})
}

func TestARedirectThatDropsTheBodyIsAFailure(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/drops", http.RedirectHandler("/hook", http.StatusMovedPermanently))
	mux.Handle("/keeps", http.RedirectHandler("/hook", http.StatusPermanentRedirect))
	mux.HandleFunc("/hook", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(mux)
	defer server.Close()
	postTo := func(path string) error {
		return post(t.Context(), newClient(), server.URL+path, time.Minute, []byte("{}"), nil)
	}
	require.ErrorContains(t, postTo("/drops"), "301")
	require.NoError(t, postTo("/keeps"))
}

func TestAnErrorDoesNotShowTheURL(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer server.Close()
	err := post(t.Context(), newClient(), server.URL+"/secret", time.Minute, nil, nil)
	require.Error(t, err)
	require.NotContains(t, err.Error(), "secret")
}
