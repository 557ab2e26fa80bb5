//go:build browser

package webui_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"caravan/e2e/browser"
)

// ui is Nomad's web UI in a browser. Its release builds have no attributes for tests, so this finds most things by their text.
type ui struct {
	browser.Tab
	t *testing.T
	// address is that of a proxy, or of Nomad.
	address string
	// scriptErrors has the errors of all pages so far, and requests the URLs of their requests and websockets.
	scriptErrors, requests *recording
}

// recording is a list that the browser's goroutines add to.
type recording struct {
	mutex   sync.Mutex
	entries []string
}

func (r *recording) add(entry string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.entries = append(r.entries, entry)
}

// take empties the list, and returns its distinct entries that have some text.
func (r *recording) take(text string) []string {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	found := slices.DeleteFunc(r.entries, func(entry string) bool { return !strings.Contains(entry, text) })
	r.entries = nil
	slices.Sort(found)
	return slices.Compact(found)
}

func openUI(t *testing.T, address string) ui {
	t.Helper()
	u := ui{t: t, address: address, scriptErrors: new(recording), requests: new(recording)}
	u.Tab = browser.Open(t, "about:blank", func(message chromedp.ConsoleMessage) { u.scriptErrors.add(message.Text) })
	require.NoError(t, chromedp.Listen(u.Context(), func(event any) {
		switch event := event.(type) {
		case *network.EventRequestWillBeSent:
			u.requests.add(event.Request.URL)
		case *network.EventWebSocketCreated:
			u.requests.add(event.URL)
		}
	}))
	return u
}

// run runs a subtest in the same tab.
func (u ui) run(name string, test func(*testing.T, ui)) bool {
	return u.t.Run(name, func(t *testing.T) {
		u.Tab, u.t = u.For(t), t
		defer func() {
			if t.Failed() {
				t.Logf("%s shows: %s", u.Eval("location.href"), u.Eval(pageText))
				u.Shoot("failure-" + strings.ReplaceAll(t.Name(), "/", "-"))
			}
		}()
		test(t, u)
	})
}

// load loads a page anew. A link is much faster, since that doesn't start the UI again.
func (u ui) load(path string) {
	u.t.Helper()
	u.Do(chromedp.Navigate(u.address + "/ui" + path))
}

func (u ui) signIn(token string) {
	u.t.Helper()
	u.load("/settings/tokens")
	// Nomad 1.11 takes a new visitor for one who has signed in with the anonymous token.
	u.reads("Secret ID")
	if strings.Contains(u.Eval(pageText), "Sign Out") {
		u.click("button", "Sign Out")
	}
	u.Has("#token-input", 1)
	u.Focus("#token-input")
	u.Press(token)
	u.click("button", "Sign in with secret")
	u.reads("Token Authenticated")
}

// pageText is what a reader sees, with each run of white space as one blank.
const pageText = `document.body.innerText.replace(/\s+/g, " ")`

// reads waits until the page shows all the texts.
func (u ui) reads(texts ...string) {
	u.t.Helper()
	u.Wait(pageText, func(t assert.TestingT, got string) {
		for _, text := range texts {
			assert.Contains(t, got, text)
		}
	})
}

// click waits for an enabled element whose text starts in some way, and clicks it.
func (u ui) click(selector, text string) {
	u.t.Helper()
	const script = `[...document.querySelectorAll(%q)].some(element => {
		const found = !element.disabled && element.textContent.trim().startsWith(%q);
		if (found) element.click();
		return found;
	})`
	u.Wait(fmt.Sprintf(script, selector, text), func(t assert.TestingT, clicked string) { assert.Equal(t, "true", clicked) })
}

// confirm clicks a button, and answers its question with yes.
func (u ui) confirm(button string) {
	u.t.Helper()
	u.click("button", button)
	u.click("button", "Yes")
}

