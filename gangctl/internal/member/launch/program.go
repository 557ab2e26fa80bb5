package launch

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os/exec"
	"time"

	"caravan/gangctl/internal/backoff"
)

// program is something that a member runs.
type program struct {
	argv []string
	// after, if set, returns when the program can start.
	after func(context.Context) error
	// stdout, if set, notices when the program says that it has started.
	stdout *watcher
}

func (l *Launcher) command(ctx context.Context, p program) (*exec.Cmd, error) {
	if p.after != nil {
		waiting, cancel := context.WithTimeout(ctx, startLimit)
		defer cancel()
		if err := p.after(waiting); err != nil {
			return nil, err
		}
	}
	cmd := exec.CommandContext(ctx, p.argv[0], p.argv[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = l.env, l.stdout, l.stderr
	if p.stdout != nil {
		cmd.Stdout = p.stdout
	}
	return cmd, nil
}

// listening waits until an address accepts connections.
func listening(address string) func(context.Context) error {
	return func(ctx context.Context) error {
		return poll(ctx, address, func() bool {
			conn, err := (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, "tcp", address)
			return err == nil && conn.Close() == nil
		})
	}
}

func poll(ctx context.Context, what string, done func() bool) error {
	for !done() {
		if !backoff.Sleep(ctx, 200*time.Millisecond) {
			return fmt.Errorf("wait for %s: %w", what, context.Cause(ctx))
		}
	}
	return nil
}

// watcher passes output on, and notices some words in it.
type watcher struct {
	to    io.Writer
	words []byte // Nil once seen.
	tail  []byte
	seen  chan struct{}
}

func watch(to io.Writer, words string) *watcher {
	return &watcher{to: to, words: []byte(words), seen: make(chan struct{})}
}

func (w *watcher) Write(p []byte) (int, error) {
	if w.words != nil {
		if w.tail = append(w.tail[max(len(w.tail)-len(w.words), 0):], p...); bytes.Contains(w.tail, w.words) {
			w.words = nil
			close(w.seen)
		}
	}
	return w.to.Write(p)
}

func (w *watcher) wait(ctx context.Context) error {
	select {
	case <-w.seen:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for this member's node to start: %w", context.Cause(ctx))
	}
}
