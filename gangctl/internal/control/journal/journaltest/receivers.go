// Package journaltest has receivers of the journal that keep everything in memory, and fail when told to.
package journaltest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/report"
)

// ErrDown is the error of a receiver that was told to fail.
var ErrDown = errors.New("the receiver is down")

// Fault is what becomes of one call.
type Fault int

// The faults.
const (
	None Fault = iota
	// Refused is a call that changes nothing, and AnswerLost one that fails although it has taken effect.
	Refused
	AnswerLost
)

// Faults decides the fault of each call. It may be nil.
type Faults func() Fault

// Call makes a change, or not, and returns the error that the caller sees.
func (f Faults) Call(ctx context.Context, change func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	fault := None
	if f != nil {
		fault = f()
	}
	if fault != Refused {
		change()
	}
	if fault != None {
		return ErrDown
	}
	return nil
}

// Database is a history that merges entries by the rules of package history.
type Database struct {
	Faults Faults

	mutex    sync.Mutex
	runs     map[string]history.Run
	attempts map[attemptKey]history.Attempt
	members  map[string]storedMember
	written  history.Batch
}

type attemptKey struct{ run, id string }

type storedMember struct {
	history.Member
	attempt attemptKey
}

// Write implements history.Writer.
func (d *Database) Write(ctx context.Context, batch history.Batch) error {
	return d.Faults.Call(ctx, func() {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		if d.runs == nil {
			d.runs, d.attempts, d.members = map[string]history.Run{}, map[attemptKey]history.Attempt{}, map[string]storedMember{}
		}
		d.written.Runs, d.written.Attempts = append(d.written.Runs, batch.Runs...), append(d.written.Attempts, batch.Attempts...)
		for _, run := range batch.Runs {
			d.mergeRun(run)
		}
		for _, attempt := range batch.Attempts {
			d.mergeAttempt(attempt)
		}
	})
}

// Written returns every entry that has arrived, in that order, for a real database to merge.
func (d *Database) Written() history.Batch {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return history.Batch{Runs: slices.Clone(d.written.Runs), Attempts: slices.Clone(d.written.Attempts)}
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func orStored[T any](given, stored []T) []T {
	if len(given) == 0 {
		return stored
	}
	return given
}

func (d *Database) mergeRun(run history.Run) {
	old := d.runs[run.ID]
	if run.Revision < old.Revision {
		return
	}
	run.Name, run.Type, run.User, run.Queue = cmp.Or(run.Name, old.Name), cmp.Or(run.Type, old.Type), cmp.Or(run.User, old.User), cmp.Or(run.Queue, old.Queue)
	run.ParentJob, run.ParentRun, run.ArrayIndex = cmp.Or(run.ParentJob, old.ParentJob), cmp.Or(run.ParentRun, old.ParentRun), cmp.Or(run.ArrayIndex, old.ArrayIndex)
	run.Command, run.Jobspec = orStored(run.Command, old.Command), orStored(run.Jobspec, old.Jobspec)
	run.Submitted, run.Started = earliest(run.Submitted, old.Submitted), earliest(run.Started, old.Started)
	d.runs[run.ID] = run
}

func (d *Database) mergeAttempt(attempt history.Attempt) {
	key := attemptKey{attempt.Run, attempt.ID}
	for _, m := range attempt.Members {
		stored, exists := d.members[m.AllocID]
		old := stored.Member
		switch {
		case !exists:
			stored = storedMember{m, key}
		case m.Revision >= old.Revision:
			stored.Member = m
			stored.Node, stored.GPUs = old.Node, old.GPUs
			stored.MergeBooked(old)
			stored.Utilisation = cmp.Or(m.Utilisation, old.Utilisation)
			if m.Rank < 0 {
				stored.Rank = old.Rank
			}
			if m.Seen.Before(old.Seen) {
				stored.Seen = old.Seen
			}
		}
		stored.Stdout, stored.Stderr = orStored(m.Stdout, old.Stdout), orStored(m.Stderr, old.Stderr)
		d.members[m.AllocID] = stored
	}
	if attempt.Revision >= d.attempts[key].Revision {
		attempt.Members = nil
		d.attempts[key] = attempt
	}
}

// All returns everything, with the runs in the order of their submission and the attempts in that of their starts.
func (d *Database) All() history.Batch {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	attempts := maps.Clone(d.attempts)
	for _, id := range slices.Sorted(maps.Keys(d.members)) {
		m := d.members[id]
		attempt := attempts[m.attempt]
		attempt.Members = append(attempt.Members, m.Member)
		attempts[m.attempt] = attempt
	}
	return history.Batch{
		Runs:     slices.SortedFunc(maps.Values(d.runs), func(a, b history.Run) int { return a.Submitted.Compare(b.Submitted) }),
		Attempts: slices.SortedFunc(maps.Values(attempts), func(a, b history.Attempt) int { return a.Started.Compare(b.Started) }),
	}
}

// Unfinished implements history.UnfinishedLister.
func (d *Database) Unfinished(ctx context.Context) (unfinished history.Batch, err error) {
	err = d.Faults.Call(ctx, func() {
		all := d.All()
		for _, run := range all.Runs {
			if run.Jobspec = nil; run.State == "running" {
				unfinished.Runs = append(unfinished.Runs, run)
			}
		}
		for _, attempt := range all.Attempts {
			attempt.Members = slices.DeleteFunc(attempt.Members, func(m history.Member) bool { return !m.Released.IsZero() })
			if attempt.Ended.IsZero() || len(attempt.Members) > 0 {
				unfinished.Attempts = append(unfinished.Attempts, attempt)
			}
		}
	})
	return unfinished, err
}

// Missing implements history.GapFinder.
func (d *Database) Missing(ctx context.Context, ends map[string]time.Time) (map[string]time.Time, error) {
	missing := maps.Clone(ends)
	return missing, d.Faults.Call(ctx, func() {
		d.mutex.Lock()
		defer d.mutex.Unlock()
		maps.DeleteFunc(missing, func(id string, _ time.Time) bool { return d.runs[id].ID != "" })
	})
}

// Restore replaces all that the database has with what Written returned earlier.
func (d *Database) Restore(ctx context.Context, backup history.Batch) error {
	d.mutex.Lock()
	d.runs, d.written = nil, history.Batch{}
	d.mutex.Unlock()
	return d.Write(ctx, backup)
}

// Webhook is a journal.Webhook that keeps each request.
type Webhook struct {
	Faults Faults

	mutex  sync.Mutex
	events []report.JobEvent
}

// Enabled implements journal.Webhook.
func (*Webhook) Enabled() bool { return true }

// Post implements journal.Webhook.
func (w *Webhook) Post(ctx context.Context, _ string, body []byte) error {
	var event report.JobEvent
	if err := json.Unmarshal(body, &event); err != nil {
		return err
	}
	return w.Faults.Call(ctx, func() {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		w.events = append(w.events, event)
	})
}

// Events returns each event once, in the order in which they first came, and counts the repeats.
func (w *Webhook) Events() (events []report.JobEvent, repeats int) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	seen := map[string]bool{}
	for _, event := range w.events {
		if !seen[event.ID] {
			events, seen[event.ID] = append(events, event), true
		}
	}
	return events, len(w.events) - len(events)
}
