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
	b.Has(".map .gpu.sampled", 96)
	b.Shows("aside", "node-1", "zone 1 · rack 1", "80% booked · 40% in use", "200 milli stranded", "500 milli · mps", "may not read", "XID 79")
	b.Shoot("gpus")

	search(b)
	b.Press("\t\t" + kb.ArrowRight + kb.ArrowDown)
	b.Shows("aside h2", "node-6")
	b.Press(kb.Home + "\t\t\r")
	b.Shows("h1", "train-1")
	b.Shows("main", "500 milli of GPU-0-0", "19 min", "rank 0 exited with 137")
	b.Has(`a[href="http://nomad.example:4646/ui/jobs/train-1%40default"]`, 1)
	b.Has(`a[href="http://nomad.example:4646/ui/allocations/0a1b2c3d-4e5f"]`, 1)
	b.Shoot("job")

	b.Follow(`nav a[href="#/queue"]`)
	b.Shows(`[aria-label="Waiting"]`, "pretrain", "4 of 5 members fit", "in 2 h")
	b.Shoot("queue")
	b.Follow(`nav a[href="#/quotas"]`)
	b.Shows(`[aria-label="Queues"] tbody tr`, "research")
	b.Shows(`[aria-label="GPU-hours"]`, "75%")
	b.Has(`.meter[aria-label="24 GPUs held, of a quota of 16"]`, 1)
	b.Shoot("quotas")

	b.Follow(`nav a[href="#/gpus"]`)
	b.Has(".map .gpu.sampled", 96)
	light := b.Eval(background)
	b.Focus(`[aria-label="Theme"]`)
	b.Press(kb.End)
	require.NotEqual(t, light, b.Eval(background))
	b.Shoot("gpus-dark")
	b.Do(chromedp.EmulateViewport(400, 800))
	require.Equal(t, "true", b.Eval("document.documentElement.scrollWidth <= innerWidth"))
	b.Shoot("gpus-narrow")
	require.Equal(t, "true", b.Eval(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`))
}

func TestASlowStartAKilledMemberAndACollectedJob(t *testing.T) {
	c := newController(1, 1)
	slow := c.addJob("slow", report.Starting)
	slow.Reason, slow.Started = "rank 0 is downloading", time.Time{}
	c.addJob("cut", report.Cancelled).Members[0].Status = report.MemberKilled
	c.jobs = append(c.jobs, report.Job{ID: "old", Namespace: "default", State: report.Failed, Reason: "rank 0 exited", ExitCode: 127, Attempt: 1})

	b := open(t, c.serve(t))
	b.Has(".node", 1)
	b.Follow(`nav a[href="#/queue"]`)
	b.Shows(`[aria-label="Running"]`, "starting", "rank 0 is downloading")
	b.Eval(`location.hash = "#/job?id=cut"`)
	b.Shows("td .alarm", "killed")
	b.Eval(`location.hash = "#/job?id=old"`)
	b.Shows("main", "Nomad no longer has this job", "rank 0 exited", "127")
	b.Has("main section", 0)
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
		b.Shows(step[0], markup)
		b.Has("main img, main u", 0)
		b.Follow(step[1])
	}
}

func TestAThousandNodesUpdateLiveAndKeepTheFocus(t *testing.T) {
	c := newController(1000, 40)
	b := open(t, c.serve(t))
	b.Has(".map .gpu", 8000)
	b.Shows(".tiles", "8,000", "in view")
	b.Shoot("gpus-1000")
	c.change(func() { require.Less(t, len(c.asked), 300, "only nodes in view are asked for their use") })

	b.Focus(".node")
	b.Press(kb.End)
	b.Shows("aside", "node-1000", "in use")
	c.change(func() { c.gpus[7999].Healthy, c.gpus[7999].Cause = false, "XID 48" })
	b.Shows("aside", "XID 48")
	require.Contains(t, b.Eval("document.activeElement.ariaLabel"), "node-1000")

	search(b)
	b.Press("train-777")
	b.Has(".node", 1)
	b.Shows("aside h2", "node-777")

	b.Follow(`nav a[href="#/queue"]`)
	b.Has(`[aria-label="Running"] tbody tr`, 100)
	b.Follow("section button")
	b.Has(`[aria-label="Running"] tbody tr`, 600)
}

func TestTokenAndOutage(t *testing.T) {
	c := newController(1, 1)
	c.token = "secret"
	b := open(t, c.serve(t))
	b.Shows("form", "token is needed", "Permission denied")
	b.Focus("form input")
	b.Press("secret\r")
	b.Has(".node", 1)
	require.NotContains(t, b.Eval("location.href + document.cookie + JSON.stringify(localStorage)"), "secret")

	c.change(func() { c.down = true })
	b.Shows("[role=alert]", "doesn't answer", "out of date")
	b.Has(".node", 1)
	c.change(func() { c.down, c.token = false, "another" })
	b.Shows("form", "may not see")
	b.Has(".node", 0)

	c.change(func() { c.token = "secret" })
	b.Eval(`location.hash = "#/job?id=gone"`)
	b.Shows("[role=alert]", "no such job")
}
