//go:build browser

// Package browser_test drives the dashboard in headless Chromium: make test-dashboard.
package browser_test

import (
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"caravan/e2e/browser"
)

// open loads a page that fails its test on a script error or a breach of the content security policy.
func open(t *testing.T, url string) browser.Tab {
	t.Helper()
	return browser.Open(t, url, func(message chromedp.ConsoleMessage) { t.Errorf("the page says: %s", message) })
}

// search presses the shortcut. Unlike a keyboard, chromedp types a key that the page has swallowed.
func search(b browser.Tab) { b.Press("/" + kb.Backspace) }
