package loop

import (
	"context"
	"fmt"
	"sync"
	"time"

	"caravan/gangctl/internal/backoff"
)

// The shortest and the longest wait before a call to Nomad is tried again.
const (
	minRetry = 250 * time.Millisecond
	maxRetry = 15 * time.Second
)

// workers are the goroutines that wait for Nomad in the loop's place.
type workers struct {
	// ctx ends with the term.
	ctx     context.Context
	running sync.WaitGroup
	// inbox has functions for the loop to call between two cycles.
	inbox chan func()
}

func newWorkers() *workers { return &workers{inbox: make(chan func(), 1024)} }

// start calls work on a goroutine of its own, and then has the loop call what that returns. work must not
// touch the loop's data.
func (w *workers) start(work func(context.Context) (finish func())) {
	w.running.Go(func() {
		finish := work(w.ctx)
		select {
		case w.inbox <- finish:
		case <-w.ctx.Done():
		}
	})
}

func (w *workers) wait() { w.running.Wait() }

// ask has the loop call a function, and waits until that, or a later step of the loop, calls reply. Any
// goroutine may call it. The loop drops a request whose caller has given up.
func (w *workers) ask(ctx context.Context, request func(reply func(error))) error {
	replies := make(chan error, 1)
	select {
	case w.inbox <- func() {
		if ctx.Err() == nil {
			request(func(err error) { replies <- err })
		}
	}:
	case <-ctx.Done():
	}
	select {
	case err := <-replies:
		return err
	case <-ctx.Done():
		return catchingUpError(ctx)
	}
}

func catchingUpError(ctx context.Context) error {
	return fmt.Errorf("the controller is still catching up with Nomad: %w", ctx.Err())
}

// retryUntilDone tries until it succeeds or the context ends, and reports which. Any goroutine may call it.
func (c *core) retryUntilDone(ctx context.Context, what string, try func(context.Context) error) bool {
	for wait := time.Duration(0); ; {
		err := try(ctx)
		if err == nil || ctx.Err() != nil {
			return ctx.Err() == nil
		}
		wait = backoff.Longer(wait, minRetry, maxRetry)
		c.log.Error("could not "+what, "error", err, "retry_in", wait)
		backoff.Sleep(ctx, wait)
	}
}

// warnOf logs an error that nothing waits for, unless it comes from the end of the term.
func (c *core) warnOf(err error, message string) {
	if err != nil && c.workers.ctx.Err() == nil {
		c.log.Warn(message, "error", err)
	}
}
