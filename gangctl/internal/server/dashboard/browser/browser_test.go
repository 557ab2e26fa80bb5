//go:build browser

// Package browser_test drives the dashboard in headless Chromium: make test-dashboard.
package browser_test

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
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tab is a page that fails its test on a script error or a breach of the content security policy.
type tab struct {
	*testing.T
	ctx context.Context
}

func open(t *testing.T, url string) tab {
	t.Helper()
	program, err := exec.LookPath(cmp.Or(os.Getenv("CHROMIUM"), "chromium"))
	require.NoError(t, err, "install chromium, or name the browser in CHROMIUM")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for message, err := range messages {
			if err == nil && message.Source != "network" && (message.IsException() || message.Type == "error") {
				t.Errorf("the page says: %s", message)
			}
		}
	})
	t.Cleanup(func() { closeTab(); stopBrowser(); watcher.Wait() })
	b := tab{t, ctx}
	b.do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 2*time.Minute)
	defer cancel()
	require.NoError(b, chromedp.Do(ctx, steps...))
}

func (b tab) eval(expression string) string {
	b.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	require.NoError(b, err)
	return value
}

func (b tab) wait(expression string, check func(assert.TestingT, string)) {
	b.Helper()
	require.EventuallyWithT(b, func(c *assert.CollectT) {
		value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
		require.NoError(c, err)
		check(c, value)
	}, time.Minute, 100*time.Millisecond, expression)
}

// shows waits until an element has all the texts.
func (b tab) shows(selector string, texts ...string) {
	b.Helper()
	b.wait(fmt.Sprintf("document.querySelector(%q)?.textContent", selector), func(t assert.TestingT, got string) {
		for _, text := range texts {
			assert.Contains(t, got, text)
		}
	})
}

// has waits until there are n such elements.
func (b tab) has(selector string, n int) {
	b.Helper()
	b.wait(fmt.Sprintf("document.querySelectorAll(%q).length", selector), func(t assert.TestingT, got string) {
		assert.Equal(t, strconv.Itoa(n), got)
	})
}

func (b tab) press(keys string) { b.Helper(); b.do(chromedp.KeyEvent(keys)) }

func (b tab) focus(selector string) {
	b.Helper()
	b.eval(fmt.Sprintf("document.querySelector(%q).focus()", selector))
}

// follow opens a link by the keyboard.
func (b tab) follow(selector string) { b.Helper(); b.focus(selector); b.press("\r") }

// shoot saves a screenshot if SCREENSHOTS names a folder.
func (b tab) shoot(name string) {
	b.Helper()
	if folder := os.Getenv("SCREENSHOTS"); folder != "" {
		picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		require.NoError(b, err)
		require.NoError(b, os.WriteFile(filepath.Join(folder, name+".png"), picture, 0o600))
	}
}

// search presses the shortcut. Unlike a keyboard, chromedp types a key that the page has swallowed.
func (b tab) search() { b.Helper(); b.press("/" + kb.Backspace) }
