package journal

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"caravan/gangctl/internal/backoff"
	"caravan/gangctl/internal/control/history"
	"caravan/gangctl/internal/nomad"
	"caravan/gangctl/internal/report"
)

const (
	// outputBytes is how much is kept of the end of each of a failed task's two streams.
	outputBytes = 8 << 10
	// outputTimeout limits one try at a member's output.
	outputTimeout = 5 * time.Second
	outputTries   = 3
	// outputsAtATime members are read side by side, out of a batch of outputsPerBatch.
	outputsAtATime, outputsPerBatch = 8, 32
	// outputSettles is the time for Nomad's log collector to write the last lines, which can come after a task's end.
	outputSettles = 500 * time.Millisecond

	lacksReadLogs = "the history keeps no output of failed members: give the controller's token read-logs"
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
	Asked   time.Time       `json:"asked"`
}

// outputReader is the receiver that reads output, and adds it to the history's outbox.
type outputReader struct {
	logs    Logs
	history *outbox
	log     hclog.Logger
	// refused has the namespaces in which the last read was refused.
	refused sync.Map
}

func (r *outputReader) enabled() bool { return r.history.receiver.enabled() }

func (r *outputReader) receive(ctx context.Context, entries [][]byte) (int, error) {
	requests := make([]*outputRequest, min(len(entries), outputsPerBatch))
	for i := range requests {
		requests[i] = &outputRequest{}
		if err := json.Unmarshal(entries[i], requests[i]); err != nil {
			return 0, err
		}
	}
	// The first read comes before a purge can take the output, and the second gets its last lines.
	began := time.Now()
	unsettled := slices.DeleteFunc(r.keepAll(ctx, requests), func(request *outputRequest) bool { return began.Sub(request.Asked) > outputSettles })
	if len(unsettled) > 0 && backoff.Sleep(ctx, outputSettles) {
		r.keepAll(ctx, unsettled)
	}
	r.history.await(ctx, r.history.lastAdded())
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	return len(requests), nil
}

// keepAll returns the requests whose output could be read.
func (r *outputReader) keepAll(ctx context.Context, requests []*outputRequest) []*outputRequest {
	read := make([]*outputRequest, len(requests))
	var readers errgroup.Group
	readers.SetLimit(outputsAtATime)
	for i, request := range requests {
		readers.Go(func() error {
			if len(request.Attempt.Members) == 1 && r.keep(ctx, request) {
				read[i] = request
			}
			return nil
		})
	}
	_ = readers.Wait() // None returns an error.
	return slices.DeleteFunc(read, func(request *outputRequest) bool { return request == nil })
}

// keep enters a member's output, unless the request has just that already. It gives up on output that can't be
// read soon, since Nomad's client won't keep it, and then returns false.
func (r *outputReader) keep(ctx context.Context, request *outputRequest) bool {
	// Output must not take the room of the entries that the bill is made from.
	if h := r.history; h.check(func() bool { return 2*h.storedBytes > h.limits.StoredBytes || 2*h.unsafeBytes > h.limits.MemoryBytes }) {
		h.update(h.countDropped)
		return false
	}
	attempt, m := &request.Attempt, &request.Attempt.Members[0]
	for try := 1; ctx.Err() == nil; try++ {
		stdout, stderr, err := r.read(ctx, attempt.Namespace, m.Allocation(), request.Task)
		switch status := nomad.HTTPStatus(err); {
		case err == nil:
			r.refused.Delete(attempt.Namespace)
			if !bytes.Equal(stdout, m.Stdout) || !bytes.Equal(stderr, m.Stderr) {
				m.Stdout, m.Stderr = stdout, stderr
				r.history.add(historyEntry{Attempt: attempt})
			}
			return true
		case nomad.IsLogDenied(err):
			if _, known := r.refused.LoadOrStore(attempt.Namespace, true); !known {
				r.log.Warn(lacksReadLogs, "namespace", attempt.Namespace)
			}
			return false
		case status == http.StatusNotFound || try == outputTries:
			r.log.Warn("could not read the output of a failed member", "namespace", attempt.Namespace, "job", attempt.Job, "error", err)
			return false
		}
		backoff.Sleep(ctx, time.Second)
	}
	return false
}

func (r *outputReader) read(ctx context.Context, namespace, alloc, task string) (stdout, stderr []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, outputTimeout)
	defer cancel()
	if stderr, err = r.logs.LogTail(ctx, namespace, alloc, task, "stderr", outputBytes); err != nil {
		return nil, nil, err
	}
	stdout, err = r.logs.LogTail(ctx, namespace, alloc, task, "stdout", outputBytes)
	return report.LastTaskOutput(stdout), report.LastTaskOutput(stderr), err
}

// problems names no namespace, since anybody may ask for the controller's health.
func (r *outputReader) problems() []string {
	for range r.refused.Range {
		return []string{"output: " + lacksReadLogs}
	}
	return nil
}
