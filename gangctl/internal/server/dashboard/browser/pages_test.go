//go:build browser

package browser_test

import (
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"

	"caravan/gangctl/internal/report"
)

const background = "getComputedStyle(document.body).backgroundColor"

func small() *controller { return newController(1, 1) }

func TestEveryPageByKeyboard(t *testing.T) {
	bothWays(t, func() *controller { return newController(12, 4) }, func(b tab, _ *controller) {
		b.Has(".map .gpu.sampled", 96)
		b.Shows("aside", "node-1", "zone 1 · rack 1", "80% booked · 40% in use", "200 milli stranded", "500 milli · mps", "may not read", "XID 79")
		b.holds(`new Set([...document.querySelectorAll(".map .gpu")].flatMap((gpu) => gpu.style.cssText.match(/oklch\(.*?\)/g) ?? [])).size === 12`)
		b.Shoot("gpus")

		b.search("\t\t" + kb.ArrowRight + kb.ArrowDown)
		b.Shows("aside h2", "node-6")
		b.Press(kb.Home + "\t\t\r")
		b.Shows("h1", "train-1")
		b.Shows("main", "19 min", "rank 0 exited with 137")
		b.Has(`a[href="http://nomad.example:4646/ui/jobs/train-1%40default"]`, 1)
		b.Has(`a[href="http://nomad.example:4646/ui/allocations/0a1b2c3d-4e5f"]`, 1)

		b.press("nav", "Queue")
		b.Shows(`[aria-label="Waiting"]`, "pretrain", "4 of 5 members fit", "in 2 h")
		b.press("nav", "Quotas")
		b.Shows(`[aria-label="Queues"] tbody tr`, "research")
		b.Has(`.meter[aria-label="24 GPUs booked, of a quota of 16"]`, 1)
		b.Shows(".legend", "within the quota", "Unused quota", "Borrowed")
		b.holds(`[...document.querySelectorAll(".meter i")].every((part) => getComputedStyle(part).backgroundImage === "none")`)
		b.Shoot("quotas")

		for _, page := range []string{"History", "Usage"} {
			b.press("nav", page)
			b.Shows("h1", page)
			b.Shows("main .alarm", "keeps no history")
		}
		b.press("nav", "Timeline")
		b.Shows("main", "Only what runs now is shown")
		b.Has(".span.ran", 12)

		b.press("nav", "GPUs")
		b.Has(".map .gpu.sampled", 96)
		light := b.Eval(background)
		b.Focus(`[aria-label="Theme"]`)
		b.Press(kb.End)
		require.NotEqual(b.t, light, b.Eval(background))
		b.Shoot("gpus-dark")
		b.holds(`performance.getEntriesByType("resource").every((r) => r.name.startsWith(location.origin))`)
	})
}

func TestASlowStartAKilledMemberAndJobsThatOnlyTheControllerRemembers(t *testing.T) {
	bothWays(t, func() *controller {
		c := small()
		slow := c.addJob("slow", report.Starting)
		slow.Reason, slow.Started = "rank 0 is downloading", time.Time{}
		c.addJob("cut", report.Cancelled).Members[0].Status = report.MemberKilled
		c.jobs = append(c.jobs, report.Job{ID: "old", Namespace: "default", State: report.Failed, Reason: "rank 0 exited", ExitCode: 127, Attempt: 1, Members: []report.Member{}})
		return c
	}, func(b tab, _ *controller) {
		b.visit("queue")
		b.Shows(`[aria-label="Running"]`, "starting", "rank 0 is downloading")
		b.visit("job?id=cut")
		b.Shows("td .alarm", "killed")
		b.visit("job?id=old")
		b.Shows("main", "Nomad no longer has this job", "rank 0 exited", "127", "keeps no history")
		b.lacks("main", "not started", "0 members", "priority 0")
		b.visit("job?id=gone")
		b.Shows("main .alarm", `no job with the ID or the name "gone"`, "may have been collected")
	})
}

