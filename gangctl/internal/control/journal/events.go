package journal

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/report"
)

// Webhook takes the events of jobs.
type Webhook interface {
	// Enabled reports whether one is configured just now. It must not block.
	Enabled() bool
	// Post returns nil once the receiver has the event.
	Post(ctx context.Context, id string, body []byte) error
}

// eventOf returns an event about a run, or about one of its attempts. Its ID is the same whichever leader makes it.
// A changed jobspec can give a run another owner, and an attempt keeps its own.
func eventOf(kind report.JobEventType, at time.Time, run history.Run, attempt history.Attempt) report.JobEvent {
	event := report.JobEvent{
		Version: report.JobEventVersion, Type: kind, Time: at.UTC(),
		Run: run.ID, Namespace: run.Namespace, Job: run.Job, Name: run.Name, Parent: run.ParentJob, ArrayIndex: run.ArrayIndex,
		User: cmp.Or(attempt.User, run.User), Unverified: run.Unverified, Queue: run.Queue, Attempt: attempt.Number, Cause: attempt.Cause,
		NotifyUser: run.NotifyUser, NotifyOn: run.NotifyOn,
	}
	if kind != report.JobStarted {
		event.Reason, event.ExitCode, event.FailedIndexes = run.Reason, run.ExitCode, run.FailedIndexes
		event.Signal, event.EndCause = run.Signal, report.EndCause(run.EndCause)
	}
	event.ID = fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%s %s %s", run.ID, attempt.ID, kind)))
	return event
}

// webhookReceiver posts events one after another, so that they arrive in order.
type webhookReceiver struct{ Webhook }

func (w webhookReceiver) enabled() bool { return w.Webhook != nil && w.Enabled() }

func (w webhookReceiver) receive(ctx context.Context, entries [][]byte) (int, error) {
	// What is taken counts only on return, so a long batch is cut short.
	began := time.Now()
	for i, body := range entries {
		if time.Since(began) > time.Second {
			return i, nil
		}
		var event report.JobEvent
		if err := json.Unmarshal(body, &event); err != nil {
			return i, err
		}
		if err := w.Post(ctx, event.ID, body); err != nil {
			return i, err
		}
	}
	return len(entries), nil
}
