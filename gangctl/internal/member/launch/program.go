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
	// waitUntilReady, if set, blocks until what the program depends on is up.
	waitUntilReady func(context.Context) error
	// stdout, if set, notices when the program says that it has started.
	stdout *outputWatcher
}

func (l *Launcher) command(ctx context.Context, p program) (*exec.Cmd, error) {
	if p.waitUntilReady != nil {
		waiting, cancel := context.WithTimeout(ctx, startLimit)
		defer cancel()
		if err := p.waitUntilReady(waiting); err != nil {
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

// untilListening returns a function that waits until address accepts connections.
func untilListening(address string) func(context.Context) error {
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

// outputWatcher passes output on, and closes seen when a phrase first appears in it.
type outputWatcher struct {
	to     io.Writer
	phrase []byte // Nil once seen.
	tail   []byte
	seen   chan struct{}
}

func watchOutput(to io.Writer, phrase string) *outputWatcher {
	return &outputWatcher{to: to, phrase: []byte(phrase), seen: make(chan struct{})}
}

func (w *outputWatcher) Write(p []byte) (int, error) {
	if w.phrase != nil {
		w.tail = append(w.tail[max(len(w.tail)-len(w.phrase), 0):], p...)
		if bytes.Contains(w.tail, w.phrase) {
			w.phrase = nil
			close(w.seen)
		}
	}
	return w.to.Write(p)
}

func (w *outputWatcher) wait(ctx context.Context) error {
	select {
	case <-w.seen:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("wait for this member's node to start: %w", context.Cause(ctx))
	}
}
