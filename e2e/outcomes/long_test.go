//go:build long

package outcomes_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"caravan/e2e/harness"
	"caravan/e2e/probe"
)

func TestLargeArrayUnderConstantCollection(t *testing.T) {
	c := start(t, "", harness.NodeSpec{GPUs: 2})
	collectConstantly(t, c)
	arraySucceeds(60)(t, c)
}

func TestArtifactNeverArrives(t *testing.T) {
	t.Parallel()
	// The delay leaves the time to look at the job between its attempts.
	c := harness.Start(t, harness.Options{Nodes: harness.Nodes(1, 1), ACL: true, Controller: harness.ControllerSpec{
		Config: "download_timeout = \"15s\"\nrestart_delay = \"15s\"",
	}})
	neverArrives := func(driver string) harness.Subtest {
		return func(t *testing.T, c *harness.Cluster) {
			weights := newDownload(t)
			job := pair("stuck-"+driver, driver, weights.block)
			job.Meta = nil
			p := probe.Submit(c, job)
			waitDownloading(c, p.ID)
			// The download is interrupted, so the rollback frees the worker's GPU too.
			status := c.WaitStatus(p.ID, "a rollback", func(s harness.Status) bool {
				return strings.Contains(s.Reason, "after 15s") && len(c.LiveAllocs(p.ID)) == 0
			})
			assert.Contains(t, status.Reason, "is downloading")
			earlier := p.Starts()
			assert.False(t, probe.AnyAlive(earlier))
			if driver == "caravan" {
				assert.Empty(t, earlier)
			}

			weights.finish()
			p.Exit(0, p.WaitStarts(len(earlier) + 2)[len(earlier):]...)
			assert.Zero(t, c.EndsAs(p.ID, "succeeded").Restarts)
		}
	}
	c.Together(map[string]harness.Subtest{"caravan": neverArrives("caravan"), "raw_exec": neverArrives("raw_exec")})
}
