//go:build long

package ha_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

const takeover = 30 * time.Second

// admitsInTime goes by the time at which Nomad stored the admitted job.
func admitsInTime(j *job, since time.Time) {
	j.t.Helper()
	j.waitRuns(1)
	took := time.Unix(0, *readJob(j).SubmitTime).Sub(since)
	j.t.Logf("%s was admitted after %s", j.name, took.Round(time.Millisecond))
	assert.Less(j.t, took, takeover)
}

func TestTakeoversAreInTime(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 2), ACL: true, NoController: true})
	proxy := c.NewProxy()
	first := c.AddController(harness.ControllerSpec{Env: proxy.Env})
	running := newJob(t, c, "running", 2).submit().waitRuns(1)
	second := c.AddController(harness.ControllerSpec{})

	// The leader is paused with an admission on its way, which reaches Nomad after the job has started.
	var decided atomic.Bool
	late, delivered := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(late) })
	defer release()
	proxy.Before(func(request *http.Request) {
		if request.Method != http.MethodGet && request.URL.Path == "/v1/jobs" && decided.CompareAndSwap(false, true) {
			<-late
			close(delivered)
		}
	})
	contested := newJob(t, c, "contested", 2).submit()
	c.Eventually("the leader to admit the job", decided.Load)
	harness.Pause(first)
	admitsInTime(contested, time.Now())
	release()
	<-delivered
	harness.Resume(first)
	c.Eventually("the old leader to give up", func() bool { return strings.Contains(first.LogTail(100), "no longer leads") })
	contested.undisturbed()
	contested.finish()

	second.Kill()
	killed := time.Now()
	waiting := newJob(t, c, "waiting", 2).submit()
	assert.Empty(t, c.Allocs(waiting.name))
	admitsInTime(waiting, killed)

	c.Restart(second)
	harness.Stop(first)
	admitsInTime(newJob(t, c, "handed-over", 2).submit(), time.Now())
	contested.staysAt(1)
	running.undisturbed()
	running.finish()
}

func TestBacksOff(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 2), NoController: true})
	target, err := url.Parse(c.Servers[0].Address)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorHandler = -1, func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	var limited atomic.Bool
	var requests atomic.Int64
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if requests.Add(1); limited.Load() {
			http.Error(w, "Your IP is issuing too many concurrent connections", http.StatusTooManyRequests)
			return
		}
		forward.ServeHTTP(w, request)
	}))
	defer front.Close()
	defer harness.Stop(c.AddController(harness.ControllerSpec{Env: []string{"NOMAD_ADDR=" + front.URL}}))
	running := newJob(t, c, "running", 2).submit().waitRuns(1)

	// Retries that don't slow down would come at 4 a second for each thing that fails.
	isCalm := func() {
		before := requests.Load()
		c.Consistently("the controller runs and makes few requests", 20*time.Second, func() bool {
			return c.Controller().Running() && requests.Load()-before < 60
		})
		t.Logf("%d requests in 20 s", requests.Load()-before)
	}
	limited.Store(true)
	waiting := newJob(t, c, "while-limited", 2).submit()
	isCalm()
	limited.Store(false)
	waiting.waitRuns(1)

	c.Servers[0].Kill()
	isCalm()
	c.Restart(c.Servers[0])
	newJob(t, c, "after-the-outage", 2).submit().waitRuns(1)
	running.undisturbed()
}
