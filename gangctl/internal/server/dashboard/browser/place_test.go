//go:build browser

package browser_test

import (
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"caravan/gangctl/internal/report"
)

func TestBackAndReloadKeepTheSearchTheNodeAndTheScrollPosition(t *testing.T) {
	bothWays(t, func() *controller { return newController(200, 2) }, func(b tab, _ *controller) {
		isAsLeft := func() {
			b.Shows("aside h2", "node-150")
			b.holds(`document.getElementById("search").value === "node-1" && scrollY === 1500`)
		}
		b.search("node-1")
		b.follow(`.node[aria-label^="node-150:"]`)
		b.Eval("scrollTo(0, 1500)")
		isAsLeft()
		b.Eval(`document.querySelector("aside li a").click()`)
		b.Shows("h1", "train-150")
		b.holds("scrollY === 0")
		b.holds(`!document.querySelector("main").textContent.includes("Loading")`)
		// A click saves the position. This one comes after the address has changed, and before the page has turned.
		b.Eval(`addEventListener("popstate", () => document.body.click(), { once: true })`)
		b.Eval("history.back()")
		isAsLeft()
		b.Do(chromedp.Reload())
		isAsLeft()
	})
}

func TestTheFocusFollowsARowThatMoves(t *testing.T) {
	bothWays(t, func() *controller {
		c := small()
		c.addJob("second", report.Queued).Position = 2
		return c
	}, func(b tab, c *controller) {
		const focused = `document.activeElement.textContent === "second"`
		b.visit("queue")
		b.rows("Waiting", "Job", "pretrain", "second")
		b.Focus(`a[href$="id=second"]`)
		c.change(func() { c.jobs[1].Position, c.jobs[2].Position = 2, 1 })
		b.rows("Waiting", "Job", "second", "pretrain")
		b.holds(focused)
		c.change(func() { c.jobs[2].State = report.Running })
		b.Shows(`[aria-label="Running"]`, "second")
		b.holds(focused)
	})
}

func TestOnAPhone(t *testing.T) {
	bothWays(t, func() *controller { return newController(12, 4) }, func(b tab, _ *controller) {
		b.Do(chromedp.EmulateViewport(390, 800))
		b.Has(".node", 12)
		b.Has("aside", 0)
		b.follow(`.node[aria-label^="node-2:"]`)
		b.Shows("aside h2", "node-2")
		b.holds(`((panel) => [...document.querySelectorAll(".node")].map((node) => node.getBoundingClientRect())
			.every((node) => node.bottom <= panel.top || node.top >= panel.bottom))(document.querySelector("aside").getBoundingClientRect())`)
		b.fitsAPhone("gpus")
		for page, text := range map[string]string{"queue": "4 of 5 members fit", "quotas": "research", "job?id=train-1": "137"} {
			b.visit(page)
			b.Shows("main", text)
			b.fitsAPhone(page[:3])
		}
	})
}

func TestOutputStandsStillWhileItIsRead(t *testing.T) {
	bothWays(t, func() *controller {
		c := small()
		c.output = strings.Repeat("early\n", 100)
		return c
	}, func(b tab, c *controller) {
		b.visit("job?id=train-1")
		b.Shows(".log", "early")
		b.Eval(`document.querySelector(".log").scrollTop = -300`)
		b.Shows("#output", "kept back while you read")
		const asked = `performance.getEntriesByType("resource").filter((r) => r.name.includes("job/output")).length`
		c.change(func() { c.output = "late\n" })
		b.holds(asked + " > 1 + " + b.Eval(asked))
		b.lacks(".log", "late")
		b.Eval(`document.querySelector(".log").scrollTop = 0`)
		b.Shows(".log", "late")
	})
}
