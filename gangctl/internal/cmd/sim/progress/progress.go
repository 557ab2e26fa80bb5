// Package progress shows how far a long run has come.
package progress

import (
	"fmt"
	"io"
	"strings"
	"time"

	"caravan/gangctl/internal/cmd/cli"
)

const (
	// showAfter is how long a run may take without a bar.
	showAfter = 500 * time.Millisecond
	interval  = 100 * time.Millisecond
	width     = 30
)

// Bar is one line of a terminal. A nil Bar shows nothing.
type Bar struct {
	out   io.Writer
	next  time.Time
	shown bool
}

// New returns a bar, or nil unless out is a terminal.
func New(out io.Writer) *Bar {
	if !cli.IsTerminal(out) {
		return nil
	}
	return &Bar{out: out, next: time.Now().Add(showAfter)}
}

// Set says what part of the run is done, from 0 to 1. It is cheap enough for an inner loop.
func (b *Bar) Set(label string, done float64) {
	if b == nil || time.Now().Before(b.next) {
		return
	}
	b.next, b.shown = time.Now().Add(interval), true
	done = min(max(done, 0), 1)
	fmt.Fprintf(b.out, "\r[%-*s] %3.0f%% %s\x1b[K", width, strings.Repeat("=", max(int(done*width), 0)), 100*done, label)
}

// Close clears the line.
func (b *Bar) Close() {
	if b != nil && b.shown {
		b.shown = false
		fmt.Fprint(b.out, "\r\x1b[K")
	}
}