// isAt waits until the UI has moved to a path. It does so when it has loaded what the page shows.
func (u ui) isAt(path string) {
	u.t.Helper()
	u.Wait(`decodeURIComponent(location.pathname).replace("@default", "")`, func(t assert.TestingT, got string) {
		assert.Equal(t, "/ui"+path, got)
	})
}

func (u ui) openJobList() {
	u.t.Helper()
	u.click(".gutter a", "Jobs")
	u.isAt("/jobs")
}

// listsOnce waits until the list of jobs has just one row with a name, and that has some text.
func (u ui) listsOnce(name, text string) {
	u.t.Helper()
	const script = `[...document.querySelectorAll("tbody tr")].map(row => row.innerText.replace(/\s+/g, " ").trim())
		.filter(row => row.startsWith(%q)).join("\n")`
	u.Wait(fmt.Sprintf(script, name+" "), func(t assert.TestingT, rows string) {
		assert.NotContains(t, rows, "\n")
		assert.Contains(t, rows, text)
	})
}

func (u ui) openJob(id string) {
	u.t.Helper()
	u.openJobList()
	u.click(fmt.Sprintf(`table a[href$="/%s@default"]`, id), "")
	u.isAt("/jobs/" + id)
}

func (u ui) openTab(job, name string) {
	u.t.Helper()
	u.click(".is-subnav a", name)
	u.isAt("/jobs/" + job + "/" + strings.ToLower(name))
}

// openAllocation follows the link to an allocation that the page lists.
func (u ui) openAllocation(id string) {
	u.t.Helper()
	u.click("table a", id[:8])
	u.isAt("/allocations/" + id)
}

// openTask follows the link from an allocation's page to its task.
func (u ui) openTask(allocID string) {
	u.t.Helper()
	u.click("table a", "main")
	u.isAt("/allocations/" + allocID + "/main")
}

// plan pastes a jobspec on the Run Job page, and asks for its plan.
func (u ui) plan(jobspec string) {
	u.t.Helper()
	u.openJobList()
	u.click("a", "Run Job")
	u.isAt("/jobs/run")
	u.Wait(`!!document.querySelector(".CodeMirror")`, func(t assert.TestingT, found string) { assert.Equal(t, "true", found) })
	u.Eval(fmt.Sprintf(`document.querySelector(".CodeMirror").CodeMirror.setValue(%q)`, jobspec))
	u.click("button", "Plan")
}

// terminalText is the text in the window of exec, which paints its lines and so has none in the document.
const terminalText = `Array.from({length: execTerminal.buffer.active.length},
	(_, i) => execTerminal.buffer.active.getLine(i).translateToString(true)).join("\n")`

func (u ui) terminalShows(text string) {
	u.t.Helper()
	u.Wait(terminalText, func(t assert.TestingT, got string) { assert.Contains(t, got, text) })
}

// enterInTerminal pastes a line and presses Enter. The terminal would get each letter twice if chromedp typed it.
func (u ui) enterInTerminal(line string) {
	u.t.Helper()
	u.Eval(fmt.Sprintf("(execTerminal.focus(), execTerminal.paste(%q))", line))
	u.Press("\r")
}

// leaveTerminal goes from the window of exec to the list of jobs, and agrees if the browser asks whether to leave.
func (u ui) leaveTerminal() {
	u.t.Helper()
	ctx, cancel := context.WithCancel(u.Context())
	defer cancel()
	dialogs := chromedp.Events(ctx, page.JavascriptDialogOpening)
	go func() {
		for range dialogs {
			// If this fails, so does the navigation.
			_, _ = chromedp.Call(ctx, page.HandleJavaScriptDialog, page.HandleJavaScriptDialogParams{Accept: true})
		}
	}()
	u.load("/jobs")
}

// block keeps the browser from reaching an address, as a firewall would.
func (u ui) block(address string) {
	u.t.Helper()
	_, err := chromedp.Call(u.Context(), network.SetBlockedURLs, network.SetBlockedURLsParams{
		URLPatterns: []*network.BlockPattern{{URLPattern: address + "/*", Block: true}},
	})
	require.NoError(u.t, err)
}
