package outcomes_test

import (
	"bytes"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

// Before 2.0.1, Nomad checks a registration's index and then writes. If the job leaves in between, the
// write makes a new one. These tests force that order on the write that holds a crashed job again.
func TestAJobLeavesNomadInMidWrite(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 1), ACL: true, NoController: true})
	proxy := c.NewProxy()
	c.AddController(harness.ControllerSpec{Config: quickRestarts, Env: proxy.Env})

	c.Run("one that is collected runs again", func(t *testing.T, c *harness.Cluster) {
		p := probe.Submit(c, probe.Job{ID: "collected", Groups: one(probe.Group{Then: "[ $GANG_ATTEMPT = 1 ] || leave 0"})})
		crashAndOvertake(c, proxy, p, func() { c.Collect(p.ID) })
		assert.Equal(t, 1, c.EndsAs(p.ID, "succeeded").Restarts)
		assert.Len(t, p.Starts(), 2)
	})
	c.Run("one that is purged stays away", func(t *testing.T, c *harness.Cluster) {
		p := probe.Submit(c, probe.Job{ID: "purged", Groups: one(probe.Group{})})
		crashAndOvertake(c, proxy, p, func() {
			_, _, err := c.API.Jobs().Deregister(p.ID, true, nil)
			require.NoError(t, err)
		})
		assert.Equal(t, "the job was purged", c.EndsAs(p.ID, "cancelled").Reason)
		startsStay(c, p, 1)
		assert.Equal(t, 1, c.Status(p.ID).Attempt, "the history has the real run")
		_, _, err := c.API.Jobs().Info(p.ID, nil)
		assert.ErrorContains(t, err, "404")
	})
}

// crashAndOvertake fails a job's command. The controller's next registration waits for other, and then
// reaches Nomad as if it had passed its check before.
func crashAndOvertake(c *harness.Cluster, proxy *harness.Proxy, p *probe.Probe, other func()) {
	starts := p.WaitStarts(1)
	c.WaitState(p.ID, "running")
	arrived, proceed := make(chan struct{}, 1), make(chan struct{})
	defer close(proceed)
	proxy.Before(func(r *http.Request) {
		if r.Method != http.MethodPut || r.URL.Path != "/v1/jobs" {
			return
		}
		proxy.Before(nil)
		body, err := io.ReadAll(r.Body)
		assert.NoError(c.T(), err)
		r.Body = io.NopCloser(bytes.NewReader(bytes.Replace(body, []byte(`"EnforceIndex":true`), []byte(`"EnforceIndex":null`), 1)))
		arrived <- struct{}{}
		<-proceed
	})
	p.Exit(1, starts[0])
	c.Eventually("the controller to register the job", func() bool { return len(arrived) > 0 })
	other()
}
