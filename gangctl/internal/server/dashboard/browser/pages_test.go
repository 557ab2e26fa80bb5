//go:build browser

package browser_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

const background = "getComputedStyle(document.body).backgroundColor"

func TestEveryPageByKeyboard(t *testing.T) {
	b := open(t, newController(12, 4).serve(t))
	b.has(".map .gpu.sampled", 96)
	b.shows("aside", "node-1", "zone 1 · rack 1", "80% booked · 40% in use", "200 milli stranded", "500 milli · mps", "may not read", "XID 79")
	b.shoot("gpus")

	b.search()
	b.press("\t\t" + kb.ArrowRight + kb.ArrowDown)
	b.shows("aside h2", "node-6")
	b.press(kb.Home + "\t\t\r")
	b.shows("h1", "train-1")
	b.shows("main", "500 milli of GPU-0-0", "19 min", "rank 0 exited with 137")
	b.has(`a[href="http://nomad.example:4646/ui/jobs/train-1%40default"]`, 1)
	b.has(`a[href="http://nomad.example:4646/ui/allocations/0a1b2c3d-4e5f"]`, 1)
	b.shoot("job")

	b.follow(`nav a[href="#/queue"]`)
	b.shows(`[aria-label="Waiting"]`, "pretrain", "4 of 5 members fit", "in 2 h")
	b.shoot("queue")
	b.follow(`nav a[href="#/quotas"]`)
	b.shows(`[aria-label="Queues"] tbody tr`, "research")
	b.shows(`[aria-label="GPU-hours"]`, "75%")
	b.has(`.meter[aria-label="24 GPUs held, of a quota of 16"]`, 1)
	b.shoot("quotas")

	b.follow(`nav a[href="#/gpus"]`)
	b.has(".map .gpu.sampled", 96)
	light := b.eval(background)
	b.focus(`[aria-label="Theme"]`)
	b.press(kb.End)
	require.NotEqual(t, light, b.eval(background))
	b.shoot("gpus-dark")
	b.do(chromedp.EmulateViewport(400, 800))
	require.Equal(t, "true", b.eval("document.documentElement.scrollWidth <= innerWidth"))
	b.shoot("gpus-narrow")
	require.Equal(t, "true", b.eval(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`))
}

func TestASlowStartAKilledMemberAndACollectedJob(t *testing.T) {
	c := newController(1, 1)
	slow := c.addJob("slow", report.Starting)
	slow.Reason, slow.Started = "rank 0 is downloading", time.Time{}
	c.addJob("cut", report.Cancelled).Members[0].Status = report.MemberKilled
	c.jobs = append(c.jobs, report.Job{ID: "old", Namespace: "default", State: report.Failed, Reason: "rank 0 exited", ExitCode: 127, Attempt: 1})

	b := open(t, c.serve(t))
	b.has(".node", 1)
	b.follow(`nav a[href="#/queue"]`)
	b.shows(`[aria-label="Running"]`, "starting", "rank 0 is downloading")
	b.eval(`location.hash = "#/job?id=cut"`)
	b.shows("td .alarm", "killed")
	b.eval(`location.hash = "#/job?id=old"`)
	b.shows("main", "Nomad no longer has this job", "rank 0 exited", "127")
	b.has("main section", 0)
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `<img src=x onerror="document.title='ran'"><u>é</u>&id=a#b/%zz`
	c := newController(1, 1)
	job := c.addJob(markup, report.Queued)
	job.Namespace, job.Queue, job.Reason, job.Warnings, job.Position = markup, markup, markup, []string{markup}, 2
	job.Members[0].Group, job.Attempts[0].Reason, c.queues[0].Name = markup, markup, markup
	gpu := &c.gpus[0]
	gpu.Node, gpu.Model, gpu.Topology[0].Name = markup, markup, markup
	gpu.Holders[0] = report.Holder{Milli: 500, Namespace: markup, Job: markup, Task: markup}

	b := open(t, c.serve(t))
	for _, step := range [][2]string{
		{"aside li", "aside li a"}, {"h1", `nav a[href="#/queue"]`}, {`[aria-label="Waiting"]`, `nav a[href="#/quotas"]`}, {`[aria-label="Queues"]`, "nav a"},
	} {
		b.shows(step[0], markup)
		b.has("main img, main u", 0)
		b.follow(step[1])
	}
}

func TestAThousandNodesUpdateLiveAndKeepTheFocus(t *testing.T) {
	c := newController(1000, 40)
	b := open(t, c.serve(t))
	b.has(".map .gpu", 8000)
	b.shows(".tiles", "8,000", "in view")
	b.shoot("gpus-1000")
	c.change(func() { require.Less(t, len(c.asked), 300, "only nodes in view are asked for their use") })

	b.focus(".node")
	b.press(kb.End)
	b.shows("aside", "node-1000", "in use")
	c.change(func() { c.gpus[7999].Healthy, c.gpus[7999].Cause = false, "XID 48" })
	b.shows("aside", "XID 48")
	require.Contains(t, b.eval("document.activeElement.ariaLabel"), "node-1000")

	b.search()
	b.press("train-777")
	b.has(".node", 1)
	b.shows("aside h2", "node-777")

	b.follow(`nav a[href="#/queue"]`)
	b.has(`[aria-label="Running"] tbody tr`, 100)
	b.follow("section button")
	b.has(`[aria-label="Running"] tbody tr`, 600)
}

func TestTokenAndOutage(t *testing.T) {
	c := newController(1, 1)
	c.token = "secret"
	b := open(t, c.serve(t))
	b.shows("form", "token is needed", "Permission denied")
	b.focus("form input")
	b.press("secret\r")
	b.has(".node", 1)
	require.NotContains(t, b.eval("location.href + document.cookie + JSON.stringify(localStorage)"), "secret")

	c.change(func() { c.down = true })
	b.shows("[role=alert]", "doesn't answer", "out of date")
	b.has(".node", 1)
	c.change(func() { c.down, c.token = false, "another" })
	b.shows("form", "may not see")
	b.has(".node", 0)

	c.change(func() { c.token = "secret" })
	b.eval(`location.hash = "#/job?id=gone"`)
	b.shows("[role=alert]", "no such job")
}
