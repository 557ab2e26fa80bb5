//go:build browser

// Package browser_test drives the dashboard in headless Chromium: make test-dashboard. Every test runs both at the
// controller's own address and behind a reverse proxy with a path prefix.
package browser_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/browser"
)

// tab has the steps that are particular to the dashboard.
type tab struct {
	browser.Tab
	t *testing.T
}

// open loads a page that fails its test on a script error or a breach of the content security policy.
func open(t *testing.T, address string) tab {
	t.Helper()
	b := tab{browser.Open(t, address, func(message chromedp.ConsoleMessage) { t.Errorf("the page says: %s", message) }), t}
	b.Has("nav", 1)
	return b
}

// behindProxy returns the address at which a reverse proxy offers a controller. A request without the prefix fails the test.
func behindProxy(t *testing.T, controller string) string {
	t.Helper()
	const prefix = "/lab/caravan"
	target, err := url.Parse(controller)
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle(prefix+"/", http.StripPrefix(prefix, &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) { p.SetURL(target) },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			w.Header().Set("Content-Type", "text/html")
			w.WriteHeader(http.StatusBadGateway)
			fmt.Fprint(w, "<h1>502 Bad Gateway</h1>")
		},
	}))
	mux.HandleFunc("/", func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the page asks for %s, outside the prefix", r.URL)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + prefix + "/"
}

// bothWays runs a test twice, each time on a stand-in of its own.
func bothWays(t *testing.T, newStandIn func() *controller, test func(tab, *controller)) {
	t.Helper()
	for _, way := range []string{"direct", "proxied"} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			c := newStandIn()
			address := c.serve(t)
			if way == "proxied" {
				address = behindProxy(t, address)
			}
			test(open(t, address), c)
		})
	}
}

// viewers are two browsers on one real controller: the first at its own address, and the second behind the proxy.
type viewers [2]tab

func openBoth(t *testing.T, controller string) viewers {
	t.Helper()
	return viewers{open(t, controller), open(t, behindProxy(t, controller))}
}

func (v viewers) each(steps func(tab)) {
	for _, b := range v {
		steps(b)
	}
}

// visit opens a page, such as "job?id=train". The last page has gone when it returns.
func (b tab) visit(page string) {
	b.t.Helper()
	b.Eval(fmt.Sprintf(`(history.pushState(null, "", %q), dispatchEvent(new HashChangeEvent("hashchange")))`, "#/"+page))
}

// search presses the shortcut, and types. Unlike a keyboard, chromedp types a key that the page has swallowed.
func (b tab) search(words string) {
	b.t.Helper()
	b.Has("#search", 1)
	b.Press("/" + kb.Backspace + words)
}

// press uses the button or the link with some text, by the keyboard.
func (b tab) press(within, text string) {
	b.t.Helper()
	b.enter(fmt.Sprintf(`[...document.querySelectorAll(%q)].find((e) => e.textContent === %q && !e.disabled)`, within+" :is(a, button)", text))
}

// follow uses the first button or link that a selector finds, by the keyboard.
func (b tab) follow(selector string) {
	b.t.Helper()
	b.enter(fmt.Sprintf("document.querySelector(%q)", selector))
}

// enter presses Enter on the element that an expression gives, once there is one. After a link, the last page has gone when it returns.
// The browser tells the page of its new address only later, and the page then takes the focus from whatever the next step gave it to.
func (b tab) enter(element string) {
	b.t.Helper()
	b.holds(fmt.Sprintf(`((element) => {
		element?.focus();
		window.leaving = Boolean(element?.href) && element.href !== location.href;
		addEventListener("hashchange", () => (window.leaving = false), { once: true });
		return document.activeElement === element;
	})(%s)`, element))
	b.Press("\r")
	b.holds("!window.leaving")
}

// choose picks an option of a menu.
func (b tab) choose(label, value string) {
	b.t.Helper()
	menu := fmt.Sprintf(`select[aria-label=%q]`, label)
	b.Has(menu, 1)
	b.Eval(fmt.Sprintf(`Object.assign(document.querySelector(%q), {value: %q}).dispatchEvent(new Event("change"))`, menu, value))
}

// holds waits until a JavaScript expression is true.
func (b tab) holds(expression string) {
	b.t.Helper()
	b.Wait(expression, func(t assert.TestingT, got string) { assert.Equal(t, "true", got) })
}

// lacks fails if an element has one of the texts now.
func (b tab) lacks(selector string, texts ...string) {
	b.t.Helper()
	got := b.Eval(fmt.Sprintf("document.querySelector(%q).textContent", selector))
	for _, text := range texts {
		assert.NotContains(b.t, got, text)
	}
}

// rows waits until a table has just these rows, as far as some of its columns go. Cells have " | " between them.
func (b tab) rows(table, columns string, want ...string) {
	b.t.Helper()
	b.Wait(fmt.Sprintf(`[...document.querySelectorAll(%q)].map((row) => %q.split(" | ").map((name) =>
		row.querySelector('[data-label="' + name + '"]')?.innerText.replaceAll("\n", " ")).join(" | ")).join("\n")`, `table[aria-label="`+table+`"] tbody tr`, columns),
		func(t assert.TestingT, got string) { assert.Equal(t, strings.Join(want, "\n"), got) })
}

// tile waits until a tile shows a value, and a note that has some text.
func (b tab) tile(label, value, note string) {
	b.t.Helper()
	b.Wait(fmt.Sprintf(`[...[...document.querySelectorAll(".tile dt")].find((dt) => dt.textContent === %q).nextSibling.children].map((e) => e.textContent).join("\n")`, label),
		func(t assert.TestingT, got string) {
			gotValue, gotNote, _ := strings.Cut(got, "\n")
			assert.Equal(t, value, gotValue)
			assert.Contains(t, gotNote, note)
		})
}

func (b tab) useToken(secret string) {
	b.t.Helper()
	b.Has("form [name=token]", 1)
	b.Eval(`document.querySelector("[name=token]").value = ""`)
	b.Focus("[name=token]")
	b.Press(secret + "\r")
}

// fitsAPhone fails unless all of the page lies within a phone's width.
func (b tab) fitsAPhone(picture string) {
	b.t.Helper()
	b.Do(chromedp.EmulateViewport(390, 800))
	b.Wait(`[...document.querySelectorAll("header *, td, .tile, .card, button, select, input")].filter((e) => e.getBoundingClientRect().right > 390).map((e) => e.outerHTML.slice(0, 80)).join()`,
		func(t assert.TestingT, got string) { assert.Empty(t, got) })
	b.Shoot("phone-" + picture)
	b.Do(chromedp.EmulateViewport(1440, 900))
}
