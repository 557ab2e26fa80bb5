package parallel

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"caravan/gangctl/internal/member/parallel/joblog"
)

// resultPrinter prints finished steps and then logs them, so that a logged step's output is never lost.
type resultPrinter struct {
	console   *console
	log       *joblog.Log // Nil without --joblog.
	keepOrder bool
	// waiting holds finished steps, by order, until those before them are printed.
	waiting map[int64]*task
	next    int64
}

func (r *resultPrinter) add(t *task) error {
	if !r.keepOrder {
		return r.print(t)
	}
	r.waiting[t.order] = t
	for t := r.waiting[r.next]; t != nil; t = r.waiting[r.next] {
		delete(r.waiting, r.next)
		r.next++
		if err := r.print(t); err != nil {
			return err
		}
	}
	return nil
}

// flush prints the steps that are still waiting for an earlier one, which will now never finish.
func (r *resultPrinter) flush() error {
	for _, order := range slices.Sorted(maps.Keys(r.waiting)) {
		if err := r.print(r.waiting[order]); err != nil {
			return err
		}
	}
	clear(r.waiting)
	return nil
}

// printUnfinished prints the output of a step that will run again. All of it goes to standard error,
// since standard output gets that of the next try.
func (r *resultPrinter) printUnfinished(t *task) error {
	t.stdout.to = t.stderr.to
	return r.console.exclusively(func() error { return errors.Join(t.stdout.flush(nil), t.stderr.flush(nil)) })
}

func (r *resultPrinter) print(t *task) error {
	if t.result.TimedOut() {
		r.console.warnf("step %d timed out: %s", t.seq, t.command)
	}
	return r.console.exclusively(func() error {
		if err := errors.Join(t.stdout.flush(nil), t.stderr.flush(nil)); err != nil {
			return fmt.Errorf("print the output of step %d: %w", t.seq, err)
		}
		if r.log == nil {
			return nil
		}
		return r.log.Add(joblog.Entry{
			Seq: t.seq, Host: t.slot.host.name, Start: t.result.Start, Runtime: t.result.Runtime,
			Received: t.stdout.size, Exit: t.result.Exit, Signal: t.result.Signal, Command: t.command,
		})
	})
}
