//go:build browser && long && linux

package browser_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/chromedp/chromedp"

	"caravan/e2e/harness"
)

const topology = `topology {
  level "rack" { attribute = "${meta.rack}" }
}`

// Its screenshot "dashboard" is the one in the docs.
func TestTheMapOfARealCluster(t *testing.T) {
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
		c.Submit(fmt.Sprintf(jobspec, job.id, hold, job.count, job.milli))
		c.WaitState(job.id, "running")
	}

	openBoth(t, c.Controller().Address).each(func(b tab) {
		b.Do(chromedp.EmulateViewport(1200, 720))
		b.useToken(c.UserWithRules("nodes", `node { policy = "read" }`).OwnToken())
		b.Has(".map .gpu", 32)
		b.Has(".map .gpu.unhealthy", 1)
		b.Shows("aside", "may not read", "of 80 GiB")
		b.Has(`aside a[href^="#/job"]`, 0)

		b.press("header", "Forget token")
		b.useToken(c.UserWithRules("viewer", "node { policy = \"read\" }\nnamespace \"*\" { policy = \"read\" }").OwnToken())
		b.Shows(".map", "rack 1", "rack 2")
		b.Shows("aside", "train", "of 80 GiB")
		b.Shoot("dashboard")
	})
}
