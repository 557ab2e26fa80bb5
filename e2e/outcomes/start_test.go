package outcomes_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

// startTimeout leaves a busy machine the time to set a member up.
const startTimeout = 20 * time.Second

func TestStarts(t *testing.T) {
	c := start(t, fmt.Sprintf("start_timeout = %q", startTimeout), harness.NodeSpec{GPUs: 1})
	c.Together(map[string]harness.Subtest{
		"a missing template keeps every command back":  missingTemplate,
		"a missing template under raw_exec rolls back": missingTemplateUnderRawExec,
		"or fails a job that may not run twice":        missingTemplateWithoutRestarts,
		"a slow artifact outlasts start_timeout":       slowArtifact("caravan"),
		"a slow artifact under raw_exec is waited for": slowArtifact("raw_exec"),
	})
}

// pair has a head with nothing to prepare, and a worker with more HCL in its task.
func pair(id, driver, inWorker string) probe.Job {
	return probe.Job{ID: id, Node: "node-1", Meta: meta{"gang_max_restarts": "0"}, Groups: []probe.Group{
		{Name: "head", Driver: driver}, {Name: "worker", Driver: driver, InTask: inWorker},
	}}
}

// waitRollback waits until the first allocations have ended, and the reason for that is shown.
func waitRollback(c *harness.Cluster, job, cause string) {
	c.T().Helper()
	status := c.WaitStatus(job, "a rollback", func(s harness.Status) bool {
		return strings.Contains(s.JSON, "were ready to start after") && len(c.Allocs(job))-len(c.LiveAllocs(job)) >= 2
	})
	assert.Contains(c.T(), status.JSON, cause)
	assert.Zero(c.T(), status.Restarts)
}

func missingTemplate(t *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, pair("half", "caravan", probe.Template("nomad/jobs/half")))
	status := c.WaitReason(p.ID, "starting", "nomad/jobs/half")
	assert.Contains(t, status.Reason, "1 of 2")
	assert.Contains(t, status.Reason, "worker[0]")
	waitRollback(c, p.ID, "nomad/jobs/half")
	require.Empty(t, p.Starts())

	probe.SetValue(c, "nomad/jobs/half", "here")
	gang := p.WaitStarts(2)
	assert.Equal(t, []int{1, 1}, []int{gang[0].Attempt, gang[1].Attempt}, "only an attempt that ran counts")
	p.Exit(0, gang...)
	c.EndsAs(p.ID, "succeeded")
}

func missingTemplateUnderRawExec(t *testing.T, c *harness.Cluster) {
	job := pair("half-raw", "raw_exec", probe.Template("nomad/jobs/half-raw"))
	job.Meta = nil
	p := probe.Submit(c, job)
	c.WaitStatus(p.ID, "the template as its reason", func(s harness.Status) bool { return strings.Contains(s.Reason, "nomad/jobs/half-raw") })
	waitRollback(c, p.ID, "nomad/jobs/half-raw")
	head := p.Starts()[0]
	assert.Equal(t, "head", head.Group)
	assert.False(t, head.Alive())
	c.WaitStatus(p.ID, "another attempt", func(s harness.Status) bool { return s.Attempt >= 2 && s.Restarts == 0 })
	c.StopJobs(p.ID)
}

// Another attempt would run the head's command a second time, which the job forbids.
func missingTemplateWithoutRestarts(t *testing.T, c *harness.Cluster) {
	p := probe.Submit(c, pair("half-once", "raw_exec", probe.Template("nomad/jobs/half-once")))
	assert.Contains(t, c.EndsAs(p.ID, "failed").Reason, "were ready to start after")
	waitGone(c, p.WaitStarts(1)...)
}

// download is an artifact whose server answers only once the test lets it.
type download struct {
	// block is the artifact's HCL.
	block  string
	finish func()
}

func newDownload(t *testing.T) download {
	finished := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			<-finished
		}
		fmt.Fprintln(w, "weights")
	}))
	d := download{block: fmt.Sprintf("artifact { source = %q }", server.URL+"/weights"), finish: sync.OnceFunc(func() { close(finished) })}
	t.Cleanup(server.Close)
	t.Cleanup(d.finish)
	return d
}

func waitDownloading(c *harness.Cluster, job string) harness.Status {
	c.T().Helper()
	return c.WaitStatus(job, "a download as its reason", func(s harness.Status) bool { return strings.Contains(s.Reason, "downloading") })
}

func slowArtifact(driver string) harness.Subtest {
	return func(t *testing.T, c *harness.Cluster) {
		weights := newDownload(t)
		job := pair("slow-"+driver, driver, weights.block)
		job.Groups[1].Then = `[ -s "$NOMAD_TASK_DIR/weights" ] || leave 9`
		p := probe.Submit(c, job)
		status := waitDownloading(c, p.ID)
		assert.Contains(t, status.Reason, "worker[0]")
		allocs := len(c.Allocs(p.ID))
		c.Consistently("the gang keeps its place", startTimeout+2*time.Second, func() bool {
			return len(c.Allocs(p.ID)) == allocs && len(c.LiveAllocs(p.ID)) == 2
		})
		if driver == "caravan" {
			assert.Equal(t, "starting", c.Status(p.ID).State)
			require.Empty(t, p.Starts())
		}

		weights.finish()
		p.Exit(0, p.WaitStarts(2)...)
		assert.Equal(t, 1, c.EndsAs(p.ID, "succeeded").Attempt)
	}
}
