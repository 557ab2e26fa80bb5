package journal

import (
	"context"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/nomad"
)

const (
	// outputBytes is how much is kept of the end of each of a failed task's two streams.
	outputBytes = 8 << 10
	// outputTimeout limits one try at a member's output.
	outputTimeout = 5 * time.Second
	outputTries   = 3
	// outputsAtATime members are read side by side, out of a batch of outputsPerBatch.
	outputsAtATime, outputsPerBatch = 8, 32
)

// Logs reads what tasks have written. *nomad.Client implements it.
type Logs interface {
	LogTail(ctx context.Context, namespace, alloc, task, stream string, size int) ([]byte, error)
}

// outputRequest asks for the output of a task of an attempt's only listed member. Requests have an outbox of
// their own, so that a new leader reads what the last one didn't get to.
type outputRequest struct {
	Attempt history.Attempt `json:"attempt"`
	Task    string          `json:"task"`
}

// outputReader is the receiver that reads output, and adds it to the history's outbox.
type outputReader struct {
	logs    Logs
	history *outbox
	log     hclog.Logger
	refused sync.Once
}

func (r *outputReader) enabled() bool { return r.history.receiver.enabled() }

func (r *outputReader) receive(ctx context.Context, entries [][]byte) (int, error) {
	entries = entries[:min(len(entries), outputsPerBatch)]
	var readers errgroup.Group
	readers.SetLimit(outputsAtATime)
	for _, line := range entries {
		readers.Go(func() error {
			var request outputRequest
			err := json.Unmarshal(line, &request)
			if err == nil && len(request.Attempt.Members) == 1 {
				r.keep(ctx, request)
			}
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return 0, err
	}
	r.history.await(ctx, r.history.lastAdded())
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return len(entries), nil
}

// keep gives up on output that can't be read soon, since Nomad's client won't keep it.
func (r *outputReader) keep(ctx context.Context, request outputRequest) {
	// Output must not take the room of the entries that the bill is made from.
	if h := r.history; h.check(func() bool { return 2*h.storedBytes > h.limits.StoredBytes || 2*h.unsafeBytes > h.limits.MemoryBytes }) {
		h.update(h.countDropped)
		return
	}
	attempt, m := &request.Attempt, &request.Attempt.Members[0]
	for try := 1; ctx.Err() == nil; try++ {
		err := r.read(ctx, attempt.Namespace, request.Task, m)
		switch status := nomad.HTTPStatus(err); {
		case err == nil:
			if len(m.Stdout)+len(m.Stderr) > 0 {
				r.history.add(historyEntry{Attempt: attempt})
			}
			return
		case status == http.StatusForbidden:
			r.refused.Do(func() {
				r.log.Warn("the history keeps no output of failed members: give the controller's token read-logs", "namespace", attempt.Namespace)
			})
			return
		case status == http.StatusNotFound || try == outputTries:
			r.log.Warn("could not read the output of a failed member", "namespace", attempt.Namespace, "job", attempt.Job, "error", err)
			return
		}
		backoff.Sleep(ctx, time.Second)
	}
}

func (r *outputReader) read(ctx context.Context, namespace, task string, m *history.Member) (err error) {
	ctx, cancel := context.WithTimeout(ctx, outputTimeout)
	defer cancel()
	if m.Stderr, err = r.logs.LogTail(ctx, namespace, m.AllocID, task, "stderr", outputBytes); err != nil {
		return err
	}
	m.Stdout, err = r.logs.LogTail(ctx, namespace, m.AllocID, task, "stdout", outputBytes)
	return err
}
