//go:build browser && long && linux

package browser_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"caravan/e2e/harness"
)

const jobspec = `job %q {
  name = %q
  type = "batch"
  constraint {
    attribute = "${meta.gang_admitted}"
    operator  = "is_set"
  }
  group "worker" {
    count = %d
    task "train" {
      driver = "caravan"
      config {
        command = "/bin/sleep"
        args    = ["3600"]
      }
      resources {
        device "nvidia/milligpu" { count = %d }
      }
    }
  }
}`

const topology = `topology {
  level "rack" { attribute = "${meta.rack}" }
}`

// Its screenshot "dashboard" is the one in the docs.
func TestRealCluster(t *testing.T) {
	const markup = `<u>big</u> & "bold"`
	nodes := harness.Nodes(4, 8)
	for i := range nodes {
		nodes[i].Meta = map[string]string{"rack": fmt.Sprint(1 + i/2)}
	}
	c := harness.Start(t, harness.Options{ACL: true, Nodes: nodes, Controller: harness.ControllerSpec{Config: topology}})
	c.Must(c.Command(harness.Programs(t).DevicePlugin, "fail", "-dir", filepath.Join(c.Node(4).Dir, "data"), "-cause", "XID 79", "7"))
	for _, job := range []struct {
		id           string
		count, milli int
	}{{"embed", 3, 700}, {"notebook", 2, 250}, {"serve", 2, 450}, {"pretrain", 2, 8000}, {"finetune", 1, 4000}, {"evaluate", 2, 600}} {
		c.Submit(fmt.Sprintf(jobspec, job.id, job.id, job.count, job.milli))
		c.WaitState(job.id, "running")
	}
	c.Submit(fmt.Sprintf(jobspec, "large", markup, 2, 8000))
	c.WaitState("large", "queued")

	b := open(t, c.Controller().Address)
	b.Do(chromedp.EmulateViewport(1200, 720))
	b.Shows("form", "token is needed")
	b.Focus("form input")
	b.Press(c.Token("nodes", `node { policy = "read" }`) + "\r")
	b.Has(".map .gpu", 32)
	b.Has(".map .gpu.unhealthy", 1)
	b.Shows("aside", "may not read", "of 80 GiB")
	b.Has(`aside a[href^="#/job"]`, 0)

	b.Follow("header button")
	b.Shows("form", "token is needed")
	b.Focus("form input")
	b.Press(c.Token("viewer", "node { policy = \"read\" }\nnamespace \"*\" { policy = \"read\" }") + "\r")
	b.Shows(".map", "rack 1", "rack 2")
	b.Shows("aside", "train", "of 80 GiB")
	b.Shoot("dashboard")

	b.Follow(`nav a[href="#/quotas"]`)
	b.Shows(`[aria-label="Queues"]`, "default")
	b.Shoot("real-quotas")
	b.Follow(`nav a[href="#/queue"]`)
	b.Shows(`[aria-label="Waiting"]`, markup, "of 2")
	b.Shoot("real-queue")
	b.Follow(`[aria-label="Running"] a[href$="id=pretrain"]`)
	b.Has(`[aria-label="Members"] tbody tr`, 2)
	b.Shoot("real-job")
	c.StopJobs("pretrain")
	b.Shows("h1", "cancelled")
}
