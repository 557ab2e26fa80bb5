//go:build browser

// Package browser drives headless Chromium for tests. The browser can reach no host but 127.0.0.1.
//
// Every method fails the test on an error.
package browser

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience is how long a step or a wait may last. It is generous, for loaded machines.
const patience = 2 * time.Minute

// Tab is the one tab of a browser.
type Tab struct {
	t   *testing.T
	ctx context.Context
}

// Open starts a browser that ends with the test, and loads a page. It calls onError, from another goroutine, for each
// uncaught exception and each error on the console, except those that only report a failed request.
func Open(t *testing.T, url string, onError func(chromedp.ConsoleMessage)) Tab {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	require.NoError(t, err, "install chromium, or name the browser in CHROMIUM")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		// A page that is kept for the Back button keeps its blocking queries too, which use up the six connections to a host.
		chromedp.Flag("disable-back-forward-cache", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(patience))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == "error") {
				onError(message)
			}
		}
	})
	t.Cleanup(func() { closeTab(); stopBrowser(); watcher.Wait() })
	b := Tab{t, ctx}
	b.Do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate(url))
	return b
}

// For returns the same tab for a subtest.
func (b Tab) For(t *testing.T) Tab { return Tab{t, b.ctx} }

// Context returns the tab's context, for chromedp's own functions.
func (b Tab) Context() context.Context { return b.ctx }

// Do runs some of chromedp's actions.
func (b Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	require.NoError(b.t, chromedp.Do(ctx, steps...))
}

// Eval returns the value of a JavaScript expression as a string.
func (b Tab) Eval(expression string) string {
	b.t.Helper()
	value, err := b.tryEval(expression)
	require.NoError(b.t, err)
	return value
}

// tryEval has a time limit, since a page with an open dialog doesn't answer.
func (b Tab) tryEval(expression string) (string, error) {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	return chromedp.Run(ctx, chromedp.Evaluate[string]("String("+expression+")"))
}

// Wait evaluates an expression until its value passes a check.
func (b Tab) Wait(expression string, check func(assert.TestingT, string)) {
	b.t.Helper()
	require.EventuallyWithT(b.t, func(c *assert.CollectT) {
		value, err := b.tryEval(expression)
		require.NoError(c, err)
		check(c, value)
	}, patience, 100*time.Millisecond, expression)
}

// Shows waits until an element has all the texts.
func (b Tab) Shows(selector string, texts ...string) {
	b.t.Helper()
	b.Wait(fmt.Sprintf("document.querySelector(%q)?.textContent", selector), func(t assert.TestingT, got string) {
		for _, text := range texts {
			assert.Contains(t, got, text)
		}
	})
}

// Has waits until there are n such elements.
func (b Tab) Has(selector string, n int) {
	b.t.Helper()
	b.Wait(fmt.Sprintf("document.querySelectorAll(%q).length", selector), func(t assert.TestingT, got string) {
		assert.Equal(t, strconv.Itoa(n), got)
	})
}

// Press types keys.
func (b Tab) Press(keys string) {
	b.t.Helper()
	b.Do(chromedp.KeyEvent(keys))
}

// Focus gives an element the keyboard.
func (b Tab) Focus(selector string) {
	b.t.Helper()
	b.Eval(fmt.Sprintf("document.querySelector(%q).focus()", selector))
}

// Shoot saves a screenshot if SCREENSHOTS names a folder.
func (b Tab) Shoot(name string) {
	b.t.Helper()
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		require.NoError(b.t, err)
		require.NoError(b.t, os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o600))
	}
}
