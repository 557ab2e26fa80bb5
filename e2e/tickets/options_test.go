package tickets_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
)

// receiver is a job webhook. It keeps the latest event of each job and type.
type receiver struct {
	url    string
	events sync.Map
}

type event struct {
	Job, Type  string
	NotifyUser string `json:"notify_user"`
	NotifyOn   string `json:"notify_on"`
	EndCause   string `json:"end_cause"`
}

func newReceiver(t *testing.T) *receiver {
	hook := &receiver{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var e event
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&e))
		hook.events.Store(e.Job+" "+e.Type, e)
	}))
	t.Cleanup(server.Close)
	hook.url = server.URL
	return hook
}

func (r *receiver) config() string {
	return fmt.Sprintf("job_webhook {\nurl = %q\nsecret = \"0123456789abcdef\"\n}\nqueue \"default\" { max_walltime = \"2h\" }\n", r.url)
}

func (r *receiver) await(c *harness.Cluster, job, kind string) event {
	var found any
	c.Eventually("the event "+kind, func() (has bool) {
		found, has = r.events.Load(job + " " + kind)
		return has
	})
	return found.(event)
}

func testWaits(t *testing.T, c *harness.Cluster) {
	begin := time.Now().Add(4 * time.Second).Truncate(time.Second)
	timed := submit(c, "-begin", begin.Format(time.RFC3339), "-array", "2", "true")
	first, dropped := submit(c, "-paused", "sleep", "600"), submit(c, "-paused", "true")
	afterStart, delayed := submit(c, "-after-start", first, "true"), submit(c, "-after-start", first+"+10", "true")
	either := submit(c, "-after-success", first, "-after-unsuccessful", dropped, "-after-mode", "any", "true")
	doomed := submit(c, "-after-success", dropped, "-begin", "+1h", "true")
	for id, want := range map[string]string{first: "paused", afterStart: "dependency", either: "dependency"} {
		assert.Equal(t, want, factsOf(c, c.Status(id)).WaitCause)
	}

	c.Gangctl("cancel", dropped)
	assert.Equal(t, "dependency", factsOf(c, c.EndsAs(doomed, "cancelled")).EndCause)
	c.EndsAs(either, "succeeded")
	assert.Equal(t, "queued", c.Status(afterStart).State)
	c.Gangctl("resume", first)
	c.EndsAs(afterStart, "succeeded")
	assert.Equal(t, "running", c.Status(first).State)
	assert.Contains(t, c.Status(delayed).Reason, "to have started 10m")

	var times struct{ Started time.Time }
	require.NoError(t, json.Unmarshal([]byte(c.EndsAs(timed, "succeeded").JSON), &times))
	assert.False(t, times.Started.Before(begin))
	c.Gangctl("cancel", first, delayed)
}

func (r *receiver) testEnds(t *testing.T, c *harness.Cluster) {
	late := submit(c, "-walltime", "1s", "-notify-user", "Zoë <zoe@example.com>", "-notify-on", "BEGIN,FAIL", "sleep", "600")
	killed := submit(c, "-retries", "0", "--", "sh", "-c", "kill -KILL $$")
	once := submit(c, "-requeue=false", "sleep", "600")

	running := c.WaitStatus(once, "its command to run", func(s harness.Status) bool { return fmt.Sprint(s.MemberStatuses()) == "[running]" })
	for _, verb := range []string{"requeue", "pause"} {
		assert.Contains(t, c.TryGangctl(verb, once).Stderr, fmt.Sprintf(`gang_requeue = "false", so a %s would end it`, verb))
	}
	c.Nomad("alloc", "stop", "-detach", running.Members[0].AllocID)

	for id, want := range map[string]facts{late: {EndCause: "walltime"}, killed: {Signal: 9}, once: {EndCause: "displaced"}} {
		live, past := factsOf(c, c.EndsAs(id, "failed")), ask[facts](c, get, "/v1/history/job?id="+id)
		assert.Equal(t, want, facts{EndCause: live.EndCause, Signal: live.Signal})
		assert.Equal(t, want, facts{EndCause: past.EndCause, Signal: past.Signal})
	}
	assert.Equal(t, event{late, "job.started", "Zoë <zoe@example.com>", "BEGIN,FAIL", ""}, r.await(c, late, "job.started"))
	assert.Equal(t, event{late, "job.failed", "Zoë <zoe@example.com>", "BEGIN,FAIL", "walltime"}, r.await(c, late, "job.failed"))
}