func TestFiguresAreTrue(t *testing.T) {
	bothWays(t, func() *controller {
		c := small()
		for i := range c.gpus {
			booked := []int{1000, 1000, 1000, 1000, 50, 0, 0, 0}[i]
			c.gpus[i].Healthy, c.gpus[i].BookedMilli, c.gpus[i].FreeMilli = true, booked, 1000-booked
		}
		c.usage = append(c.usage,
			report.Usage{Queue: "never-sampled", BookedGPUHours: 800},
			report.Usage{Queue: "lately-sampled", BookedGPUHours: 800, SampledGPUHours: 2, UsedGPUHours: 1.8})
		return c
	}, func(b tab, _ *controller) {
		b.tile("Booked", "4.05", "")
		b.tile("Free", "3.95", "3 whole")
		b.visit("quotas")
		b.rows("GPU-hours", "Queue | Used | Used of booked", "vision | 600 | 75%", "never-sampled | unknown | unknown", "lately-sampled | 1.8 | 90% of 2 h sampled")

		b.visit("queue")
		b.search("train-1")
		b.Shows("main", "Waiting 0 of 1", "None matches the search")
		b.lacks("main", "No job waits")
		b.tile("Waiting", "1", "1 gang, for 0.5 GPUs")
	})
}

func TestMarkupStaysText(t *testing.T) {
	const markup = `<img src=x onerror="document.title='ran'"><u>é</u>&id=a#b/%zz`
	bothWays(t, func() *controller {
		c := small()
		job := c.addJob(markup, report.Running)
		job.Namespace, job.Queue, job.Reason, job.Warnings = markup, markup, markup, []string{markup}
		job.Members[0].Group, job.Members[0].Node, job.Attempts[0].Reason, c.queues[0].Name = markup, markup, markup, markup
		c.output = "\x1b[31m10%\r90%\x1b[0m\n" + markup + "\xff"
		gpu := &c.gpus[0]
		gpu.Node, gpu.Model, gpu.Topology[0].Name = markup, markup, markup
		gpu.Holders[0] = report.Holder{Milli: 500, Namespace: markup, Job: markup, Task: markup}
		return c
	}, func(b tab, _ *controller) {
		staysText := func(selector string) {
			b.Shows(selector, markup)
			b.Has("main img, main u, dialog img, dialog u", 0)
		}
		staysText("aside li")
		b.follow("aside li a")
		staysText("h1")
		staysText(".log")
		require.Equal(b.t, "90%\n"+markup+"\uFFFD", b.Eval(`document.querySelector(".log").textContent`))
		b.press("#actions", "Pause")
		staysText("dialog")
		b.press("dialog", "Go back")
		for page, selector := range map[string]string{
			"queue": `[aria-label="Running"]`, "mine": `[aria-label="Running"]`, "quotas": `[aria-label="Queues"]`, "timeline": `[aria-label="Nodes"]`,
		} {
			b.visit(page)
			staysText(selector)
		}
	})
}

func TestAThousandNodesUpdateLive(t *testing.T) {
	bothWays(t, func() *controller { return newController(1000, 40) }, func(b tab, c *controller) {
		b.Has(".map .gpu", 8000)
		b.Shows(".tiles", "8,000", "in view")
		b.Shoot("gpus-1000")
		c.change(func() { require.Less(b.t, len(c.asked), 300, "only nodes in view are asked for their use") })

		b.Focus(".node")
		b.Press(kb.End)
		b.Shows("aside", "node-1000", "in use")
		c.change(func() { c.gpus[7999].Healthy, c.gpus[7999].Cause = false, "XID 48" })
		b.Shows("aside", "XID 48")
		require.Contains(b.t, b.Eval("document.activeElement.ariaLabel"), "node-1000")

		b.search("train-777")
		b.Has(".node", 1)
		b.Shows("aside h2", "node-777")

		b.visit("queue")
		b.Has(`[aria-label="Running"] tbody tr`, 100)
		b.follow("section button")
		b.Has(`[aria-label="Running"] tbody tr`, 600)

		b.visit("timeline")
		b.press("main", "Next")
		b.Shows("main", "21 to 40 of 1,000 nodes")
		b.search("node-777")
		b.Has(`[aria-label="Nodes"] .label a`, 1)
	})
}
